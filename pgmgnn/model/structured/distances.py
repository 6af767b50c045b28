"""Pairwise factors that charge for the distance between two labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pgmgnn.errors import InvalidModelError
from pgmgnn.model.arrays import Floats
from pgmgnn.model.metrics import distances
from pgmgnn.model.values import MAX_LOG_VALUE, constants, reals
from pgmgnn.runtime.memory import require_memory

_BYTES_PER_ENTRY = 25  # until the table is in its model


@dataclass(frozen=True, eq=False)
class TruncatedLinear:
    """On two variables: the log value is `-weight * min(abs(a - b), cap)`.

    In `FactorModel.pairwise`, `weight` is one number or one for each edge.
    """

    weight: Any
    cap: float

    def unit_table(self, shape: tuple[int, ...]) -> Floats:
        """At the weight 1."""
        if len(shape) != 2:
            raise InvalidModelError(f"{type(self).__name__} takes two variables, not {len(shape)}")
        cap = constants(self.cap, "cap")
        if cap.ndim or not cap >= 0:
            raise InvalidModelError(f"cap must be one number, 0 or more, not {self.cap!r}")
        labels = " by ".join(f"{size:,}" for size in shape)
        require_memory(_BYTES_PER_ENTRY * shape[0] * shape[1], f"a table of {labels} labels")
        return -distances(shape, float(cap))

    def weights(self, count: int) -> Floats:
        """One for all of `count` factors, or one for each."""
        weights = reals(self.weight, "weight")
        if weights.shape not in ((), (1,), (count,)):
            wanted = "one number" + f", or one for each of {count} edges" * (count != 1)
            raise InvalidModelError(f"weight has shape {weights.shape}, but must be {wanted}")
        if not (allowed := np.abs(weights) <= MAX_LOG_VALUE).all():
            where = f" at edge {allowed.argmin()}" if weights.size > 1 else ""
            raise InvalidModelError(f"weight must be finite, but is {weights[~allowed][0]}{where}")
        return weights.ravel()


class Potts(TruncatedLinear):
    """On two variables: the log value is `-weight * (a != b)`.

    In `FactorModel.pairwise`, `weight` is one number or one for each edge.
    """

    def __init__(self, weight: Any) -> None:
        super().__init__(weight, 1)

    def __repr__(self) -> str:
        return f"Potts(weight={self.weight!r})"

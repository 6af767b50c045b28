"""Pairwise factors that charge for the distance between two labels."""

from dataclasses import dataclass

import numpy as np

from pgmgnn.errors import InvalidModelError
from pgmgnn.model.arrays import Floats
from pgmgnn.model.checks import MAX_LOG_VALUE, ArrayOrTensor, constants, reals
from pgmgnn.model.metrics import distances
from pgmgnn.runtime.memory import require_memory

_BYTES_PER_ENTRY = 25  # until the table is in its model


@dataclass(frozen=True, eq=False)
class TruncatedLinear:
    """A factor on two ordered variables, with the log value `-weight * min(abs(a - b), cap)`.

    It suits labels such as depths, where neighbours are close except at an edge. A message through
    it takes time linear in the number of states.

    Args:
        weight: The cost of each step between the two states. In `FactorModel.pairwise` there may be
            one for each edge. It may be a tensor with a gradient.
        cap: The number of steps past which the cost stops growing.

    Examples:
        >>> from pgmgnn import FactorModel, TruncatedLinear
        >>> model = FactorModel.from_factors([9, 9], [[0, 1]], [TruncatedLinear(0.5, cap=3)])
        >>> model.log_score({0: 2, 1: 4}), model.log_score({0: 0, 1: 8})
        (-1.0, -1.5)
    """

    weight: ArrayOrTensor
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
    """A factor that favours two variables' agreement, with the log value `-weight * (a != b)`.

    Args:
        weight: The cost of disagreeing; a negative one favours it. In `FactorModel.pairwise` there
            may be one for each edge. It may be a tensor with a gradient.

    Examples:
        >>> from pgmgnn import FactorModel, Potts
        >>> FactorModel.from_factors([3, 3], [[0, 1]], [Potts(2.0)]).log_score({0: 0, 1: 2})
        -2.0
    """

    def __init__(self, weight: ArrayOrTensor) -> None:
        super().__init__(weight, 1)

    def __repr__(self) -> str:
        return f"Potts(weight={self.weight!r})"

"""Parity checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgmgnn.errors import InvalidModelError
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.structured.folds import Fold, Foldable, require_binary


@dataclass(frozen=True)
class Parity(Foldable):
    """A check on any number of binary variables, which allows only states with an even sum.

    Args:
        odd: Whether to allow only odd sums instead.

    Examples:
        >>> from pgmgnn import AutoInference, FactorModel, Parity
        >>> model = FactorModel.from_factors([2, 2, 2], [[0, 1, 2]], [Parity()])
        >>> AutoInference(model).marginals({0: 1, 1: 0})[2]
        array([0., 1.])
    """

    odd: bool = False

    def fold(self, shape: tuple[int, ...]) -> Fold:
        require_binary(shape, self)
        if np.ndim(self.odd) or self.odd not in (False, True):
            raise InvalidModelError(f"odd must be True or False, not {self.odd!r}")
        return _Xor(int(self.odd))


@dataclass(frozen=True)
class _Xor(Fold):
    parity: int
    num_values = 2

    def combine(self, a: Ints, b: Ints) -> Ints:
        return a ^ b

    def finish(self) -> Floats:
        return np.where(np.arange(2) == self.parity, 0.0, -np.inf)

    def log_values(self, states: Sequence[Any]) -> Floats:
        return self.finish()[sum(states) % 2]

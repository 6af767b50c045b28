"""Factors on how many variables are 1: any function of that count, and parity checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgmgnn.errors import InvalidModelError
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.checks import MAX_LOG_VALUE, constants
from pgmgnn.model.structured.folds import Fold, Foldable, require_binary


@dataclass(frozen=True, eq=False)
class Count(Foldable):
    """A factor on n binary variables, whose value depends only on how many of them are 1.

    Args:
        log_values: The log value for each sum from 0 to n, with `-inf` for a sum that is ruled out.

    Examples:
        >>> from math import inf
        >>> from pgmgnn import AutoInference, Count, FactorModel
        >>> exactly_one = Count([-inf, 0, -inf, -inf, -inf])
        >>> model = FactorModel.from_factors([2] * 4, [range(4)], [exactly_one])
        >>> AutoInference(model).marginals()[0]
        array([0.75, 0.25])
    """

    log_values: ArrayLike

    def fold(self, shape: tuple[int, ...]) -> Fold:
        require_binary(shape, self)
        values = constants(self.log_values, "log_values")
        if values.shape != (len(shape) + 1,):
            raise InvalidModelError(
                f"log_values has shape {values.shape}, "
                f"but needs a number for each sum from 0 to {len(shape)}"
            )
        if not ((np.abs(values) <= MAX_LOG_VALUE) | (values == -np.inf)).all():
            raise InvalidModelError("log_values holds NaN or too large a value; -inf is a zero")
        if values.max() == -np.inf:
            raise InvalidModelError("log_values is -inf everywhere")
        return _Sum(values)


class _Sum(Fold):
    """It counts the ones or the zeros, and only as far as the count matters."""

    def __init__(self, by_sum: Floats) -> None:
        self._by_sum = by_sum
        of_ones = _up_to_its_constant_tail(by_sum)
        of_zeros = _up_to_its_constant_tail(by_sum[::-1])
        self._emissions = np.eye(2) if len(of_ones) <= len(of_zeros) else np.eye(2)[::-1]
        self._by_count = min(of_ones, of_zeros, key=len)
        self.num_values = len(self._by_count) - int(self._by_count[-1] == -np.inf)

    def combine(self, a: Ints, b: Ints) -> Ints:
        return np.minimum(a + b, len(self._by_count) - 1)

    def emissions(self, axis: int) -> Floats:
        return self._emissions

    def finish(self) -> Floats:
        return self._by_count

    def log_values(self, states: Sequence[Any]) -> Floats:
        return self._by_sum[sum(states)]


def _up_to_its_constant_tail(values: Floats) -> Floats:
    return values[: np.flatnonzero(values != values[-1]).max(initial=-1) + 2]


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

"""Wide factors that fold their variables into one running value, such as a sum.

Such a factor is *lowered* to small tables over hidden variables, which every engine takes. Its
variables are chained in the model's order, so that factors on like variables keep a narrow order of
elimination. The chains are joined in a balanced tree, so that messages have few steps to go.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from pgmgnn.errors import InvalidModelError, TooLargeError
from pgmgnn.model.arrays import Floats, Ints

_LONGEST_CHAIN = 64
_MOST_CHAIN_STATES = 12
MAX_LOWERED_ENTRIES = 2**26  # in one table


class Piece(NamedTuple):
    scope: list[int]  # a hidden variable that the piece brings in comes last
    log_table: Floats
    place: int  # the last of the model's own variables that it has seen


@dataclass
class Lowering:
    """The hidden variables and their tables, for all the wide factors of one model."""

    cardinalities: list[int]  # of all variables so far
    pieces: list[Piece] = field(default_factory=list)
    tables: dict[Any, Floats] = field(default_factory=dict)  # made once, and shared

    def add_hidden(self, inputs: list[int], log_table: Floats, place: int) -> int:
        self.cardinalities.append(log_table.shape[-1])
        self.pieces.append(Piece([*inputs, len(self.cardinalities) - 1], log_table, place))
        return len(self.cardinalities) - 1


class Fold(ABC):
    """Each variable emits a value. The factor depends on those only through `combine`.

    A subclass holds checked numbers, for variables of one shape.
    """

    num_values: int  # a larger running value is impossible
    has_child = False  # whether the last variable emits nothing, and is an axis of `finish`
    # Whether a variable's state decides what it emits. Only then may hidden ones be maximised.
    is_deterministic = True

    @abstractmethod
    def combine(self, a: Ints, b: Ints) -> Ints:
        """Associative and commutative, with the identity 0."""

    def emissions(self, axis: int) -> Floats:
        """(states, values) probabilities. By default, a binary variable emits its state."""
        return _IDENTITY

    @abstractmethod
    def finish(self) -> Floats:
        """The log value at each running value, and at each state of any child."""

    @abstractmethod
    def log_values(self, states: Sequence[Any]) -> Floats:
        """At a state, or an array of them, for each variable. The arrays broadcast."""

    def lower(self, lowering: Lowering, scope: list[int]) -> Piece:
        """Add the hidden variables, and return the table that stands in the factor's place."""
        folded = len(scope) - self.has_child
        tops: list[tuple[int, int]] = []  # a hidden variable and its place
        length = size = 0
        for axis in np.argsort(scope[:folded]).tolist():
            goes_on = 0 < length < _LONGEST_CHAIN and size <= _MOST_CHAIN_STATES
            before = [tops.pop()[0]] if goes_on else []
            table = self._step(lowering, size if goes_on else 1, self.emissions(axis), goes_on)
            tops.append(
                (lowering.add_hidden([*before, scope[axis]], table, scope[axis]), scope[axis])
            )
            length = goes_on * length + 1
            size = table.shape[-1]
        while len(tops) > 2:
            pairs = zip(tops[::2], tops[1::2], strict=False)
            tops = [self._join(lowering, *pair) for pair in pairs] + tops[len(tops) // 2 * 2 :]

        hidden = [variable for variable, _ in tops]
        values = self._combined(lowering, hidden)
        table = self.finish()
        table = np.concatenate([table, np.full_like(table[:1], -np.inf)])
        return Piece(hidden + scope[folded:], table[values.clip(max=len(table) - 1)], tops[-1][1])

    def upper_bound(self, lowering: Lowering, scope: list[int], tight_at: list[Ints]) -> Piece:
        """A lowering whose maximum over the hidden variables is never below the factor, and
        equals it at these states of the scope."""
        return self.lower(lowering, scope)

    def _step(self, lowering: Lowering, size: int, emissions: Floats, has_input: bool) -> Floats:
        key = self, size, has_input, emissions.tobytes()
        if key not in lowering.tables:
            values = self.combine(*np.indices((size, emissions.shape[1])))
            with np.errstate(divide="ignore"):
                table = np.log(np.einsum("xv,hvn->hxn", emissions, self._one_hot(values)))
            lowering.tables[key] = table if has_input else table[0]
        return lowering.tables[key]

    def _join(self, lowering: Lowering, a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
        hidden = [a[0], b[0]]
        key = self, *(lowering.cardinalities[one] for one in hidden)
        if key not in lowering.tables:
            lowering.tables[key] = np.where(
                self._one_hot(self._combined(lowering, hidden)), 0, -np.inf
            )
        return lowering.add_hidden(hidden, lowering.tables[key], b[1]), b[1]

    def _combined(self, lowering: Lowering, hidden: list[int]) -> Ints:
        return reduce(self.combine, np.indices([lowering.cardinalities[one] for one in hidden]))

    def _one_hot(self, values: Ints) -> np.ndarray:
        size = min(values.max() + 1, self.num_values)
        if values.size * size > MAX_LOWERED_ENTRIES:
            raise TooLargeError(
                f"its running total has {self.num_values:,} values that matter, and the table "
                f"that adds two would pass the limit of {MAX_LOWERED_ENTRIES:,} entries"
            )
        return values[..., None] == np.arange(size)


_IDENTITY = np.eye(2)


class Foldable(ABC):
    """What a user gives in place of a table. It is checked when a model is built."""

    @abstractmethod
    def fold(self, shape: tuple[int, ...]) -> Fold:
        """Raises `InvalidModelError` with the cause, to which the builder adds the factor."""


def full_table(fold: Fold, shape: tuple[int, ...]) -> Floats:
    table = fold.log_values(np.indices(shape, sparse=True))
    return np.broadcast_to(table, shape).astype(float)


def num_entries(shape: Sequence[int]) -> float:
    return math.prod(shape) if len(shape) < 64 else math.inf


def require_binary(shape: tuple[int, ...], kind: object) -> None:
    for axis, size in enumerate(shape):
        if size != 2:
            raise InvalidModelError(
                f"{type(kind).__name__} takes binary variables, "
                f"but the one at place {axis} of its scope has {size} states"
            )

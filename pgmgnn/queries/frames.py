"""DataFrames as evidence, a row at a time, and the answers as DataFrames."""

import numbers
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.io.factor_model import FactorModel
from pgmgnn.methods.method import each_possible
from pgmgnn.model.arrays import Floats, Ints, owners, starts
from pgmgnn.model.domain import Domain
from pgmgnn.model.factors import Factors
from pgmgnn.simplify.pruning import prune

Estimate = TypeVar("Estimate")
_EMPTY = -1


class Rows:
    """The distinct rows of a frame. An absent column or an empty cell is unobserved."""

    def __init__(self, frame: pd.DataFrame, model: FactorModel) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(f"expected a DataFrame, not {type(frame).__name__}")
        self._index, self._domain, self._factors = frame.index, model.domain, model.factors
        try:
            self._columns = np.array(self._domain.positions(frame.columns), np.int64)
        except ValueError as error:
            raise ValueError(f"in the columns: {error}") from None
        cells = np.empty(frame.shape, np.int64)
        for column, position in enumerate(self._columns.tolist()):
            cells[:, column] = self._values(frame.iloc[:, column], position)
        # Distinct rows keep the frame's order, so that an error names the first bad row.
        _, first, inverse = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        self._first = np.sort(first)
        self._distinct_of = np.searchsorted(self._first, first[inverse.ravel()])
        self._distinct = cells[self._first]
        # The states of the columns' variables, with the column and the value of each.
        self._states = self._factors.states_of(self._columns)
        self._column_of = owners(starts(self._factors.cardinalities[self._columns]))
        self._value_of = self._states - self._factors.state_start[self._columns][self._column_of]

    def __len__(self) -> int:
        return len(self._distinct)

    @property
    def weights(self) -> Ints:
        """How often each distinct row stands in the frame."""
        return np.bincount(self._distinct_of, minlength=len(self))

    def values(self) -> Ints:
        """(distinct rows, variables), with a negative number where one is unobserved."""
        values = np.full((len(self), self._factors.num_variables), _EMPTY)
        values[:, self._columns] = self._distinct
        return values

    def conditioned(self) -> Iterator[Factors]:
        return map(self._observing, self._distinct)

    def checked(self, estimates: list[Estimate | None]) -> list[Estimate]:
        """The estimates of the distinct rows, unless one of those is impossible."""
        for distinct, estimate in enumerate(estimates):
            if estimate is None:
                raise ImpossibleEvidenceError(self._explain_impossible(distinct))
        return [estimate for estimate in estimates if estimate is not None]

    def state_frame(self, states: list[Ints]) -> pd.DataFrame:
        """The frame's own columns first, and then the other variables."""
        size = len(self._domain)
        values = np.array(states, np.int64).reshape(-1, size)[self._distinct_of]
        positions = [
            *self._columns.tolist(),
            *np.setdiff1d(np.arange(size), self._columns).tolist(),
        ]
        return state_frame(self._domain, values, positions).set_axis(self._index)

    def probability_frame(self, probabilities: list[Floats]) -> pd.DataFrame:
        complete = self._columns[(self._distinct != _EMPTY).all(axis=0)]
        states = self._factors.states_of(np.setdiff1d(np.arange(len(self._domain)), complete))
        pairs = self._domain.state_pairs()
        names = ["{}_{}".format(*pairs[state]) for state in states]
        for name, count in Counter(names).most_common(1):
            if count > 1:
                raise ValueError(f"two states would share the column {name!r}; rename one of them")
        table = np.array(probabilities).reshape(-1, len(pairs))[:, states]
        return pd.DataFrame(table[self._distinct_of], self._index, names)

    def _values(self, column: pd.Series, position: int) -> Ints:
        codes, cells = pd.factorize(column)
        values = []
        for code, cell in enumerate(cells):
            try:
                values.append(self._value(position, cell))
            except ValueError as error:
                row = self._row_name(int((codes == code).argmax()))
                raise ValueError(f"{row}, column {column.name!r}: {error}") from None
        return np.array([*values, _EMPTY])[codes]

    def _value(self, position: int, cell: Hashable) -> int:
        states = self._domain.states(position)
        if isinstance(cell, np.generic):
            cell = cell.item()
        if cell not in states:
            if cell == "":
                return _EMPTY
            # pandas reads a column of "1", "2" and gaps as 1.0, 2.0 and NaN.
            if isinstance(cell, numbers.Real) and float(cell).is_integer():
                spelt = str(cell) if isinstance(cell, bool) else f"{cell:.0f}"
                cell = spelt if spelt in states else cell
        return self._domain.value(position, cell)

    def _observing(self, cells: Ints) -> Factors:
        unary, given = self._factors.unary.copy(), cells[self._column_of]
        unary[self._states[(given != _EMPTY) & (given != self._value_of)]] = -np.inf
        return self._factors._replace(unary=unary)

    def _row_name(self, row: int) -> str:
        name = f"row {self._index[row : row + 1].tolist()[0]!r}"
        return name if self._index.is_unique else f"{name} (at position {row})"

    def _explain_impossible(self, distinct: int) -> str:
        """Name the first column at which the row's cells, taken in order, stop being possible."""
        problem = f"{self._row_name(self._first[distinct])} has probability zero under this model"
        cells = self._distinct[distinct]
        for column in np.flatnonzero(cells != _EMPTY):
            so_far = np.where(np.arange(len(cells)) <= column, cells, _EMPTY)
            if each_possible(prune, [self._observing(so_far)])[0] is None:
                position = self._columns[column]
                name = self._domain.variables[position]
                state = self._domain.states(position)[cells[column]]
                return f"{problem}: column {name!r} cannot be {state!r} with the cells before it"
        return problem


def state_frame(domain: Domain, values: Ints, positions: Sequence[int]) -> pd.DataFrame:
    """A column of state names for each of these variables, from rows of all variables' values."""
    columns = [labels(domain.states(at)).take(values[:, at]) for at in positions]
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
    return frame.set_axis(labels(domain.variables[at] for at in positions), axis=1)


def labels(names: Iterable[Hashable]) -> pd.Index:
    return pd.Index(list(names), tupleize_cols=False)

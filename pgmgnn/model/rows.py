"""Rows of evidence on one model. A single query is one row."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmgnn.model.arrays import Flags, Floats, Ints

GAP = -1  # This value stands where a row leaves a variable unobserved.


class Rows(NamedTuple):
    """A plan depends on `variables` and `has_gaps` alone, so any of the rows can share it."""

    variables: Ints  # (columns,)
    has_gaps: Flags  # (columns,)
    values: NDArray[np.integer]  # (rows, columns)
    weights: Floats  # (rows,) how much each row adds to expected counts

    @staticmethod
    def of(variables: Ints, values: NDArray[np.integer], weights: Floats | None = None) -> "Rows":
        """Columns that no row fills are left out."""
        is_filled = values.max(axis=0, initial=GAP) != GAP
        if not is_filled.all():
            variables = variables[is_filled]
            values = values[:, is_filled]
        has_gaps = values.min(axis=0, initial=0) == GAP
        return Rows(
            variables, has_gaps, values, np.ones(len(values)) if weights is None else weights
        )

    @staticmethod
    def single(evidence: Mapping[int, int]) -> "Rows":
        """From the position of each observed variable to that of its state."""
        variables = sorted(evidence)
        values = np.array([[evidence[variable] for variable in variables]], np.int64)
        has_gaps = np.zeros(len(variables), bool)
        return Rows(np.array(variables, np.int64), has_gaps, values, np.array([1.0]))

    @staticmethod
    def listed(evidence: Sequence[Mapping[int, int]]) -> "Rows":
        variables = sorted({variable for row in evidence for variable in row})
        cells = [[row.get(variable, GAP) for variable in variables] for row in evidence]
        values = np.array(cells, np.int64).reshape(len(evidence), len(variables))
        return Rows.of(np.array(variables, np.int64), values)

    @property
    def size(self) -> int:
        return len(self.values)

    def take(self, rows: Ints | slice) -> "Rows":
        return self._replace(values=self.values[rows], weights=self.weights[rows])

    def distinct(self) -> tuple["Rows", Ints]:
        """The different rows, each with its copies' weight, and which of those each row equals."""
        cells = np.zeros((self.size, 1 + len(self.variables)), self.values.dtype)
        cells[:, 1:] = self.values
        as_bytes = cells.view(np.dtype((np.void, cells.strides[0] or 1))).ravel()
        _, first, distinct_of = np.unique(as_bytes, return_index=True, return_inverse=True)
        weights = np.bincount(distinct_of, self.weights, len(first)).astype(float)
        return self._replace(values=cells[first, 1:], weights=weights), distinct_of

    def observed(self, row: int) -> tuple[Ints, Ints]:
        """The variables that one row observes, and their values."""
        is_filled = self.values[row] != GAP
        return self.variables[is_filled], self.values[row, is_filled].astype(np.int64)

"""The numbers that a model was given, and where they lie in its tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pgmgnn.model.arrays import Floats, Ints, ranges
from pgmgnn.model.factors import Factors
from pgmgnn.model.structured.folds import Fold


@dataclass(frozen=True, eq=False)
class Parameter:
    """The tables of some factors, or with a `unit_table` their weights: one for all, or each's."""

    factors: Ints  # in rising order
    size: int
    tensor: Any = None  # if the user gave one
    unit_table: Floats | None = None  # flat
    is_tied: bool = False  # whether learning keeps one value for all these factors
    is_fixed: bool = False  # whether learning leaves them as they are
    fold: Fold | None = None  # the structured factor that their tables were made from

    @property
    def needs_own_tables(self) -> bool:
        """A shared table's beliefs do not tell its factors' weights apart."""
        return self.unit_table is not None and self.size > 1

    def gradient(self, factors: Factors, beliefs: Floats) -> Floats:
        """Of log Z, from the beliefs of the entries of `factors`."""
        own = beliefs[self._entries(factors)]
        if self.unit_table is not None:
            own = own.reshape(-1, len(self.unit_table)) @ self.unit_table
        return own.reshape(-1, self.size).sum(axis=0)

    def _entries(self, factors: Factors) -> Ints:
        tables = np.unique(factors.table_of[self.factors]) if factors.is_shared else self.factors
        first = factors.entry_start[tables]
        return ranges(first, factors.entry_start[tables + 1] - first)

"""A model with its names, and the numbers that it was given."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pgmgnn.model.arrays import Floats, Ints, ranges
from pgmgnn.model.domain import Domain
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


class Wide(NamedTuple):
    """A factor that was lowered. The table at its position is the last of its pieces."""

    position: int
    scope: list[int]
    fold: Fold


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Names and flat tables. The hidden variables of wide factors follow the model's own."""

    domain: Domain
    factors: Factors
    # In a Bayesian network, for each factor, the variable whose CPD it is.
    child: Ints | None = None
    wide: tuple[Wide, ...] = ()
    parameters: tuple[Parameter, ...] = ()  # those that are more than one factor's own constants

    @property
    def num_factors(self) -> int:
        """The number of factors that were given, without the pieces of wide ones."""
        return self.factors.num_factors - (self.factors.num_variables - len(self.domain))

    @cached_property
    def plain(self) -> Factors:
        """The tables without the wide factors and their hidden variables."""
        if not self.wide:
            return self.factors
        kept = np.delete(np.arange(self.num_factors), [one.position for one in self.wide])
        return self.factors.subset(np.arange(len(self.domain)), kept)[0]

    def score(self, values: Ints, unary: Floats | None = None) -> float:
        """Give the log score at these values. Any values of hidden variables are ignored."""
        plain = self.plain
        if unary is not None:
            plain = plain._replace(unary=unary[: len(plain.unary)])
        of_wide = sum(
            float(fold.log_values(values[scope].tolist())) for _, scope, fold in self.wide
        )
        return plain.log_score(values[: len(self.domain)]) + of_wide

    @property
    def variables(self) -> Sequence[Hashable]:
        """The names of the variables, in the order that results use."""
        return self.domain.variables

    def states(self, variable: Hashable) -> Sequence[Hashable]:
        """Look up the names of a variable's states.

        Args:
            variable: The variable's name.

        Returns:
            The names, in the order of the variable's marginal.

        Raises:
            ValueError: If the model has no such variable.
        """
        return self.domain.states(self.domain.position(variable))

    def log_score(self, assignment: Mapping[Hashable, Hashable]) -> float:
        """Score one state of all the variables.

        Args:
            assignment: A dict from every variable to its state, or an `Assignment`.

        Returns:
            The natural log of the product of all factors, which is `-inf` for an impossible state.

        Raises:
            ValueError: If a variable is missing, or a name is unknown.
        """
        values = np.full(len(self.domain), -1)
        for variable, state in assignment.items():
            position = self.domain.position(variable)
            values[position] = self.domain.value(position, state)
        if (values < 0).any():
            missing = self.variables[int(values.argmin())]
            raise ValueError(f"the assignment gives no state for variable {missing!r}")
        return self.score(values)

    def __repr__(self) -> str:
        sizes = f"{len(self.domain)} variables, {self.num_factors} factors"
        return f"{type(self).__name__}({sizes})"

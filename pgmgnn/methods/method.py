"""What an algorithm must offer to stand behind an engine.

A solver is given *pruned* models (see `pgmgnn.simplify.pruning`): the evidence is applied, there
is at least one variable, each has two or more states and finite unaries, each factor has two or
more variables, and each state has a non-zero entry in each of its factors.

A model is one connected part, unless it gathers many parts that are solved independently in any
case (see `pgmgnn.queries.parts`). With a deadline, a batch holds one model.

A large model may share its tables. A solver that cannot read those asks for it `unshared`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import Protocol, Self, TypeVar, runtime_checkable

import numpy as np

from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.budget import Budget

Item = TypeVar("Item")
Result = TypeVar("Result")


class Ability(Flag):
    """What a method can do. Each of the first few stands for the call that its comment names."""

    MARGINALS = auto()  # marginals(batch, budget)
    COUNTS = auto()  # factor_marginals(factors, budget)
    DRAWS = auto()  # draws(factors, count, budget)
    MODE = auto()  # mode(factors, budget)
    SEARCH = auto()  # search(factors, budget)
    PROPOSALS = auto()  # propose(factors, random, budget)
    ACCURACY = auto()  # marginals_within(factors, wanted, max_error, budget)
    ERRORS = auto()  # Its marginals are exact, or say how wrong they may be.
    MORE_TIME = auto()  # Its marginals can use a deadline and a seed.
    EXACT = auto()  # Its answers are exact, or it declines.
    BATCHES = auto()  # It is faster for being given many models in one call of `marginals`.
    PARTS = auto()  # Each connected part gets its own answer, so a model need not be split.
    WHOLE_MODEL = auto()  # It reads the model as it was given, with the evidence in its unaries.


class Method:
    """An algorithm that answers questions about one model, given as flat arrays."""

    name: str  # It stands in a result's `.method`, unless the estimate names another.
    abilities: Ability

    def planned(self, factors: Factors, budget: Budget) -> Self:
        """This method, made ready for this model. It raises `TooLargeError` to decline."""
        return self

    def seconds(self, factors: Factors) -> float:
        """Roughly how long one answer takes without a deadline."""
        return 1e-3 + factors.footprint(per_entry=1e-6, per_edge=1e-5)


@dataclass(frozen=True)
class MarginalEstimate:
    probabilities: Floats  # (states,)
    log_z: float | None = None
    exact: bool = False
    converged: bool = True
    method: str | None = None  # set by a solver that chooses among others
    # Nine times in ten, none of a variable's probabilities is off by more than its error. That
    # stands at each of its states, so whatever undoes a step on `probabilities` suits it too.
    error: Floats | None = None  # (states,)
    log_z_error: float | None = None
    entries: Floats | None = None  # as in `Beliefs`, from `factor_marginals`


@dataclass(frozen=True)
class ModeEstimate:
    values: Ints  # (variables,)
    upper_bound: float | None = None
    exact: bool = False
    converged: bool = True
    method: str | None = None  # set by a solver that chooses among others


@dataclass(frozen=True)
class DrawEstimate:
    values: Ints  # (draws, variables), each a possible state
    exact: bool = False  # and independent
    converged: bool = True
    # As for marginals: how far off the distribution that the draws come from may be.
    error: Floats | None = None  # (states,)


@runtime_checkable
class MarginalSolver(Protocol):
    def marginals(self, batch: Sequence[Factors], budget: Budget) -> list[MarginalEstimate | None]:
        """One estimate per model, whatever else is in the batch; None where Z proves to be 0."""


@runtime_checkable
class FactorSolver(Protocol):
    def factor_marginals(self, factors: Factors, budget: Budget) -> MarginalEstimate:
        """`marginals`, with `entries` from the same run. They are the gradient of log Z.

        Raises `ImpossibleEvidenceError` where Z proves to be 0.
        """


@runtime_checkable
class DrawSolver(Protocol):
    """A solver that can draw can also use a deadline and a seed for its marginals."""

    def draws(self, factors: Factors, count: int, budget: Budget) -> DrawEstimate:
        """Exactly `count` draws. Raises `ImpossibleEvidenceError` where Z proves to be 0."""


@runtime_checkable
class RowSolver(Protocol):
    def marginals_of_rows(self, rows: Sequence[Factors]) -> list[MarginalEstimate | None] | None:
        """An optional short cut for models, not pruned, whose tables have the same zeros.

        None declines, and the rows are then solved one by one.
        """


@runtime_checkable
class ModeSolver(Protocol):
    def mode(self, factors: Factors, budget: Budget) -> ModeEstimate:
        """The solver's own decoding, with no search after it.

        Raises `ImpossibleEvidenceError` where Z proves to be 0.
        """


@runtime_checkable
class SearchingSolver(Protocol):
    def search(self, factors: Factors, budget: Budget) -> ModeEstimate:
        """In place of `mode` and the polish after it."""


@runtime_checkable
class ProposingSolver(ModeSolver, Protocol):
    def propose(self, factors: Factors, random: np.random.Generator, budget: Budget) -> list[Ints]:
        """States for a search to merge, which need not be possible. There may be none."""


def each_possible(solve: Callable[[Item], Result], batch: Sequence[Item]) -> list[Result | None]:
    """`solve` on each member of the batch, with None for those that prove impossible."""

    def attempt(item: Item) -> Result | None:
        try:
            return solve(item)
        except ImpossibleEvidenceError:
            return None

    return [attempt(item) for item in batch]

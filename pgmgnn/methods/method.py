"""What an algorithm must offer to stand behind an engine.

A method is given *pruned* models (see `model.simplify.pruning`): the evidence is applied, there
is at least one variable, each has two or more states and finite unaries, each factor has two or
more variables, and each state has a non-zero entry in each of its factors. A model is one
connected part, unless it gathers many easy parts.

A method raises `TooLargeError` to decline, and `ImpossibleEvidenceError` where Z proves to be 0.
A large model may share its tables, so a method that cannot read those asks for it `unshared`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import Protocol, Self, TypeVar

import numpy as np

from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.model.arrays import Flags, Floats, Ints
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.budget import Budget

Item = TypeVar("Item")
Result = TypeVar("Result")


class Ability(Flag):
    """What a method can do. Nothing above a method asks what it is."""

    # Each of these stands for the call of the protocol that its comment names.
    MARGINALS = auto()  # MarginalSolver
    COUNTS = auto()  # FactorSolver
    JOINT = auto()  # JointSolver
    DRAWS = auto()  # DrawSolver
    MODE = auto()  # ModeSolver
    SEARCH = auto()  # SearchingSolver
    PROPOSALS = auto()  # ProposingSolver
    ACCURACY = auto()  # AccurateSolver

    EXACT = auto()  # Its answers are exact, or it declines.
    ERRORS = auto()  # Its marginals are exact, or say how wrong they may be.
    MORE_TIME = auto()  # Its marginals can use a deadline and a seed.
    NEEDS_AUDIT = auto()  # Its bars for rows rest on BP, so chains must check a few of them.
    BATCHES = auto()  # It is faster for being given many models in one call of `marginals`.
    PARTS = auto()  # Each connected part gets its own answer, so a model need not be split.
    WHOLE_MODEL = auto()  # It reads the model as it was given, with the evidence in its unaries.


class Method:
    """An algorithm that answers questions about one model, given as flat arrays."""

    name: str  # It stands in a result's `.method`, unless the estimate names another.
    abilities: Ability
    # What it can also do for many rows of evidence on one plan: see `pgmgnn.methods.rows`.
    row_abilities = Ability(0)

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
    method: str | None = None  # what ran, if that is not just the method's name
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
    method: str | None = None


@dataclass(frozen=True)
class DrawEstimate:
    values: Ints  # (draws, variables), each a possible state
    exact: bool = False  # and independent
    converged: bool = True
    # As for marginals, this says how far off the distribution of the draws may be.
    error: Floats | None = None  # (states,)
    method: str | None = None


Estimate = MarginalEstimate | ModeEstimate | DrawEstimate


class MarginalSolver(Protocol):
    def marginals(self, batch: Sequence[Factors], budget: Budget) -> list[MarginalEstimate | None]:
        """One estimate for each model, whatever else is in the batch, or None where Z is 0."""


class AccurateSolver(Protocol):
    def marginals_within(
        self, factors: Factors, wanted: Flags, max_error: float, budget: Budget
    ) -> MarginalEstimate:
        """Work until the wanted variables' errors are this small, or stop falling."""


class FactorSolver(Protocol):
    def factor_marginals(self, factors: Factors, budget: Budget) -> MarginalEstimate:
        """The marginals, with `entries` from the same run. Those are the gradient of log Z."""


class JointSolver(Protocol):
    def sum_out(self, factors: Factors, kept: Flags, budget: Budget) -> Factors:
        """A model of the kept variables, with their marginal distribution and the same Z."""


class DrawSolver(Protocol):
    def draws(self, factors: Factors, count: int, budget: Budget) -> DrawEstimate:
        """Exactly `count` draws."""


class ModeSolver(Protocol):
    def mode(self, factors: Factors, budget: Budget) -> ModeEstimate:
        """The method's own decoding, with no search after it."""


class SearchingSolver(Protocol):
    def search(self, factors: Factors, budget: Budget) -> ModeEstimate:
        """A search of its own, in place of `mode` and the polish after that."""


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

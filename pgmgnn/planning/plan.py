"""What a question tells the planner, the plan for it, and the estimates that running that gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from pgmgnn.methods.method import Ability, Estimate, Method, each_possible
from pgmgnn.methods.rows import Answers
from pgmgnn.model.arrays import Flags, Floats, Ints, owners
from pgmgnn.model.rows import Rows
from pgmgnn.model.simplify.conditioning import Conditioning
from pgmgnn.model.simplify.relevance import Posterior
from pgmgnn.model.simplify.submodel import Submodel
from pgmgnn.planning.strategy import Strategy
from pgmgnn.runtime.budget import Budget

Found = TypeVar("Found", bound=Estimate)


class Part(NamedTuple):
    """A piece of the model, and the methods that have accepted it. The first is planned to run."""

    model: Submodel
    methods: list[Method]
    # A part for barren variables holds their ancestors too, but answers only for these variables
    # of the whole model, and has no share in Z.
    barren: Flags | None = None

    @property
    def seconds(self) -> float:
        return self.methods[0].seconds(self.model.factors)


class Forward(NamedTuple):
    """Barren variables that cost too much to eliminate, and so follow from their ancestors."""

    network: Submodel  # a connected piece of the Bayesian network, not pruned
    posterior: Posterior  # that piece as a network of its own
    variables: Flags  # of that piece


@dataclass(frozen=True)
class Plan:
    given: Posterior  # as the question prepared it
    posterior: Posterior  # the same, or levelled if its log values are huge
    model: Submodel  # what the question depends on, pruned; the parts are cut from it
    is_whole: bool  # whether that holds all of the evidence, and so gives Z
    parts: list[Part]
    forward: list[Forward] = field(default_factory=list)


@dataclass(frozen=True)
class Solution(Generic[Found]):
    """It stitches the parts' estimates. A variable that no part covers gets zeros."""

    plan: Plan
    pieces: list[tuple[Part, Found]]

    @property
    def exact(self) -> bool:
        return all(estimate.exact for _, estimate in self.pieces)

    @property
    def converged(self) -> bool:
        return all(estimate.converged for _, estimate in self.pieces)

    @property
    def method(self) -> str:
        """With no parts, the evidence has settled everything."""
        return joined_methods(estimate.method for _, estimate in self.pieces) or "exact"

    def total(self, term: Callable[[Found], float | None], start: float = 0.0) -> float | None:
        """A sum over the parts that make up Z. It is None if any of its terms is unknown."""
        terms = [term(estimate) for part, estimate in self.pieces if part.barren is None]
        known = [value for value in terms if value is not None]
        return (
            float(start + sum(known)) if self.plan.is_whole and len(known) == len(terms) else None
        )

    def states(self, own: Callable[[Found], Floats], settled: float) -> Floats:
        """A number for each state of the whole model. A state that is certain gets `settled`."""
        whole = np.zeros(self.plan.model.whole_start[-1])
        whole[self.plan.model.certain] = settled
        for (model, _, barren), estimate in self.pieces:
            if barren is None:
                whole[model.states] = own(estimate)
                continue
            is_own = barren[model.variables][owners(model.factors.state_start)]
            whole[model.certain] = settled
            whole[model.states[is_own]] = own(estimate)[is_own]
        return whole

    def errors(self, own: Callable[[Found], Floats | None]) -> Floats | None:
        """Each state's error, or None if an approximate part has no estimate of its own."""
        if any(own(estimate) is None and not estimate.exact for _, estimate in self.pieces):
            return None
        if self.exact:
            return np.zeros(self.plan.model.whole_start[-1])
        sizes = {id(estimate): len(part.model.states) for part, estimate in self.pieces}

        def error(estimate: Found) -> Floats:
            stated = own(estimate)
            return np.zeros(sizes[id(estimate)]) if stated is None or estimate.exact else stated

        return self.states(error, settled=0.0)

    def values(self, own: Callable[[Found], Ints], rows: tuple[int, ...] = ()) -> Ints:
        """One state of the whole model, or rows of them."""
        whole = np.zeros((*rows, len(self.plan.model.whole_start) - 1), np.int64, order="F")
        self.plan.model.settle(whole)
        for part, estimate in self.pieces:
            part.model.place(own(estimate), whole)
        return whole


def joined_methods(methods: Iterable[str | None]) -> str:
    """Each name once, with "exact" first and the rest in the order that they ran."""
    names = dict.fromkeys(name for method in methods if method for name in method.split("+"))
    return "+".join(sorted(names, key=lambda name: name != "exact"))


class Question(ABC, Generic[Found]):
    """A question about one model with its evidence."""

    ability: Ability  # what a method needs in order to answer it
    max_error: float | None = None
    # Whether the easy parts go to elimination in any engine, as they do before a search.
    eliminates_easy_parts = False

    def prepared(self, posterior: Posterior) -> Posterior:
        """The form of the model that the question is about."""
        return posterior

    @abstractmethod
    def scope(self, posterior: Posterior) -> Flags:
        """The variables that it asks about. What they do not depend on is dropped."""

    @abstractmethod
    def ask(self, method: Method, part: Submodel, budget: Budget) -> Found:
        """One method's estimate for one part."""

    def ask_all(self, method: Method, parts: list[Submodel], budget: Budget) -> list[Found | None]:
        """An estimate for each part, or None for one that proves impossible."""
        return each_possible(partial(self.ask, method, budget=budget), parts)

    def shortfall(self, part: Submodel, estimate: Found) -> float:
        """How far the estimate's error is above `max_error`. At 0 or less, no other is tried."""
        return 0.0

    def parts_share(self, plan: Plan) -> float:
        """The share of the time for the plan's parts. `answer` gets the rest."""
        return 1.0

    @abstractmethod
    def answer(self, solution: Solution[Found], strategy: Strategy, budget: Budget) -> Found:
        """The estimate for the whole model, from those for its parts."""


class RowQuestion(Question[Found]):
    """A question that can be asked of many rows of evidence, with one row of answers for each."""

    variables: Ints  # what each row of the answers is about
    needs_log_z = True
    # Whether the rows of a barren target's CPD are scaled to sum to 1.
    normalises_barren = True
    # Whether the rows may share a plan at all.
    shares_a_plan = True

    @property
    def key(self) -> Hashable:
        """All that a plan for rows depends on."""
        return self.ability, self.variables.tobytes(), self.needs_log_z

    @abstractmethod
    def blank(self, prior: Posterior) -> np.ndarray:
        """One row of answers, all zeros."""

    @abstractmethod
    def expand(self, conditioning: Conditioning, rows: Rows, answers: Answers) -> None:
        """Turn answers about the conditioning's structure into those that were asked for."""

    def stack(self, estimates: list[Found | None], prior: Posterior, rows: Rows) -> Answers:
        """The answers of rows that were solved apart."""
        return Answers.stacked(list(estimates), self.blank(prior))

    def to_within(self, max_error: float) -> Self:
        """The same question with another `max_error`, if it has a use for one."""
        return self

    def errors(self, answers: Answers) -> np.ndarray:
        """For each row, the error that `max_error` bounds."""
        return answers.largest_errors()

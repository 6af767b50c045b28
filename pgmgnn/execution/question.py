"""What a question tells the planner and the executor. `pgmgnn.queries` has one file for each."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import partial
from typing import Generic, Self, TypeVar

import numpy as np

from pgmgnn.execution.plan import Plan, Solution
from pgmgnn.execution.strategy import Strategy
from pgmgnn.methods.method import Ability, Estimate, Method, each_possible
from pgmgnn.methods.rows import Answers
from pgmgnn.model.arrays import Flags, Ints
from pgmgnn.model.rows import Rows
from pgmgnn.runtime.budget import Budget
from pgmgnn.simplify.conditioning import Conditioning
from pgmgnn.simplify.relevance import Posterior
from pgmgnn.simplify.submodel import Submodel

Found = TypeVar("Found", bound=Estimate)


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

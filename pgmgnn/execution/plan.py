"""A plan for one model with its evidence, and the estimates that running it gives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from pgmgnn.methods.method import Estimate, Method
from pgmgnn.model.arrays import Flags, Floats, Ints, owners
from pgmgnn.simplify.relevance import Posterior
from pgmgnn.simplify.submodel import Submodel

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

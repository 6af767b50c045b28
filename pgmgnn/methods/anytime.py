"""The most probable state: hold a best state and an upper bound, and stop when they meet."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace

import numpy as np

from pgmgnn.elimination.reduction import is_reducible
from pgmgnn.errors import TooLargeError
from pgmgnn.methods.bp import BeliefPropagation
from pgmgnn.methods.method import (
    Ability,
    ModeEstimate,
    ModeSolver,
    ProposingSolver,
    SearchingSolver,
)
from pgmgnn.model.arrays import Ints
from pgmgnn.model.cells import best_unaries
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.budget import Budget, now
from pgmgnn.search.cut import best_by_cut
from pgmgnn.search.dual import Dual
from pgmgnn.search.expansion import ceiling, expanded, needs_only_expansion, suits_expansion
from pgmgnn.search.polish import LocalSearch, affordable_reduction, polish, rounds
from pgmgnn.search.proving import FIRST_EFFORT, Prover, has_spare_core

_FIRST_SHARE, _NETWORK_SHARE = 0.15, 0.5  # of the time that is left
# On one core, for each entry and each edge.
_NETWORK_SECONDS, _MAX_PRODUCT_SECONDS = (5e-7, 2.5e-5), (2.5e-7, 5e-6)

MAX_PRODUCT = BeliefPropagation(max_iterations=200, damping=0.5, tolerance=1e-8)


@dataclass(frozen=True)
class AnytimeSolver:
    """The network is loaded only when a model needs it."""

    name = "vmpnn"
    abilities = Ability.MODE | Ability.SEARCH

    network: Callable[[], ProposingSolver]

    def mode(self, factors: Factors, budget: Budget) -> ModeEstimate:
        return self.network().mode(factors, budget)

    def search(self, factors: Factors, budget: Budget) -> ModeEstimate:
        if estimate := mode_by_cut(factors, budget):
            return estimate
        proposals = []
        if suits_expansion(factors) and not is_reducible(factors):
            values = expanded(factors, best_unaries(factors), budget)
            if needs_only_expansion(factors, budget):
                return ModeEstimate(values, ceiling(factors))
            proposals.append(values)
        reduction = affordable_reduction(factors, budget)
        if not reduction.core.num_variables:
            return _proved(factors, reduction.expand_values(np.zeros(0, np.int64)))
        dual = Dual(reduction.core)
        dual.descend(FIRST_EFFORT, budget.share(_FIRST_SHARE))
        search = LocalSearch(reduction.core, dual.decoded(budget), budget)
        for values in proposals:
            search.offer(reduction.restrict_values(values))

        def consult(solver: ModeSolver) -> None:
            with suppress(TooLargeError):
                search.take_in([reduction.restrict_values(solver.mode(factors, budget).values)])

        with closing(Prover(dual, search)) as prover:
            is_proved = any(prover.is_proved() for _ in self._steps(search, prover, consult))
        values = reduction.expand_values(search.best)
        return _proved(factors, values) if is_proved else ModeEstimate(values, prover.bound)

    def _steps(
        self, search: LocalSearch, prover: Prover, consult: Callable[[ModeSolver], None]
    ) -> Iterator[None]:
        """Pauses wherever the bound may have been met. Cheap steps come first."""
        budget = search.budget
        proving, proposing = _Share(0.6, 0.1, budget), _Share(0.4, 0.12, budget)
        yield
        proving.run(lambda: prover.step(budget.share(_FIRST_SHARE)))
        yield
        if not budget.is_timed:
            consult(self.network())  # so the answer is no worse than without a search
        elif search.factors.footprint(*_MAX_PRODUCT_SECONDS) < _FIRST_SHARE * budget.remaining():
            consult(MAX_PRODUCT)
        if budget.is_timed and has_spare_core():
            prover.start_programme()
        for index in rounds(budget):
            if budget.is_timed and (index == 0 or proposing.is_due()):
                proposing.run(lambda: self._propose(search))
            search.make_possible()
            yield
            search.step()
            yield
            if index == 0 or proving.is_due():
                proving.run(lambda: prover.step(budget.share(0.5)))
                prover.start_programme()
                yield
        search.make_possible()
        yield

    def _propose(self, search: LocalSearch) -> bool:
        """Says whether the best state gained."""
        budget, before = search.budget.share(_NETWORK_SHARE), search.score
        if affords_network(search.factors, budget):
            with suppress(TooLargeError):
                search.take_in(self.network().propose(search.factors, search.random, budget))
        return search.score > before + 1e-9


class _Share:
    """A kind of step gets one share of the time while it makes progress, and less otherwise."""

    def __init__(self, progressing: float, stalled: float, budget: Budget) -> None:
        self._shares, self._is_timed = {True: progressing, False: stalled}, budget.is_timed
        self._began, self._spent, self._progresses = now(), 0.0, True

    def is_due(self) -> bool:
        if not self._is_timed:
            return self._progresses
        return self._spent < self._shares[self._progresses] * (now() - self._began)

    def run(self, step: Callable[[], bool]) -> None:
        before = now()
        self._progresses = step()
        self._spent += now() - before


def searched(solver: ModeSolver, factors: Factors, budget: Budget) -> ModeEstimate:
    """The solver's own search if it has one; or else its decoding, polished."""
    if isinstance(solver, SearchingSolver):
        return solver.search(factors, budget)
    estimate = solver.mode(factors, budget)
    if estimate.exact:
        return estimate
    return replace(estimate, values=polish(factors, estimate.values, budget))


def affords_network(factors: Factors, budget: Budget) -> bool:
    return factors.footprint(*_NETWORK_SECONDS) < budget.remaining()


def mode_by_cut(factors: Factors, budget: Budget) -> ModeEstimate | None:
    values = best_by_cut(factors, budget.share(0.7))
    return None if values is None else _proved(factors, values)


def _proved(factors: Factors, values: Ints) -> ModeEstimate:
    return ModeEstimate(values, factors.log_score(values), exact=True)

"""Improving a state: rounds of annealing, each fused into the best state so far by exact moves."""

import itertools
import time
from collections.abc import Callable

import numpy as np

from pgmgnn.elimination.reduction import reduce
from pgmgnn.factors import Factors, Ints, owners
from pgmgnn.search.annealing import anneal, move_costs, start_chain
from pgmgnn.search.blocks import block_move, fusion_move

_DEFAULT_ROUNDS = 4
# A round's annealing is measured in visits to slots, so it takes about as long on any model.
_FIRST_VISITS, _MOST_VISITS = 2_000_000, 100_000_000
_MIN_SWEEPS, _FIRST_MAX_SWEEPS = 8, 300
_GROWTH = 1.15


def polish(factors: Factors, values: Ints, deadline: float | None = None) -> Ints:
    """A state that scores no lower than `values`.

    It searches until `deadline` on `time.monotonic`. With none, it runs a few rounds that give the
    same answer every time.
    """
    if deadline is not None and time.monotonic() >= deadline:
        return values
    reduction = reduce(factors, maximise=True)
    best = reduction.restrict_values(values)
    if reduction.core.num_variables:
        best = _Search(reduction.core, best, deadline).run()
    polished = reduction.expand_values(best)
    return polished if factors.log_score(polished) >= factors.log_score(values) else values


class _Search:
    def __init__(self, factors: Factors, values: Ints, deadline: float | None) -> None:
        spreads = factors.spreads()
        # To the exact moves, one zero outweighs all else. Annealing must be able to pass through.
        self.strict = _with_penalty(factors, 1 + spreads.sum())
        self.lenient = _with_penalty(factors, 2 * max(spreads.max(), 1.0))
        self.best, self.best_score = values, self.strict.log_score(values)
        self.deadline = deadline
        self.slowest_step = 0.0
        self.random = np.random.default_rng(0)

    def run(self) -> Ints:
        slots = len(self.strict.slot_states()) + len(self.strict.unary)
        sweeps = float(np.clip(_FIRST_VISITS / slots, _MIN_SWEEPS, _FIRST_MAX_SWEEPS))
        self._offer(self._step(block_move, self.best))
        for _ in range(_DEFAULT_ROUNDS) if self.deadline is None else itertools.count():
            if not self._has_time():
                break
            self._offer(self._step(block_move, self._annealed(int(sweeps))))
            self._offer(self._step(block_move, self.best))
            if self.strict.cardinalities.max() > 2:
                # As in alpha-expansion: offer one state to all variables at once.
                label = self.random.integers(self.strict.cardinalities.max())
                self._offer(np.minimum(label, self.strict.cardinalities - 1))
            sweeps = max(min(sweeps * _GROWTH, _MOST_VISITS / slots), _MIN_SWEEPS)
        return self.best

    def _has_time(self) -> bool:
        return self.deadline is None or time.monotonic() + self.slowest_step < self.deadline

    def _step(self, move: Callable[..., Ints], values: Ints, *proposal: Ints) -> Ints:
        """A move cannot be interrupted, so none starts unless the slowest so far would fit."""
        if not self._has_time():
            return values
        began = time.monotonic()
        values = move(self.strict, values, *proposal, self.random)
        self.slowest_step = max(self.slowest_step, time.monotonic() - began)
        return values

    def _offer(self, rival: Ints) -> None:
        leader, other = self.best, rival
        if self.strict.log_score(rival) >= self.best_score:
            leader, other = rival, self.best
        self.best = self._step(fusion_move, leader, other)
        self.best_score = self.strict.log_score(self.best)

    def _annealed(self, sweeps: int) -> Ints:
        """Reheat the best state, by an amount that varies from round to round, and cool it."""
        chain = start_chain(self.lenient, self.best)
        costs = move_costs(chain)
        if len(costs):
            hot = costs.mean() * np.exp(self.random.uniform(np.log(0.1), np.log(0.7)))
            cold = min(hot / 6, np.quantile(costs, 0.1) / 4)
            for temperatures in np.array_split(np.geomspace(hot, cold, sweeps), _MIN_SWEEPS):
                if self._has_time():
                    anneal(chain, temperatures, self.random)
        return chain.values


def _with_penalty(factors: Factors, penalty: float) -> Factors:
    """Each zero becomes its table's highest value less `penalty`."""
    table = factors.log_table
    peaks = np.maximum.reduceat(table, factors.entry_start[:-1])[owners(factors.entry_start)]
    return factors._replace(log_table=np.where(np.isfinite(table), table, peaks - penalty))

"""Where a search that has gone stale starts again."""

from collections.abc import Iterator

import numpy as np

from pgmgnn.model.arrays import Ints
from pgmgnn.model.factors import Factors
from pgmgnn.propagation.iteration import iterate
from pgmgnn.propagation.schedule import Schedule
from pgmgnn.propagation.wiring import factor_logits, total_messages, wire
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.search.decoding import decode

_MAX_PRODUCT = Schedule(max_sweeps=40, tolerance=1e-4, in_turn=True)
_NOISE = 0.25  # of a table's mean spread


def fresh_starts(
    factors: Factors, random: np.random.Generator, budget: Budget = FIXED_WORK
) -> Iterator[Ints]:
    """Max-product from random messages, a random state, and reweighted max-product, in turn.

    Messages see across barriers that annealing cannot climb, but tend to find the same few basins.
    """
    while True:
        yield _max_product(factors, 1.0, random, budget)
        yield random.integers(factors.cardinalities)
        yield _max_product(factors, 0.5, random, budget)


def _max_product(
    factors: Factors, weight: float, random: np.random.Generator, budget: Budget
) -> Ints:
    wiring = wire(factors, maximise=True, rho=np.full(factors.num_factors, weight))
    messages = random.normal(0, _NOISE * factors.spreads().mean(), wiring.slot_start[-1])
    iterate(wiring, messages, _MAX_PRODUCT, budget)
    totals = total_messages(wiring, messages)
    return decode(factors, totals, factor_logits(wiring, messages, totals), budget)

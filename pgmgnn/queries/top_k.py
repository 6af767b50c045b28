"""The k most probable states of all variables."""

import itertools
import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pgmgnn.elimination.ordering import narrow_order
from pgmgnn.errors import TooLargeError
from pgmgnn.methods.auto import eliminator
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.methods.method import ModeEstimate, ModeSolver
from pgmgnn.model.arrays import Ints
from pgmgnn.model.factors import Factors
from pgmgnn.queries.mode import mode
from pgmgnn.runtime.budget import FIXED_WORK, Budget, now
from pgmgnn.runtime.memory import require_memory
from pgmgnn.simplify.submodel import Submodel

_BYTES_PER_VALUE = 48
_MODE_SHARE = 0.6  # of the time
_ROUNDS, _BLOCK_CLIQUE = 16, 256.0


def top_k(solver: ModeSolver, factors: Factors, count: int, budget: Budget) -> list[ModeEstimate]:
    """Up to `count` different states, best first. One is `exact` if its rank is proved."""
    model, exact = Submodel.of(factors).pruned(), eliminator(solver)
    states = math.exp(min(np.log(model.factors.cardinalities).sum(), math.log(count)))
    require_memory(_BYTES_PER_VALUE * states * factors.num_variables, f"listing {count:,} states")
    try:
        found = exact.best_states(model.factors, count, budget)
        is_proved, best = True, ModeEstimate(found[0], method="exact")
    except TooLargeError:
        if not exact.has_fallback:
            raise
        is_proved, best = False, mode(solver, model.factors, budget.share(_MODE_SHARE))
        found = _best_around(model.factors, best.values, count, budget)

    # Sorting again only settles what rounding left out of order.
    ranked = sorted(map(model.expand_values, found), key=factors.log_score, reverse=True)
    bound = factors.log_score(ranked[0]) if is_proved or best.exact else best.upper_bound
    return [replace(best, values=values, upper_bound=bound, exact=is_proved) for values in ranked]


def _best_around(factors: Factors, start: Ints, count: int, budget: Budget) -> list[Ints]:
    """Fix just enough variables, as a good state has them, to rank the others' states exactly."""
    random, size = np.random.default_rng(budget.seed), factors.num_variables
    found = {start.tobytes(): (factors.log_score(start), start)}
    for turn in itertools.count() if budget.is_timed else range(_ROUNDS):
        began, ranked = now(), list(found.values())
        _, centre = ranked[0 if turn % 2 == 0 else (turn // 2 + 1) % len(ranked)]
        fixed = np.setdiff1d(range(size), narrow_order(factors, random.random(size), _BLOCK_CLIQUE))
        block = Submodel.of(factors.observing(fixed, centre[fixed])).pruned()
        with suppress(TooLargeError):
            for own in ExactSolver(2**28).best_states(block.factors, count, FIXED_WORK):
                values = block.expand_values(own)
                if values.tobytes() not in found:
                    found[values.tobytes()] = factors.log_score(values), values
        found = dict(sorted(found.items(), key=lambda item: -item[1][0])[:count])
        if budget.remaining() < now() - began:
            break
    return [values for _, values in found.values()]

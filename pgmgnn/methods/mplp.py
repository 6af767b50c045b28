"""MPLP as a solver: descend the dual, and decode along the way."""

from dataclasses import dataclass

import numpy as np

from pgmgnn.elimination.reduction import merge_nested
from pgmgnn.methods.bp import check_stopping
from pgmgnn.methods.method import Ability, ModeEstimate
from pgmgnn.model.factors import Factors
from pgmgnn.propagation.mplp import descend, dual_bound
from pgmgnn.propagation.schedule import Schedule, converge
from pgmgnn.propagation.wiring import factor_logits, wire
from pgmgnn.runtime.budget import Budget
from pgmgnn.search.decoding import decode

_DECODE_EVERY = 25
_TIGHT = 1e-9


@dataclass(frozen=True)
class MPLP:
    name = "mplp"
    abilities = Ability.MODE

    max_iterations: int
    tolerance: float

    def __post_init__(self) -> None:
        check_stopping(self.max_iterations, self.tolerance)

    def mode(self, factors: Factors, budget: Budget) -> ModeEstimate:
        """The best state decoded along the way. It is exact if its score meets the bound."""
        merged = merge_nested(factors.unshared())
        factors = merged.core
        wiring = wire(factors, maximise=True)
        messages = np.zeros(wiring.slot_start[-1])
        bound, best, best_score = np.inf, np.zeros(0, np.int64), -np.inf

        def is_tight() -> bool:
            return bound - best_score <= _TIGHT + 1e-13 * abs(bound)

        def advance(first: int, last: int, measured: bool) -> float:
            """The residual is how far the bound fell in each sweep since the last decoding."""
            nonlocal bound, best, best_score
            totals = descend(wiring, messages, last - first)
            if last % _DECODE_EVERY and not measured:
                return np.inf
            before, bound = bound, dual_bound(wiring, messages, totals)
            values = decode(factors, totals, factor_logits(wiring, messages, totals))
            if (score := factors.log_score(values)) >= best_score:
                best, best_score = values, score
            sweeps = last % _DECODE_EVERY or _DECODE_EVERY
            return 0.0 if is_tight() else max(before - bound, 0.0) / sweeps

        schedule = Schedule(
            self.max_iterations, tolerance=self.tolerance, check_every=_DECODE_EVERY
        )
        residual, _ = converge(advance, schedule, budget, factors.num_entries)
        settled = is_tight() or residual < self.tolerance
        return ModeEstimate(merged.expand_values(best), bound, exact=is_tight(), converged=settled)

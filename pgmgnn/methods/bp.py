"""Loopy belief propagation, sum-product and max-product, with all factors updated at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pgmgnn.costs import COSTS
from pgmgnn.elimination.reduction import merge_nested
from pgmgnn.errors import TooLargeError
from pgmgnn.methods.exact import limited
from pgmgnn.methods.method import Ability, MarginalEstimate, Method, ModeEstimate, each_possible
from pgmgnn.methods.rows import RowSolver, RowTask
from pgmgnn.model.arrays import Flags, Floats
from pgmgnn.model.cells import best_unaries
from pgmgnn.model.factors import Factors
from pgmgnn.propagation.bethe import read_out
from pgmgnn.propagation.fitting import fitted
from pgmgnn.propagation.iteration import iterate_in_threads
from pgmgnn.propagation.parts import Iterate, iterate_parts
from pgmgnn.propagation.schedule import Schedule
from pgmgnn.propagation.wiring import Wiring, factor_logits, total_messages, wire
from pgmgnn.runtime.budget import Budget
from pgmgnn.search.decoding import decode
from pgmgnn.simplify.conditioning import Conditioning
from pgmgnn.simplify.merging import merge_rows

_SWEEPING_SHARE = 0.5  # of the time for a mode, which leaves the rest to decoding and search


@dataclass(frozen=True)
class BeliefPropagation(Method):
    """Each connected part stops on its own, so a model need not be split for this solver."""

    name = "bp"
    abilities = Ability.MARGINALS | Ability.COUNTS | Ability.MODE | Ability.PARTS
    row_abilities = Ability.MARGINALS

    max_iterations: int
    damping: float
    tolerance: float
    device: str = "cpu"

    def planned_for_rows(
        self, conditioning: Conditioning, task: RowTask, is_many: bool
    ) -> RowSolver:
        """It declines where a row alone would get exact marginals for its barren variables."""
        from pgmgnn.methods.bp_rows import RowPropagation  # It loads numba.

        structure = conditioning.structure
        if self.device != "cpu" or not structure.num_factors:
            raise TooLargeError("there are no messages to pass in lanes")
        if conditioning.sources.may_be_barren.any():
            try:
                limited(COSTS.barren_group_work).plan(structure)
            except TooLargeError:
                pass
            else:
                raise TooLargeError("the barren variables are cheap to eliminate")
        return RowPropagation(
            merge_rows(conditioning), self.max_iterations, self.damping, self.tolerance
        )

    def factor_weights(self, factors: Factors) -> Floats:
        return np.ones(factors.num_factors)

    def marginals(self, batch: Sequence[Factors], budget: Budget) -> list[MarginalEstimate | None]:
        return each_possible(partial(self._marginals, budget=budget, with_factors=False), batch)

    def factor_marginals(self, factors: Factors, budget: Budget) -> MarginalEstimate:
        return self._marginals(factors, budget, with_factors=True)

    def mode(self, factors: Factors, budget: Budget) -> ModeEstimate:
        merged = merge_nested(factors)
        wiring = wire(merged.core, maximise=True, rho=self.factor_weights(merged.core))
        messages, settled = self._settle(wiring, budget.share(_SWEEPING_SHARE))
        totals = total_messages(wiring, messages)
        if merged.core.is_shared:
            values = best_unaries(merged.core._replace(unary=totals))
        else:
            values = decode(merged.core, totals, factor_logits(wiring, messages, totals), budget)
        return ModeEstimate(merged.expand_values(values), converged=bool(settled.all()))

    def _marginals(self, factors: Factors, budget: Budget, with_factors: bool) -> MarginalEstimate:
        merged = merge_nested(factors)
        wiring = wire(merged.core, rho=self.factor_weights(merged.core))
        messages, settled = self._settle(wiring, budget)
        converged = bool(settled.all())
        read = partial(read_out, wiring, messages, with_factors=with_factors or bool(merged.steps))
        _, beliefs, local_log_z = read(corrected=converged)
        if settled.any() and not converged:
            local_log_z[settled] = read().log_z[settled]
        # What pruning left is possible, however far it underflows.
        beliefs = beliefs._replace(states=np.maximum(beliefs.states, np.finfo(float).tiny))
        log_z = merged.core.constant + float(local_log_z.sum())
        beliefs = merged.expand(beliefs)
        entries = beliefs.entries if with_factors else None
        if with_factors and not converged:
            entries = fitted(factors, beliefs)
        return MarginalEstimate(beliefs.states, log_z, converged=converged, entries=entries)

    def _settle(self, wiring: Wiring, budget: Budget) -> tuple[Floats, Flags]:
        """The messages, and whether each variable's part has settled."""
        schedule = Schedule(int(self.max_iterations), float(self.damping), float(self.tolerance))
        messages = np.zeros(wiring.slot_start[-1])
        iterate: Iterate = iterate_in_threads
        if self.device != "cpu" and wiring.factors.num_factors:
            from pgmgnn.propagation.update import iterate_on  # torch takes seconds to import

            iterate = partial(iterate_on, self.device)
        budget = budget.at_least(COSTS.least_seconds)
        return messages, iterate_parts(
            iterate, wiring, messages, schedule, budget
        ) <= self.tolerance

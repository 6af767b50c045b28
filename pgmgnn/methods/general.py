"""The general network as a solver: reduce, propagate, sample, and let the network read it all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pgmgnn.costs import COSTS
from pgmgnn.elimination.reduction import Reduction, is_reducible, reduce
from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.methods.decoded import DecodingSolver
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.methods.method import (
    Ability,
    DrawEstimate,
    MarginalEstimate,
    Method,
    ModeEstimate,
    each_possible,
)
from pgmgnn.model.arrays import Floats, Ints, owners
from pgmgnn.model.cells import best_unaries
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.networks.general.estimates import Findings, estimates
from pgmgnn.networks.general.features import chains_agree, statistics
from pgmgnn.networks.general.gathering import LARGE_SLOTS, add_samples, propagate
from pgmgnn.networks.general.network import GeneralNetwork
from pgmgnn.networks.network import predicting
from pgmgnn.propagation.fitting import fitted
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.runtime.compiler import compile_aside
from pgmgnn.runtime.memory import require_memory
from pgmgnn.sampling.blocks import choose_limit
from pgmgnn.sampling.ensemble import Effort, is_beyond_fixed_work, warm_up
from pgmgnn.sampling.layout import lay_out
from pgmgnn.sampling.run import mean
from pgmgnn.sampling.sweeps import run_sweeps
from pgmgnn.sampling.target import as_target
from pgmgnn.search.decoding import decode

# Each estimate must be carried back through a reduction, so a large model's has to pay for that.
_LARGE, _WORTHWHILE_FRINGE = 20_000, 0.1
_USUAL_ENTRIES, _MOST_SCALED = 100_000, 3  # a larger core gets more work
_BYTES_PER_STATE = 1500
_MANY_LOOPS = 30  # with fewer, one block is likely to hold the core
_SHARE_FOR_MODE, _SCALE_FOR_MODE = 0.3, 0.25  # a search follows


@dataclass(frozen=True)
class GeneralSolver(Method):
    """Where one of the sampler's blocks would hold the whole core, that is exact elimination."""

    name = "gnn"
    abilities = (
        Ability.MARGINALS
        | Ability.COUNTS
        | Ability.DRAWS
        | Ability.MODE
        | Ability.ERRORS
        | Ability.MORE_TIME
    )

    network: GeneralNetwork
    effort: Effort
    # From a pruned model to a probability for each of its states. It suggests where to look.
    guide: Callable[[Factors], Floats] | None = None

    def seconds(self, factors: Factors) -> float:
        return self.effort.scale + super().seconds(factors)

    def marginals(self, batch: Sequence[Factors], budget: Budget) -> list[MarginalEstimate | None]:
        def solve(factors: Factors) -> MarginalEstimate:
            reduction = _reduced(factors)
            findings = _findings(factors, reduction, self.effort, budget)
            if findings is None:
                return ExactSolver().estimate(factors, FIXED_WORK)
            return self._predict(factors, reduction, findings)

        return each_possible(solve, batch)

    def factor_marginals(self, factors: Factors, budget: Budget) -> MarginalEstimate:
        """The chains' beliefs, or else BP's, fitted to the network's marginals."""
        reduction = _reduced(factors)
        findings = _findings(factors, reduction, self.effort, budget, with_factors=True)
        if findings is None:
            return ExactSolver().factor_marginals(factors, FIXED_WORK)
        estimate = self._predict(factors, reduction, findings)
        halves = [half for run in findings.runs for half in run.halves]
        entries = reduction.expand(mean(halves) if halves else findings.bp).entries
        return replace(estimate, entries=fitted(factors, Beliefs(estimate.probabilities, entries)))

    def draws(self, factors: Factors, count: int, budget: Budget) -> DrawEstimate:
        reduction = _reduced(factors)
        findings = _findings(factors, reduction, replace(self.effort, draws=count), budget)
        if findings is None:
            return ExactSolver().draws(factors, count, Budget(seed=budget.seed))
        if not findings.runs:
            raise RuntimeError(
                "found no state of positive probability, although one may exist; "
                "allow more time, or use ExactInference"
            )
        random = np.random.default_rng(budget.seed)
        # A deadline may have left fewer states than were asked for.
        kept = random.permutation(np.concatenate([run.draws for run in findings.runs]))
        values = reduction.expand_draws(kept[np.arange(count) % len(kept)], random)

        estimate = self._predict(factors, reduction, findings)
        assert estimate.error is not None
        sampled = reduction.expand(mean([half for run in findings.runs for half in run.halves]))
        gaps = np.abs(sampled.states - estimate.probabilities)
        gaps = np.maximum.reduceat(gaps, factors.state_start[:-1])[owners(factors.state_start)]
        return DrawEstimate(values, converged=estimate.converged, error=estimate.error + gaps)

    def mode(self, factors: Factors, budget: Budget) -> ModeEstimate:
        def decode_core(core: Factors) -> Ints:
            whole, effort = Reduction(core, []), Effort(self.effort.scale * _SCALE_FOR_MODE)
            findings = _findings(core, whole, effort, budget.share(_SHARE_FOR_MODE), True)
            if findings is None:
                return ExactSolver().mode(core, FIXED_WORK).values
            states = self._predict(core, whole, findings).probabilities
            halves = [half for run in findings.runs for half in run.halves]
            entries = mean([findings.bp, *halves]).entries
            logits = np.where(np.isfinite(core.log_table), np.log(entries + 1e-300), -np.inf)
            return decode(core, np.log(states), logits)

        if factors.is_shared and not is_reducible(factors):
            (estimate,) = self.marginals([factors], budget.share(_SHARE_FOR_MODE))
            if estimate is None:
                raise ImpossibleEvidenceError
            return ModeEstimate(best_unaries(factors._replace(unary=estimate.probabilities)))
        return DecodingSolver(decode_core).mode(factors, budget)

    def _predict(
        self, factors: Factors, reduction: Reduction, findings: Findings
    ) -> MarginalEstimate:
        with predicting(len(factors.edge_variable)):
            graph = estimates(factors, reduction, findings).to(self.network.device)
            prediction = self.network(graph)
            converged = chains_agree(statistics(graph)) if findings.runs else findings.is_plain
        rounding = max((run.rounding for run in findings.runs), default=0.0)
        error = np.minimum(prediction.error.double().cpu().numpy() + rounding, 1)
        probabilities = prediction.probabilities.cpu().numpy()
        if findings.is_plain:  # with nothing to weigh, the network only states the error
            probabilities = np.maximum(reduction.expand(findings.bp).states, np.finfo(float).tiny)
        return MarginalEstimate(
            probabilities,
            prediction.log_z.item(),
            converged=converged,
            error=error[owners(factors.state_start)],
            log_z_error=prediction.log_z_error.item() + rounding,
        )


def _reduced(factors: Factors) -> Reduction:
    if not COSTS.reduces:
        return Reduction(factors, [])
    if len(factors.edge_variable) - factors.num_factors > factors.num_variables + _MANY_LOOPS:
        compile_aside(warm_up, lay_out, run_sweeps)
    if factors.is_shared and not is_reducible(factors):
        return Reduction(factors, [])
    degrees = np.bincount(factors.edge_variable, minlength=factors.num_variables)
    if (
        not factors.is_shared
        and factors.num_factors > _LARGE
        and (degrees <= 2).mean() < _WORTHWHILE_FRINGE
    ):
        return Reduction(factors, [])
    return reduce(factors)


def _findings(
    factors: Factors,
    reduction: Reduction,
    effort: Effort,
    budget: Budget,
    with_factors: bool = False,
) -> Findings | None:
    """None where elimination is cheap."""
    core = reduction.core
    if not core.num_variables:
        return None
    require_memory(core.footprint(per_entry=100, per_edge=400), "the general network")
    if budget.deadline is not None:
        budget = replace(budget, deadline=budget.deadline - _closing_seconds(factors, reduction))
    effort = replace(
        effort, scale=effort.scale * np.clip(core.num_entries / _USUAL_ENTRIES, 1, _MOST_SCALED)
    )
    with_factors |= bool(reduction.steps)
    findings = None
    if core.num_slots > LARGE_SLOTS:  # its blocks take a while to plan, so BP goes first
        findings = propagate(core, budget, with_factors)
        may_stop = not (budget.is_timed or effort.draws)
        if may_stop and (
            (findings.is_plain and effort.scale <= _MOST_SCALED)
            or is_beyond_fixed_work(core, effort)
        ):
            return findings
    require_memory(core.footprint(300, 900) + _BYTES_PER_STATE * len(core.unary), "the sampler")
    target, random = as_target(core), np.random.default_rng(0)
    limit, holds_all = choose_limit(target, effort.seconds_per_run(budget), random)
    if holds_all:
        return None
    findings = findings or propagate(core, budget, with_factors)
    return add_samples(core, target, findings, limit, effort, budget)


def _closing_seconds(factors: Factors, reduction: Reduction) -> float:
    """What carrying the estimates back and running the network take, roughly."""
    expanding = factors.footprint(0.2e-6, 2e-6) if reduction.steps else 0.0
    return 0.01 + expanding + factors.footprint(0.1e-6, 0.5e-6) + 2.5e-6 * len(factors.unary)

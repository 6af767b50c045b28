"""Several independent runs, whose disagreement is the first sign of error."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pgmgnn.model.factors import Factors
from pgmgnn.propagation.gauge import main_effects
from pgmgnn.propagation.wiring import wire
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.runtime.threads import thread_count, thread_map
from pgmgnn.sampling.blocks import seconds_to_free, seconds_to_plan
from pgmgnn.sampling.growth import Growth
from pgmgnn.sampling.plan import Plan, block_plan, collapsed_plan, site_plan
from pgmgnn.sampling.run import Run, Starts, run_chains
from pgmgnn.sampling.sampler import Allowance, new_sampler
from pgmgnn.sampling.target import as_target

# There are this many however many threads there are, so that fixed work gives one answer.
RUNS = 4
# If all runs were shown the same states, they might agree for that reason alone.
BLIND = [0, 2]

_FEWEST_SWEEPS = 24
_MOST_SWEEPS = 3000  # at the usual effort
_MOST_OVERRUN = 4  # Fixed work may take this many times its effort, to reach the fewest sweeps.
_SECONDS_PER_ENTRY = 1.5e-7  # that a run spends on its tallies of the factors
_SECONDS_PER_RUN = 1.5e-3  # in Python
_MARGIN = 1.4  # for a machine that is slower than these rates
_GRACE = 0.15  # of the time


@dataclass(frozen=True)
class Effort:
    """How much to sample without a deadline, and what to bring back."""

    scale: float = 1.0  # of about a second of one core, or more for a very large model
    draws: int = 0

    def seconds_per_run(self, budget: Budget) -> float:
        if budget.is_timed:
            return budget.remaining() / _turns()
        return self.scale / RUNS


def least_seconds(factors: Factors) -> float:
    """The shortest time limit in which the runs are sure to end."""
    return _turns() * _MARGIN * _shortest_run(factors)


def is_beyond_fixed_work(factors: Factors, effort: Effort) -> bool:
    """Whether even the fewest sweeps would take several times the effort."""
    return _fewest_sweeps_seconds(factors) > _MOST_OVERRUN * effort.seconds_per_run(FIXED_WORK)


def grace_after(budget: Budget) -> Budget:
    """The deadline by which work that is already under way must end."""
    if budget.deadline is None:
        return budget
    return replace(budget, deadline=budget.deadline + _GRACE * budget.remaining())


def sample(
    plan: Plan, starts: Starts, effort: Effort, budget: Budget, earlier: Sequence[Run] = ()
) -> list[Run]:
    """Make all the runs, or go on from the `earlier` ones. A missed deadline leaves none.

    Raises:
        NoPossibleStateError: If a run finds no state to start from.
    """
    grace = grace_after(budget)
    generators = np.random.default_rng([budget.seed, RUNS]).spawn(RUNS)
    sweeps = effort.seconds_per_run(budget) / plan.cycle.seconds
    if not budget.is_timed:
        sweeps = max(min(sweeps, _MOST_SWEEPS * effort.scale), _FEWEST_SWEEPS)
    draws_per_run = -(-effort.draws // RUNS)

    def in_turn(indices: list[int]) -> list[Run]:
        runs = []
        for done, index in enumerate(indices):
            allowance = Allowance(int(sweeps), budget.share(1 / (len(indices) - done)), grace)
            sampler = new_sampler(plan, allowance, generators[index])
            shown = starts._replace(likely=[]) if index in BLIND else starts
            before = earlier[index] if earlier else None
            runs.append(run_chains(sampler, shown, draws_per_run, before))
        return runs

    shares = [share.tolist() for share in np.array_split(np.arange(RUNS), _threads())]
    with suppress(TimeoutError), thread_map(len(shares)) as each:
        return [run for own in each(in_turn, shares) for run in own]
    return []


def warm_up() -> None:
    """Run each of the sampler's kernels."""
    ring = _uniform_model(np.c_[np.arange(5), np.roll(np.arange(5), 1)])
    plan = block_plan(as_target(ring), 4, 0.0, np.random.default_rng(0))
    sample(plan, Starts([], lambda _: None), Effort(0.001), FIXED_WORK)
    sample(
        site_plan(plan.target, 0.0) or plan, Starts([], lambda _: None), Effort(0.001), FIXED_WORK
    )
    # Ten causes, each of which feeds one link of each of two chains.
    causes = np.arange(10)
    scopes = [np.c_[causes, first + causes, first + causes + 1] for first in (10, 21)]
    chains = _uniform_model(np.concatenate(scopes))
    random = np.random.default_rng(0)
    collapsed_plan(chains, as_target(chains), random)
    Growth(wire(chains)).from_seed(0, 0, main_effects(chains), 1.0, random)


def _uniform_model(scopes: np.ndarray) -> Factors:
    count, arity = scopes.shape
    size = scopes.max() + 1
    edge_start = arity * np.arange(count + 1)
    tables = np.zeros(count * 2**arity)
    return Factors.laid_out(
        np.full(size, 2), edge_start, scopes.ravel(), np.zeros(2 * size), tables
    )


def _shortest_run(factors: Factors) -> float:
    planning = seconds_to_plan(factors.num_variables, len(factors.edge_variable))
    tallies = _SECONDS_PER_ENTRY * len(factors.log_table)
    return _fewest_sweeps_seconds(factors) + planning + tallies + _SECONDS_PER_RUN


def _fewest_sweeps_seconds(factors: Factors) -> float:
    size = factors.num_variables
    states = len(factors.unary)
    edges = len(factors.edge_variable)
    return _FEWEST_SWEEPS * seconds_to_free(size, 4 * states, size, states, edges)


def _threads() -> int:
    return min(RUNS, thread_count(1e12))


def _turns() -> int:
    """How many runs the busiest thread makes."""
    return -(-RUNS // _threads())

"""One independent run of the sampler: anneal, see whether the chains mix, and temper if not."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.special import logsumexp

from pgmgnn.model.arrays import Flags, Floats, Ints
from pgmgnn.model.factors import Beliefs
from pgmgnn.runtime.simd import LANES
from pgmgnn.sampling.ladder import Path, log_ratios, temperatures, trial_ladder
from pgmgnn.sampling.sampler import COLD, EVERY_LANE, Sampler, Stage
from pgmgnn.sampling.target import Singles

# Shares of the budget. What is left goes on the sweeps that count.
_ANNEALING = 0.15
_TRIAL = 0.03
_TUNING = (0.02, 0.03, 0.06)
_IF_MIXING = 0.3  # of fixed work: then every chain counts, and few sweeps give a small error

_FEWEST_TO_TEMPER = 60  # sweeps
_STUCK = 0.25  # a correlation between two trials, of each chain's distance from the mean
_COLD_AND_WARM = (0, 1, 1, 1)  # the groups of the lanes that a ladder counts
_FEWEST_DRAWS = 8  # A few states are always kept, to show where the run has been.

Number = TypeVar("Number")  # a float, or an array with one for each run


class Starts(NamedTuple):
    """States that annealing may miss."""

    likely: Sequence[Ints]  # possible states, each of which one chain takes
    find_possible: Callable[[np.random.Generator], Ints | None]  # for when no chain finds one


class Diagnostics(NamedTuple, Generic[Number]):
    sweeps: Number  # that count
    possible: Number  # the share of chains that annealing brought to a possible state
    weight_spread: Number  # the standard deviation of those chains' log weights
    stuck: Number
    reach: Number  # the share of the path that the ladder spans; 0 without tempering
    rejection: Number
    annealed_log_z: Number
    log_z: Number  # the same, but by the ladder as far as that reaches


class Run(NamedTuple):
    halves: list[Beliefs]  # the estimate, from each half of the sweeps that count
    warm: Beliefs  # of the chains just above the cold one
    annealed: Beliefs  # the mean of all chains, soon after annealing
    draws: Ints  # (draws, variables)
    diagnostics: Diagnostics[float]
    rounding: float  # what float32 may lose of the log values in play, which no spread shows
    last_states: Ints  # (chains, variables) of the coldest chains that are possible


class NoPossibleStateError(RuntimeError):
    """Neither the chains nor the search found a state of positive probability."""

    def __init__(
        self,
        message: str = "found no state of positive probability, although one may exist; "
        "allow more time, or use ExactInference",
    ) -> None:
        super().__init__(message)


def run_chains(sampler: Sampler, starts: Starts, draws: int = 0, earlier: Run | None = None) -> Run:
    """Spend the sampler's allowance on one run.

    Args:
        sampler: Chains that have not yet moved.
        starts: States to add to those that annealing finds.
        draws: About how many states to keep.
        earlier: A shorter run to go on from. Half of the chains are its own, and its counts stay.

    Raises:
        NoPossibleStateError: If no chain can start.
    """
    if earlier is not None:
        starts = Starts(list(earlier.last_states), lambda _: earlier.last_states[0])
    path = _measure_path(sampler)
    betas, log_weights, possible = _anneal(sampler, path)
    annealed_log_z = sampler.uniform_log_z + logsumexp(log_weights, axis=1) - np.log(LANES)
    _make_possible(sampler, possible, starts)

    trials = [sampler.hold(_TRIAL, COLD, EVERY_LANE) for _ in range(2)]
    stuck = _persistence(*trials)
    annealed = mean([trial.beliefs(slice(None), 0) for trial in trials])
    draws_per_half = -(-max(draws, _FEWEST_DRAWS) // 2)
    if (stuck > _STUCK or possible.mean() < 0.5) and sampler.sweeps >= _FEWEST_TO_TEMPER:
        values = sampler.chains.values
        values[:] = values[:, np.argsort(-trials[-1].scores[-1, 0])]
        for share in _TUNING:
            path = path.corrected(path.ladder(), sampler.hold(share, path.ladder()).rejection)
        ladder = path.ladder()
        share = sampler.share_left / 2
        stages = [sampler.hold(share, ladder, _COLD_AND_WARM, draws_per_half) for _ in range(2)]
        halves = [stage.beliefs(slice(1), 0) for stage in stages]
        warm = mean([stage.beliefs(slice(1, len(_COLD_AND_WARM)), 1) for stage in stages])
        log_z = np.interp(ladder[-1], betas, annealed_log_z)
        log_z += _log_ratio_along(temperatures(sampler.target, ladder), stages)
        reach = path.reach
    else:
        share = (sampler.share_left if sampler.budget.is_timed else _IF_MIXING) / 2
        stages = [sampler.hold(share, COLD, EVERY_LANE, draws_per_half) for _ in range(2)]
        halves = [stage.beliefs(slice(None), 0) for stage in stages]
        warm = mean(halves)
        log_z = annealed_log_z[-1]
        reach = 0.0

    diagnostics = Diagnostics(
        sum(len(stage.scores) for stage in stages),
        possible.mean(),
        log_weights[-1, possible].std() if possible.any() else 0.0,
        stuck,
        reach,
        stages[-1].rejection.mean(),
        annealed_log_z[-1],
        log_z,
    )
    kept = np.concatenate([stage.draws for stage in stages]).reshape(-1, len(sampler.is_sampled))
    rounding = float(-sampler.chains.held[:, 0].min() * np.finfo(np.float32).eps)
    run = Run(halves, warm, annealed, kept, diagnostics, rounding, _last_states(sampler))
    return run if earlier is None else _pooled(earlier, run)


def mean(beliefs: Sequence[Beliefs]) -> Beliefs:
    return Beliefs(
        *(reduce(np.add, vectors) / len(beliefs) for vectors in zip(*beliefs, strict=True))
    )


def blend(first: Beliefs, second: Beliefs, share: float) -> Beliefs:
    """A mixture in which the second has this share. It has entries only if both do."""
    states = (1 - share) * first.states + share * second.states
    if len(first.entries) and len(second.entries):
        return Beliefs(states, (1 - share) * first.entries + share * second.entries)
    return Beliefs(states, np.zeros(0))


def _measure_path(sampler: Sampler) -> Path:
    ladder = trial_ladder(sampler.target)
    sweeps = int(np.clip(sampler.sweeps // 30, 3, 30))
    return Path.measured(sampler.target, ladder, sampler.sweep(np.tile(ladder, (sweeps, 1))))


def _anneal(sampler: Sampler, path: Path) -> tuple[Floats, Floats, Flags]:
    """Annealed importance sampling (Neal), from independent uniform states.

    Returns the betas from 0 to 1, each chain's log weight at each, and which ended possible.
    """
    uniform = np.zeros((sampler.cycle.sweeps, LANES))
    start = sampler.sweep(uniform)[-1:]
    betas, scores = sampler.anneal(_ANNEALING, path.beta_at)
    betas = np.concatenate([uniform[:1], betas])
    scores = np.concatenate([start, scores])
    levels = temperatures(sampler.target, betas)
    steps = log_ratios(scores[:-1], levels[:-1], levels[1:])
    log_weights = np.concatenate([uniform[:1], steps]).cumsum(axis=0)
    return betas[:, 0], log_weights, scores[-1, 1] == 0


def _make_possible(sampler: Sampler, possible: Flags, starts: Starts) -> None:
    values = sampler.chains.values
    if possible.any():
        donors = sampler.random.choice(np.flatnonzero(possible), (~possible).sum())
        values[:, ~possible] = values[:, donors]
    else:
        state = starts.find_possible(sampler.random)
        if state is None:
            raise NoPossibleStateError
        values[:] = state[:, None]
    for lane, state in enumerate(starts.likely[: LANES // 2], 1):
        values[:, -lane] = state


def _persistence(*trials: Stage) -> float:
    first, second = (trial.states - trial.states.mean(axis=1, keepdims=True) for trial in trials)
    return float(2 * (first * second).sum() / ((first**2 + second**2).sum() + 1e-8))


def _log_ratio_along(ladder: Singles, stages: list[Stage]) -> float:
    """log Z at the cold end less that at the warm end. Each pair of rungs meets halfway."""
    scores = np.concatenate([stage.scores for stage in stages])
    colder = ladder[:, :-1]
    warmer = ladder[:, 1:]
    up = logsumexp(log_ratios(scores[..., 1:], warmer, colder) / 2, axis=0)
    down = logsumexp(log_ratios(scores[..., :-1], colder, warmer) / 2, axis=0)
    return float((up - down).sum())


def _last_states(sampler: Sampler) -> Ints:
    """A warm chain may hold a zero, so one more sweep at beta = 1 shows which are possible."""
    is_possible = sampler.sweep(COLD[None])[0, 1] == 0
    return sampler.states().T[is_possible].astype(np.int64)


def _pooled(earlier: Run, later: Run) -> Run:
    """The later run with the earlier one's counts, unless only one of them needed tempering."""
    if (earlier.diagnostics.reach > 0) != (later.diagnostics.reach > 0):
        return later
    sweeps = earlier.diagnostics.sweeps + later.diagnostics.sweeps
    share = later.diagnostics.sweeps / sweeps
    halves = [blend(*pair, share) for pair in zip(earlier.halves, later.halves, strict=True)]
    return later._replace(halves=halves, diagnostics=later.diagnostics._replace(sweeps=sweeps))

"""One independent run of the sampler: anneal, see whether the chains mix, and temper if not."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pgmgnn.model.arrays import Flags, Floats, Ints
from pgmgnn.model.factors import Beliefs
from pgmgnn.runtime.simd import LANES
from pgmgnn.sampling.ladder import Path, log_ratios, temperatures, trial_ladder
from pgmgnn.sampling.sampler import COLD, Sampler, Stage
from pgmgnn.sampling.target import Singles

# Shares of the budget. What is left goes on the sweeps that count.
_ANNEALING = 0.15
_TRIAL = 0.03
_TUNING = (0.02, 0.03, 0.06)
_IF_MIXING = 0.3  # of fixed work: then every chain counts, and few sweeps give a small error

_FEWEST_TO_TEMPER = 60  # sweeps
_STUCK = 0.25  # a correlation between two trials, of each chain's distance from the mean
_BEST_OF_LANES = 1.8  # standard deviations, by which the highest of 16 normal numbers leads
_FEWEST_DRAWS = 8  # A few states are always kept, to show where the run has been.


class Starts(NamedTuple):
    """States that annealing may miss."""

    likely: Sequence[Ints]  # possible states, each of which one chain takes
    find_possible: Callable[[np.random.Generator], Ints | None]  # for when no chain finds one


class Run(NamedTuple):
    beliefs: Beliefs
    spread: Floats  # (states,) the variance between its chains, where several count
    sweeps: int  # that count
    is_tempered: bool
    log_z: float
    log_z_shortfall: float  # how far too low annealing may have left it
    draws: Ints  # (draws, variables)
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

    trials = [sampler.hold(_TRIAL, COLD, LANES) for _ in range(2)]
    draws = max(draws, _FEWEST_DRAWS)
    is_stuck = _persistence(*trials) > _STUCK or possible.mean() < 0.5
    # Only one chain of a ladder counts, and swaps cost more than a sweep of single sites.
    can_temper = sampler.cycle.blocks is not None and sampler.sweeps >= _FEWEST_TO_TEMPER
    is_tempered = is_stuck and can_temper
    ladder = COLD
    if is_tempered:
        values = sampler.chains.values
        values[:] = values[:, np.argsort(-trials[-1].scores[-1, 0])]
        for share in _TUNING:
            path = path.corrected(path.ladder(), sampler.hold(share, path.ladder()).rejection)
        ladder = path.ladder()
        stage = sampler.hold(sampler.share_left, ladder, 1, draws)
    else:
        is_ample = not (is_stuck or sampler.budget.is_timed)
        stage = sampler.hold(_IF_MIXING if is_ample else sampler.share_left, COLD, LANES, draws)

    # Annealing gives log Z at the ladder's warm end, and the ladder gives the rest.
    log_z = float(np.interp(ladder[-1], betas, annealed_log_z))
    log_z += _log_ratio_along(temperatures(sampler.target, ladder), stage.scores)
    # Log-normal weights with a deviation of d hide (d - 1.8)^2 / 2 nats from 16 chains.
    counted = log_weights[:, possible] if possible.any() else log_weights
    lead = np.interp(ladder[-1], betas, counted.max(axis=1) - np.median(counted, axis=1))
    shortfall = max(lead / _BEST_OF_LANES - _BEST_OF_LANES, 0) ** 2 / 2
    kept = stage.draws.reshape(-1, len(sampler.is_sampled))
    rounding = float(-sampler.chains.held[:, 0].min() * np.finfo(np.float32).eps)
    run = Run(
        stage.beliefs,
        stage.states.var(axis=1),
        len(stage.scores),
        is_tempered,
        log_z,
        shortfall,
        kept,
        rounding,
        _last_states(sampler),
    )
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


def _log_ratio_along(ladder: Singles, scores: Floats) -> float:
    """log Z at the cold end less that at the warm end. Each pair of rungs meets halfway."""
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
    if earlier.is_tempered != later.is_tempered:
        return later
    sweeps = earlier.sweeps + later.sweeps
    beliefs = blend(earlier.beliefs, later.beliefs, later.sweeps / sweeps)
    return later._replace(beliefs=beliefs, sweeps=sweeps)

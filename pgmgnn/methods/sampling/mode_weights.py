"""Weighing modes by their own estimates of Z, which needs no chain to cross between them.

Chains are annealed from the product q_k of each mode's beliefs to the model. A chain that ends at x
counts with its importance weight times q_k(x) / sum_j q_j(x), so modes that overlap are not counted
twice. Where there is no time for chains, Bethe's estimates stand in for those weights.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax, logsumexp, softmax

from pgmgnn.methods.sampling.ladder import log_ratios, temperatures
from pgmgnn.methods.sampling.modes import Mode, Propagation, bethe_mixture
from pgmgnn.methods.sampling.plan import Plan
from pgmgnn.methods.sampling.sampler import COLD, Allowance, Sampler, new_sampler
from pgmgnn.model.arrays import Flags, Floats, Ints, owners
from pgmgnn.model.factors import Beliefs
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.simd import LANES

MOST_MODES = 2 * LANES

_ANNEALING = 0.6  # of each sampler's sweeps; the others count marginals
_SECONDS_PER_STEP = 1.5e-4  # in Python
_CLOCK_READINGS = 16  # while annealing, whose steps take far longer than a small model's sweeps
_FEWEST_SWEEPS = 4
_STRAY_VALUES = 0.002  # A draw from q_k has about this many values that its mode rules out.
_DEVIATIONS = 2.0  # standard errors in a bar
_LEAST_LOG_Z_ERROR = 0.002
# Bethe's estimate is exact for a frozen mode, and its error grows as the root of the entropy.
_BETHE_ERROR = 0.1


class Weighed(NamedTuple):
    """The part of a distribution that lies in some modes."""

    modes: list[Mode]
    weights: Floats  # (modes,)
    by_mode: Floats  # (modes, states) marginals
    beliefs: Beliefs
    error: Floats  # (states,)
    log_z: float
    log_z_error: float
    draws: Ints = np.zeros((0, 0), np.int64)  # (draws, variables)
    draw_weights: Floats = np.zeros(0)


def weigh_by_bethe(bp: Propagation, modes: list[Mode]) -> Weighed:
    log_z = np.array([mode.log_z for mode in modes])
    by_mode = np.array([mode.beliefs for mode in modes])
    entropies = -(by_mode * np.log(by_mode.clip(min=1e-300))).sum(axis=1)
    log_z_errors = _LEAST_LOG_Z_ERROR + _BETHE_ERROR * np.sqrt(entropies.clip(min=0))
    weights = softmax(log_z)
    return Weighed(
        modes,
        weights,
        by_mode,
        bethe_mixture(bp, modes, weights),
        _error_from_weights(log_z, log_z_errors, by_mode),
        float(logsumexp(log_z)),
        _DEVIATIONS * float(weights @ log_z_errors),
    )


def weigh_by_annealing(
    plan: Plan,
    modes: list[Mode],
    seconds: float,
    draws: int,
    budget: Budget,
    grace: Budget,
) -> Weighed | None:
    """Anneal at least two chains from each mode, for about this long in all.

    Returns None if no chain ends in a possible state. Raises `TimeoutError` after the grace.
    """
    count = max(2, -(-2 * len(modes) // LANES))
    mode_of = np.arange(count * LANES) % len(modes)
    references = _references(plan, modes)
    sweeps = max(int(seconds / count / (plan.cycle.seconds + _SECONDS_PER_STEP)), _FEWEST_SWEEPS)
    samplers = []
    annealed = []
    for index, random in enumerate(np.random.default_rng([budget.seed, 5]).spawn(count)):
        # The time that is left is for the samplers to come, and for the counting by all of them.
        share = budget.share(1 / (count - index * _ANNEALING))
        sampler = new_sampler(plan, Allowance(sweeps, share, grace), random)
        own = mode_of[index * LANES : (index + 1) * LANES]
        annealed.append(_anneal(sampler, references, own))
        samplers.append(sampler)
    log_weights, log_shares = np.concatenate(annealed, axis=1)

    is_alive = np.isfinite(log_weights + log_shares)
    if not is_alive.any():
        return None
    kept = np.unique(mode_of[is_alive])
    modes = [modes[index] for index in kept]
    members = mode_of == kept[:, None]
    lane_log_z = np.where(members, log_weights + log_shares, -np.inf)
    log_z = logsumexp(lane_log_z, axis=1) - np.log(members.sum(axis=1))
    log_z_errors = _log_z_errors(log_weights, log_shares, members)
    weights = softmax(log_z)
    within_mode = softmax(lane_log_z, axis=1)
    lane_weights = weights @ within_mode

    stages = []
    entries = np.zeros(len(plan.target.log_table) * plan.with_factors)
    for index, (sampler, own) in enumerate(
        zip(samplers, lane_weights.reshape(-1, LANES), strict=True)
    ):
        sampler.budget = budget.share(1 / (count - index))
        stage = sampler.hold(sampler.share_left, COLD, LANES, draws, own + 1e-200)
        entries += own.sum() * stage.entries
        stages.append(stage._replace(entries=entries))
    by_lane = np.concatenate([stage.states for stage in stages], axis=1).T
    by_mode = within_mode @ by_lane
    noise = _error_from_lanes(by_lane, members & is_alive, lane_weights, modes)
    moments = min(len(stage.draws) for stage in stages)
    states = np.concatenate([stage.draws[:moments] for stage in stages], axis=1)
    return Weighed(
        modes,
        weights,
        by_mode,
        Beliefs(weights @ by_mode, entries),
        np.hypot(_error_from_weights(log_z, log_z_errors, by_mode), noise),
        float(logsumexp(log_z)),
        _DEVIATIONS * float(np.linalg.norm(weights * log_z_errors) + weights @ log_z_errors**2 / 4),
        states.reshape(-1, states.shape[2]),
        np.tile(lane_weights, moments) / max(moments, 1),
    )


def _references(plan: Plan, modes: list[Mode]) -> Floats:
    """(modes, states) the logs of q_k."""
    state_start = plan.target.state_start
    smoothed = np.array([mode.beliefs for mode in modes]) + _STRAY_VALUES / state_start[-1]
    totals = np.add.reduceat(smoothed, state_start[:-1], axis=1)
    return np.log(smoothed / totals[:, owners(state_start)])


def _anneal(sampler: Sampler, references: Floats, mode_of: Ints) -> Floats:
    """(2, LANES): each chain's log weight, and the log of its mode's share of its last state."""
    target = sampler.target
    first_states = target.state_start[:-1][sampler.is_sampled, None]

    def states() -> Ints:
        return first_states + sampler.chains.values[sampler.is_sampled]

    sampler.chains.reference[:] = references[mode_of].T
    log_weights = np.full(LANES, target.constant - target.log_states.sum())
    scores = sampler.sweep(np.zeros((sampler.cycle.sweeps, LANES)))[-1]
    beta = 0.0
    for betas in sampler.spend(_ANNEALING, _CLOCK_READINGS if sampler.budget.is_timed else 1):
        for following in betas:
            levels = temperatures(target, np.outer([beta, following], COLD))
            log_weights += log_ratios(scores, levels[0], levels[1])
            log_weights -= (following - beta) * references[mode_of, states()].sum(axis=0)
            if following == 1:
                log_weights[scores[1] > 0] = -np.inf
            scores = sampler.sweep(following * COLD[None])[0]
            beta = following
    log_shares = log_softmax([own[states()].sum(axis=0) for own in references], axis=0)
    return np.array([log_weights, log_shares[mode_of, np.arange(LANES)]])


def _log_z_errors(log_weights: Floats, log_shares: Floats, members: Flags) -> Floats:
    """The standard error of each mode's log Z, were its weights log-normal.

    A mode has few chains, so its own variance is averaged with the modes' median.
    """
    is_possible = np.isfinite(log_weights)
    chains = members.sum(axis=1)
    own = [log_weights[lanes] for lanes in members & is_possible]
    variances = np.array([logs.var(ddof=1) if len(logs) > 1 else 1.0 for logs in own])
    variances = (variances + np.median(variances)) / 2
    stayed = (members @ (np.exp(log_shares) * is_possible) / chains).clip(min=1e-3)
    log_second_moment = variances - np.log(stayed)
    spread = np.logaddexp(np.log1p(-1 / chains), log_second_moment - np.log(chains))
    return np.sqrt(spread.clip(min=0)) + _LEAST_LOG_Z_ERROR


def _error_from_weights(log_z: Floats, log_z_errors: Floats, by_mode: Floats) -> Floats:
    """How far each probability moves when each mode's log Z moves by its bar."""
    squares = np.zeros(by_mode.shape[1])
    for index in range(len(log_z)) if len(log_z) > 1 else ():
        others = np.delete(np.arange(len(log_z)), index)
        log_odds = log_z[index] - logsumexp(log_z[others])
        shifted = expit(log_odds + _DEVIATIONS * log_z_errors[index] * np.array([-1, 1]))
        gap = by_mode[index] - softmax(log_z[others]) @ by_mode[others]
        squares += (np.abs(shifted - expit(log_odds)).max() * gap) ** 2
    return np.sqrt(squares)


def _error_from_lanes(
    by_lane: Floats, members: Flags, lane_weights: Floats, modes: list[Mode]
) -> Floats:
    """The bar for the spread between the chains of each mode."""
    variance = np.zeros(by_lane.shape[1])
    unseen = 0.0
    for lanes, mode in zip(members, modes, strict=True):
        own = by_lane[lanes]
        weights = lane_weights[lanes]
        # A few chains may agree by chance, so BP's beliefs count as one more.
        spread = np.vstack([own, mode.beliefs]).var(axis=0, ddof=1)
        variance += spread * (weights @ weights)
        middle = (own.sum(axis=0) + mode.beliefs) / (len(own) + 1)
        # Chains that are frozen apart are one sample each, even of the states that none has met.
        frozen = min(spread.sum() / (middle @ (1 - middle) + 1), 1)
        unseen += frozen**2 * (weights @ weights) / max(weights.sum(), 1e-300)
    return np.maximum(_DEVIATIONS * np.sqrt(variance), unseen)

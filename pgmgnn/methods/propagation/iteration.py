"""Sweeping on the CPU until the messages settle."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from pgmgnn.methods.propagation.binary import (
    Odds,
    add_up_odds,
    has_odds,
    sweep_odds,
    write_messages,
)
from pgmgnn.methods.propagation.sweeps import Turns, shards, sweep_run, sweeper
from pgmgnn.methods.propagation.wiring import (
    Convergence,
    Schedule,
    Wiring,
    converge,
    softmax,
    total_messages,
)
from pgmgnn.model.arrays import Floats, Ints, owners
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.runtime.compiled import kernel
from pgmgnn.runtime.threads import ThreadMap, even_shares, thread_count, thread_map

_SLACK = 0.5  # of the tolerance
_ZERO = np.int64(0)  # for a literal, numba would compile `sweep_run` a second time

Result = TypeVar("Result")

Iterate = Callable[[Wiring, Floats, Schedule, Budget], Convergence]


def iterate(
    wiring: Wiring,
    messages: Floats,
    schedule: Schedule,
    budget: Budget = FIXED_WORK,
    threads: int = 1,
) -> Convergence:
    """Update `messages` in place. Factors that take turns keep to one thread."""
    if not schedule.tolerance:  # on a small model, each pause costs as much as several sweeps
        schedule = schedule._replace(check_every=max(schedule.max_sweeps, 1))
    factors = wiring.factors
    if schedule.in_turn:
        totals = np.empty_like(factors.unary)
        turns = Turns(1, _SLACK * schedule.tolerance, np.full(len(messages), np.inf))
        in_turn = partial(_advance_in_turn, wiring, messages, totals, schedule, turns)
        return converge(in_turn, schedule, budget, factors.num_entries)

    edge_rho = wiring.rho.repeat(factors.arities) if (wiring.rho != 1).any() else wiring.rho[:0]
    with thread_map(threads) as each:
        of_variables = even_shares(factors.num_variables, threads)
        edges = each(partial(_edges_between, factors.edge_variable), of_variables)
        team = _Team(each, shards(wiring, threads), of_variables, edges)
        iterate_at_once = _iterate_odds if has_odds(wiring) else _iterate_slots
        return iterate_at_once(wiring, messages, edge_rho, team, schedule, budget)


class _Team(NamedTuple):
    """Threads, each with a range of factors to update and a range of variables to add up."""

    each: ThreadMap
    of_factors: list[tuple[int, int]]
    of_variables: list[tuple[int, int]]
    edges: list[Ints]  # those of each range of variables

    def run(
        self, function: Callable[..., Result], shares: Sequence[tuple[object, ...]]
    ) -> list[Result]:
        return self.each(lambda arguments: function(*arguments), shares)


def _iterate_slots(
    wiring: Wiring,
    messages: Floats,
    edge_rho: Floats,
    team: _Team,
    schedule: Schedule,
    budget: Budget,
) -> Convergence:
    factors = wiring.factors
    totals = np.empty_like(factors.unary)
    sweep = partial(sweeper(wiring), wiring, messages, totals, schedule.damping)
    add_up = partial(_add_up, wiring, messages, totals, edge_rho)
    of_states = [
        (edges, *factors.state_start[list(share)].tolist())
        for edges, share in zip(team.edges, team.of_variables, strict=True)
    ]

    def advance(first: int, last: int, measured: bool) -> float:
        for step in range(first + 1, last + 1):
            before = messages.copy() if measured and step == last else messages
            team.run(add_up, of_states)
            team.run(sweep, team.of_factors)
        return _residual(wiring, before, messages, totals) if measured else np.inf

    return converge(advance, schedule, budget, factors.num_entries)


def _iterate_odds(
    wiring: Wiring,
    messages: Floats,
    edge_rho: Floats,
    team: _Team,
    schedule: Schedule,
    budget: Budget,
) -> Convergence:
    odds = Odds.of(wiring, messages, edge_rho)
    of_variables = [
        (edges, *share) for edges, share in zip(team.edges, team.of_variables, strict=True)
    ]

    def advance(first: int, last: int, measured: bool) -> float:
        residuals = []
        for step in range(first + 1, last + 1):
            team.run(partial(add_up_odds, odds), of_variables)
            sweep = partial(sweep_odds, odds, schedule.damping, measured and step == last)
            residuals = team.run(sweep, team.of_factors)
        return max(residuals, default=0.0) if measured else np.inf

    convergence = converge(advance, schedule, budget, wiring.factors.num_entries)
    team.run(partial(write_messages, odds, messages), team.of_factors)
    return convergence


def iterate_in_threads(
    wiring: Wiring, messages: Floats, schedule: Schedule, budget: Budget = FIXED_WORK
) -> Convergence:
    return iterate(wiring, messages, schedule, budget, thread_count(wiring.factors.num_entries))


def _edges_between(edge_variable: Ints, variables: tuple[int, int]) -> Ints:
    return np.flatnonzero((variables[0] <= edge_variable) & (edge_variable < variables[1]))


@kernel
def _add_up(
    wiring: Wiring,
    messages: Floats,
    totals: Floats,
    edge_rho: Floats,
    edges: Ints,
    first: int,
    last: int,
) -> None:
    """`total_messages` for a range of states, given the edges of their variables."""
    slot_start = wiring.slot_start
    unary = wiring.factors.unary
    for own in range(np.uint64(first), np.uint64(last)):
        totals[own] = unary[own]
    for signed in edges:
        edge = np.uint64(signed)
        slot = np.uint64(slot_start[edge])
        rho = edge_rho[edge] if len(edge_rho) else 1.0
        state = np.uint64(wiring.slot_state[slot])
        size = slot_start[edge + np.uint64(1)] - slot_start[edge]
        if size == 2:
            totals[state] += rho * messages[slot]
            totals[state + np.uint64(1)] += rho * messages[slot + np.uint64(1)]
        else:
            for value in range(np.uint64(size)):
                totals[state + value] += rho * messages[slot + value]


@kernel
def _advance_in_turn(
    wiring: Wiring,
    messages: Floats,
    kept_totals: Floats,
    schedule: Schedule,
    turns: Turns,
    first: int,
    last: int,
    measured: bool,
) -> float:
    before = messages
    totals = kept_totals
    damping = schedule.damping
    for step in range(first + 1, last + 1):
        is_measured = measured and step == last
        if is_measured:
            before = messages.copy()
        if step == 1 or is_measured:
            totals = total_messages(wiring, messages)
        own = Turns(1 if step % 2 else -1, turns.slack, turns.seen)
        sweep_run(wiring, messages, totals, damping, own, int(_ZERO), len(wiring.rho))
    for state, total in enumerate(totals):  # turns keep them up to date, for the next slice
        kept_totals[state] = total
    return _residual(wiring, before, messages, totals) if measured else np.inf


@kernel
def changes(wiring: Wiring, before: Floats, after: Floats, totals: Floats) -> Floats:
    """How far each log message moved. A fall counts by the belief in its state.

    Around hard constraints the message of an unlikely state can fall for ever, to no effect.
    """
    beliefs = softmax(wiring.factors.state_start, totals)
    moved = np.empty(len(after))
    for slot, state in enumerate(wiring.slot_state):
        change = after[slot] - before[slot]
        moved[slot] = max(change, -change * beliefs[state])
    return moved


@kernel
def _residual(wiring: Wiring, before: Floats, after: Floats, totals: Floats) -> float:
    residual = 0.0
    for change in changes(wiring, before, after, totals):
        residual = max(residual, change)
    return residual


def iterate_parts(
    iterate: Iterate, wiring: Wiring, messages: Floats, schedule: Schedule, budget: Budget
) -> Floats:
    """Update `messages` in place, and give each variable the residual of its part."""
    factors = wiring.factors
    part = wiring.factors.parts()
    if not part.any():
        return np.full(len(part), iterate(wiring, messages, schedule, budget).residual)
    slot_part = part[owners(factors.state_start)][wiring.slot_state]
    current = messages.copy()
    residuals = np.full(part.max() + 1, np.inf)

    def advance(first: int, last: int, measured: bool) -> float:
        if unmeasured := last - first - measured:
            iterate(wiring, current, Schedule(unmeasured, schedule.damping), FIXED_WORK)
        if not measured:
            return np.inf
        before = current.copy()
        totals = total_messages(wiring, current)
        iterate(wiring, current, Schedule(1, schedule.damping), FIXED_WORK)
        latest = np.zeros(len(residuals))
        is_moving = residuals >= schedule.tolerance
        np.maximum.at(latest, slot_part, changes(wiring, before, current, totals))
        np.copyto(messages, current, where=is_moving[slot_part])
        np.copyto(residuals, latest, where=is_moving)
        return residuals.max()

    converge(advance, schedule, budget, factors.num_entries)
    return residuals[part]

"""Sum-product on a model of 2 x 2 factors, in which each message is one number: its log odds.

A sweep then moves half as much memory, and all its arithmetic vectorises.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmgnn.methods.propagation.contraction import MESSAGE_FLOOR, UNDERFLOW
from pgmgnn.methods.propagation.wiring import Wiring
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.runtime.compiled import borrowing, inlined, kernel
from pgmgnn.runtime.elementary import exp_of_negative, log_of_positive

_RUN = 240  # factors that are updated together, so that their numbers stay in cache


class Odds(NamedTuple):
    """A model and its messages. Factor f has the edges 2f and 2f + 1."""

    messages: Floats  # (edges,)
    totals: Floats  # (variables,)
    unary: Floats  # (variables,)
    edge_variable: NDArray[np.uint32]
    edge_rho: Floats  # (edges,) or empty for ones
    scaled: Floats  # as in `Wiring`
    weights: Floats

    @staticmethod
    def of(wiring: Wiring, messages: Floats, edge_rho: Floats) -> "Odds":
        factors = wiring.factors
        return Odds(
            messages[1::2] - messages[::2],
            np.empty(factors.num_variables),
            factors.unary[1::2] - factors.unary[::2],
            factors.edge_variable.astype(np.uint32),
            edge_rho,
            wiring.scaled,
            wiring.weights,
        )


def has_odds(wiring: Wiring) -> bool:
    """Whether this is sum-product on a pruned model whose factors are all 2 x 2 tables."""
    factors = wiring.factors
    return (
        not wiring.maximise
        and len(factors.unary) == 2 * factors.num_variables
        and len(factors.edge_variable) == 2 * factors.num_factors
        and len(wiring.weights) == 4 * factors.num_factors
    )


@inlined
def binary_sums(
    table: Floats, first: int, keep: int, drop: int, cavity: float, odds: float
) -> tuple[float, float]:
    """The message of a 2 x 2 table whose axes have the strides `keep` and `drop`.

    `cavity` is the other variable's log odds, and `odds` is exp(-|cavity|).
    """
    at = np.uint64
    low = odds if cavity > 0 else 1.0
    high = 1.0 if cavity > 0 else odds
    off = table[at(first)] * low + table[at(first + drop)] * high
    on = table[at(first + keep)] * low + table[at(first + keep + drop)] * high
    return off, on


@kernel
def add_up_odds(odds: Odds, edges: Ints, first: int, last: int) -> None:
    """Find the totals of a range of variables, given all their edges."""
    for variable in range(np.uint64(first), np.uint64(last)):
        odds.totals[variable] = odds.unary[variable]
    for signed in edges:
        edge = np.uint64(signed)
        rho = odds.edge_rho[edge] if len(odds.edge_rho) else 1.0
        odds.totals[odds.edge_variable[edge]] += rho * odds.messages[edge]


@kernel
def sweep_odds(odds: Odds, damping: float, measured: bool, first: int, last: int) -> float:
    """Update a range of factors at once. If `measured`, it returns their residual."""
    work = np.empty((3, 2 * _RUN))
    totals = work[0]
    cavity = work[1]
    new = work[2]
    residual = 0.0
    for start in range(first, last, _RUN):
        stop = min(start + _RUN, last)
        old = odds.messages[2 * start : 2 * stop]
        variables = odds.edge_variable[2 * start : 2 * stop]
        for edge in range(len(old)):
            totals[edge] = odds.totals[variables[edge]]
        for edge in range(len(old)):
            cavity[edge] = totals[edge] - old[edge]
            new[edge] = exp_of_negative(-abs(cavity[edge]))
        if _multiply(odds.weights[4 * start : 4 * stop], cavity, new):
            for edge in range(len(old)):
                new[edge] = damping * old[edge] + (1 - damping) * log_of_positive(new[edge])
        else:
            _update_in_logs(odds.scaled[4 * start : 4 * stop], cavity, old, damping, new)
        if measured:
            residual = max(residual, _largest_change(old, new, totals))
        for edge in range(len(old)):
            old[edge] = new[edge]
    return residual


@borrowing
def _multiply(weights: Floats, cavity: Floats, new: Floats) -> bool:
    """Turn each exp(-|cavity|) in `new` into a message's odds. It returns False on underflow."""
    underflows = False
    for factor in range(len(weights) // 4):
        a = 2 * factor
        b = a + 1
        off_a, on_a = binary_sums(weights, 4 * factor, 2, 1, cavity[b], new[b])
        off_b, on_b = binary_sums(weights, 4 * factor, 1, 2, cavity[a], new[a])
        new[a] = on_a / off_a
        new[b] = on_b / off_b
        underflows |= min(off_a, on_a, off_b, on_b) < UNDERFLOW
    return not underflows


@borrowing
def _update_in_logs(
    scaled: Floats, cavity: Floats, old: Floats, damping: float, new: Floats
) -> None:
    for edge in range(len(old)):
        first = edge // 2 * 4
        keep = 2 - edge % 2
        drop = 3 - keep
        low = min(-cavity[edge ^ 1], 0.0)
        high = min(cavity[edge ^ 1], 0.0)
        off = np.logaddexp(scaled[first] + low, scaled[first + drop] + high)
        on = np.logaddexp(scaled[first + keep] + low, scaled[first + 3] + high)
        damped = damping * old[edge] + (1 - damping) * (on - off)
        new[edge] = min(max(damped, MESSAGE_FLOOR), -MESSAGE_FLOOR)


@borrowing
def _largest_change(old: Floats, new: Floats, totals: Floats) -> float:
    """The measure of `iteration.changes`. It writes over the edges' `totals`."""
    for edge in range(len(old)):
        lesser = exp_of_negative(-abs(totals[edge]))
        belief_off = (lesser if totals[edge] > 0 else 1.0) / (1 + lesser)
        belief_on = (1.0 if totals[edge] > 0 else lesser) / (1 + lesser)
        off = min(-new[edge], 0.0) - min(-old[edge], 0.0)
        on = min(new[edge], 0.0) - min(old[edge], 0.0)
        totals[edge] = max(off, -off * belief_off, on, -on * belief_on)
    largest = 0.0
    for edge in range(len(old)):
        largest = max(largest, totals[edge])
    return largest


@kernel
def write_messages(odds: Odds, messages: Floats, first: int, last: int) -> None:
    """Write the messages of a range of factors in the form that `Wiring` describes."""
    own = odds.messages[2 * first : 2 * last]
    slots = messages[4 * first : 4 * last]
    for edge in range(len(own)):
        slots[2 * edge] = min(-own[edge], 0.0)
        slots[2 * edge + 1] = min(own[edge], 0.0)

"""A model laid out for the compiled sweeps, and the beliefs that its messages stand for.

A *slot* is an (edge, state) pair. Log messages lie in one flat vector of slots; each peaks at 0.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmgnn.model.arrays import Floats, Ints, starts
from pgmgnn.model.cells import entries_of, scale_of, slab_add, slab_of
from pgmgnn.model.factors import Factors
from pgmgnn.model.metrics import truncated_distances
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.compiled import inlined, kernel
from pgmgnn.runtime.elementary import exp_of_negative
from pgmgnn.runtime.memory import require_memory
from pgmgnn.runtime.threads import SLICE_WORK, stop_if_cancelled


class Wiring(NamedTuple):
    """What sweeps need besides the messages, built once for a model."""

    factors: Factors
    maximise: bool
    rho: Floats  # (factors,)
    edge_stride: Ints  # (edges,)
    slot_start: Ints  # (edges + 1,)
    slot_state: NDArray[np.uint32]  # (slots,) unsigned, which spares numba a test at each use
    peaks: Floats  # (factors,) of the log tables
    # (entries,) table less its peak, over rho; and its exp. For shared tables, see `fill_table`.
    scaled: Floats
    weights: Floats
    scratch_size: int
    # (tables,) where a shared table is a constant less slope * min(|a - b|, cap); else cap is 0
    slope: Floats
    cap: Floats


def wire(factors: Factors, maximise: bool = False, rho: Floats | None = None) -> Wiring:
    require_memory(factors.footprint(per_entry=64, per_edge=64), "message passing")
    rho = np.ones(factors.num_factors) if rho is None else rho
    peaks = factors.table_maxima()
    sizes = factors.table_sizes
    scaled = np.zeros(0)
    if not factors.is_shared:
        scaled = factors.log_table - peaks.repeat(sizes)
        if (rho != 1).any():
            scaled /= rho.repeat(sizes)
    return Wiring(
        factors,
        maximise,
        rho,
        factors.edge_strides(),
        starts(factors.cardinalities[factors.edge_variable]),
        factors.slot_states().astype(np.uint32),
        peaks,
        scaled,
        np.exp(scaled),
        int(sizes.max(initial=0)),
        *truncated_distances(factors),
    )


@kernel
def fill_table(wiring: Wiring, factor: int, scaled: Floats, weights: Floats) -> None:
    """One factor's `scaled` and `weights`, which are too many to keep where tables are shared."""
    entries = entries_of(wiring.factors, factor)
    scale = scale_of(wiring.factors, factor)
    table = wiring.factors.log_table[entries.start : entries.stop]
    peak = wiring.peaks[factor]
    power = 1 / wiring.rho[factor]
    for entry in range(len(table)):
        scaled[entry] = (scale * table[entry] - peak) * power
    for entry in range(len(table)):
        weights[entry] = exp_of_negative(scaled[entry])


@inlined
def have_one_table(wiring: Wiring, a: int, b: int) -> bool:
    """Whether `fill_table` gives two factors of a shared model the same."""
    table_of = wiring.factors.table_of
    scale = wiring.factors.scale
    return table_of[a] == table_of[b] and scale[a] == scale[b] and wiring.rho[a] == wiring.rho[b]


@kernel
def total_messages(wiring: Wiring, messages: Floats) -> Floats:
    """Each state's unnormalised log belief."""
    factors = wiring.factors
    totals = factors.unary.copy()
    for factor, rho in enumerate(wiring.rho):
        first = factors.edge_start[factor]
        last = factors.edge_start[factor + 1]
        for slot in range(np.uint64(wiring.slot_start[first]), np.uint64(wiring.slot_start[last])):
            totals[wiring.slot_state[slot]] += rho * messages[slot]
    return totals


@kernel
def factor_logits(wiring: Wiring, messages: Floats, totals: Floats) -> Floats:
    """Each entry's unnormalised log belief: its table, plus the cavities of its states.

    Each factor must have its own table.
    """
    factors = wiring.factors
    logits = wiring.scaled.copy()
    for factor in range(len(wiring.rho)):
        for edge in range(factors.edge_start[factor], factors.edge_start[factor + 1]):
            slot = wiring.slot_start[edge]
            state = factors.state_start[factors.edge_variable[edge]]
            size = wiring.slot_start[edge + 1] - slot
            for value in range(size):
                slab = slab_of(entries_of(factors, factor), wiring.edge_stride[edge], size, value)
                slab_add(logits, slab, totals[state + value] - messages[slot + value])
    return logits


@kernel
def softmax(start: Ints, logits: Floats) -> Floats:
    """Normalise each run of a flat vector."""
    probabilities = np.empty_like(logits)
    for run in range(len(start) - 1):
        peak = -np.inf
        for index in range(start[run], start[run + 1]):
            peak = max(peak, logits[index])
        for index in range(start[run], start[run + 1]):
            probabilities[index] = logits[index] - peak
    for index in range(len(logits)):
        probabilities[index] = exp_of_negative(probabilities[index])
    for run in range(len(start) - 1):
        total = 0.0
        for index in range(start[run], start[run + 1]):
            total += probabilities[index]
        for index in range(start[run], start[run + 1]):
            probabilities[index] /= total
    return probabilities


class Schedule(NamedTuple):
    """A named tuple, so that kernels can read it."""

    max_sweeps: int
    damping: float = 0.5  # the share of its old value that a log message keeps
    tolerance: float = 0.0  # stop once no log message changes by this much
    check_every: int = 8  # measuring that change costs as much as a sweep
    # Factors take turns, back and forth, which crosses a long chain faster than all at once.
    in_turn: bool = False


class Convergence(NamedTuple):
    residual: float
    sweeps: int


# Runs the sweeps after the first number and up to the second. It returns the residual of the last
# one, which it need not measure unless the flag is set: infinity will do.
Advance = Callable[[int, int, bool], float]


def converge(advance: Advance, schedule: Schedule, budget: Budget, entries: int) -> Convergence:
    """Sweep a model of this many entries until it settles, or the sweeps or the time run out."""
    done = 0
    period = schedule.check_every
    most = max(1, SLICE_WORK // max(entries, 1))
    while True:
        stop_if_cancelled()
        first = done
        done = min(done + most, done + period - done % period, schedule.max_sweeps)
        is_last = done == schedule.max_sweeps or not budget.has_time()
        residual = advance(first, done, is_last or (schedule.tolerance > 0 and done % period == 0))
        if is_last or residual < schedule.tolerance:
            return Convergence(residual, done)

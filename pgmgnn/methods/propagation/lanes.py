"""Sum-product with another model in each lane of a vector. All have one structure.

The lanes are rows of evidence, or one row from several starts. The numbers are float32, so a lane
says how close it came to underflow, and a row that came too close is solved in double precision.
"""

from typing import NamedTuple

import numpy as np

from pgmgnn.methods.propagation.lane_contraction import LaneRows, contract_lanes
from pgmgnn.model.arrays import Floats, Ints, starts
from pgmgnn.model.factors import Factors
from pgmgnn.model.rows import GAP
from pgmgnn.model.simplify.conditioning import Row, Sources, fill_row
from pgmgnn.runtime.compiled import borrowing, kernel
from pgmgnn.runtime.simd import (
    LANES,
    Lanes,
    exp_of_negative,
    filled,
    lane_array,
    load,
    log_of_positive,
    maximum,
    store,
    where,
)

LEAST_WEIGHT = 1e-18  # `exp_of_negative` gives 0 for less.
# A message below this may have lost terms that were not negligible beside it.
_UNDERFLOW = 1e-11
_LOWEST = -1e30  # It stands in for a peak of -inf, which would give NaN.
_SWEEPS_BETWEEN_CHECKS = 4
# These are the rows of `LaneModel.measures`.
RESIDUAL, SMALLEST, LOG_Z = range(3)


class LaneModel(NamedTuple):
    state_start: Ints
    edge_start: Ints
    entry_start: Ints
    slot_start: Ints
    slot_state: Ints
    log_tables: LaneRows  # (entries, LANES) each less its peak
    tables: LaneRows  # their exponentials
    unary: LaneRows  # (states, LANES) each less its peak
    constants: Floats  # (LANES,) with all those peaks
    messages: LaneRows  # (slots, LANES) logs, each with its peak at 0
    totals: LaneRows  # (states, LANES)
    beliefs: LaneRows  # (states, LANES)
    cavities: LaneRows  # (slots, LANES) as weights
    updates: LaneRows  # (slots, LANES) as weights
    folds: LaneRows  # (entries, LANES) as `contract_lanes` leaves them, from each first entry on
    measures: LaneRows  # (3, LANES)


def lane_model(structure: Factors) -> LaneModel:
    """Room for `LANES` models. Each lane is uniform until a row is loaded into it."""
    entries = len(structure.log_table)
    states = len(structure.unary)
    slot_state = structure.slot_states()
    slots = len(slot_state)
    tables = lane_array(entries)
    tables[:] = 1.0
    return LaneModel(
        structure.state_start,
        structure.edge_start,
        structure.entry_start,
        starts(structure.cardinalities[structure.edge_variable]),
        slot_state,
        lane_array(entries),
        tables,
        lane_array(states),
        np.zeros(LANES),
        *(lane_array(rows) for rows in (slots, states, states, slots, slots, entries, 3)),
    )


@kernel
def load_row(
    model: LaneModel, sources: Sources, cells: Ints, row: Row, lanes: tuple[int, int]
) -> None:
    """Give these lanes one row's model, and messages of 0. `exponentiate` must follow."""
    first_unary = len(model.tables)
    values = row.values
    fill_row(sources, cells, len(values), row)
    for variable in range(len(row.given)):
        for state in range(model.state_start[variable], model.state_start[variable + 1]):
            if row.given[variable] not in (GAP, state - model.state_start[variable]):
                values[first_unary + state] = -np.inf
    constant = values[-1]
    constant += _write_less_peaks(values, 0, model.entry_start, model.log_tables, lanes)
    constant += _write_less_peaks(values, first_unary, model.state_start, model.unary, lanes)
    for lane in range(lanes[0], lanes[1]):
        model.constants[lane] = constant
        model.measures[SMALLEST, lane] = 1.0
        for slot in range(len(model.messages)):
            model.messages[slot, lane] = 0.0


@borrowing
def _write_less_peaks(
    values: Floats, offset: int, start: Ints, out: LaneRows, lanes: tuple[int, int]
) -> float:
    """Write each run of log values less its peak, and give the sum of the peaks."""
    total = 0.0
    for run in range(len(start) - 1):
        peak = -np.inf
        for at in range(start[run], start[run + 1]):
            peak = max(peak, values[np.uint64(offset + at)])
        total += peak
        for at in range(start[run], start[run + 1]):
            below = values[np.uint64(offset + at)] - max(peak, _LOWEST)
            if lanes[1] - lanes[0] == LANES:
                store(out, at, below)
            else:
                out[np.uint64(at), np.uint64(lanes[0])] = below
    return total


@kernel
def exponentiate(model: LaneModel) -> None:
    for entry in range(len(model.tables)):
        store(model.tables, entry, exp_of_negative(load(model.log_tables, entry)))


@kernel
def sweep_lanes(model: LaneModel, damping: float, sweeps: int) -> None:
    """Update all messages at once, as `pgmgnn.methods.propagation.sweeps` does.

    Afterwards the beliefs, the folds and the measures are those of the last sweep's input.
    """
    messages = model.messages
    cavities = model.cavities
    updates = model.updates
    slot_start = model.slot_start
    totals = model.totals
    smallest = load(model.measures, SMALLEST)
    for sweep in range(sweeps):
        is_last = sweep == sweeps - 1
        for state in range(len(totals)):
            store(totals, state, load(model.unary, state))
        for slot in range(len(messages)):
            state = model.slot_state[slot]
            store(totals, state, load(totals, state) + load(messages, slot))
        log_z = _write_beliefs(model) if is_last else filled(0.0)

        residual = filled(0.0)
        for factor in range(len(model.edge_start) - 1):
            edges = model.edge_start[factor], model.edge_start[factor + 1]
            for edge in range(edges[0], edges[1]):
                _write_cavity(model, slot_start[edge], slot_start[edge + 1])
            first = model.entry_start[factor]
            contract_lanes(
                False, model.tables, first, slot_start, edges, cavities, updates, model.folds, first
            )
            if is_last:
                log_z = log_z + _bethe_term(model, factor)
            for edge in range(edges[0], edges[1]):
                peak = filled(-np.inf)
                for slot in range(slot_start[edge], slot_start[edge + 1]):
                    weight = load(updates, slot)
                    smallest = where(weight < smallest, weight, smallest)
                    update = log_of_positive(maximum(weight, LEAST_WEIGHT))
                    update = update + (load(messages, slot) - update) * damping
                    store(updates, slot, update)
                    peak = maximum(peak, update)
                for slot in range(slot_start[edge], slot_start[edge + 1]):
                    message = load(updates, slot) - peak
                    if is_last:
                        # A fall counts by the belief in its state, as in `iteration.changes`.
                        rise = message - load(messages, slot)
                        fall = (0.0 - rise) * load(model.beliefs, model.slot_state[slot])
                        residual = maximum(residual, maximum(rise, fall))
                    store(messages, slot, message)
        store(model.measures, RESIDUAL, residual)
        store(model.measures, LOG_Z, log_z)
    store(model.measures, SMALLEST, smallest)


@borrowing
def _write_cavity(model: LaneModel, first_slot: int, last_slot: int) -> None:
    shift = model.slot_state[first_slot] - first_slot
    peak = filled(_LOWEST)
    for slot in range(first_slot, last_slot):
        peak = maximum(peak, load(model.totals, slot + shift) - load(model.messages, slot))
    for slot in range(first_slot, last_slot):
        cavity = load(model.totals, slot + shift) - load(model.messages, slot)
        store(model.cavities, slot, exp_of_negative(cavity - peak))


@borrowing
def _write_beliefs(model: LaneModel) -> Lanes:
    """Also give the variables' terms of the Bethe log Z, which are their own normalisers."""
    log_z = filled(0.0)
    for variable in range(len(model.state_start) - 1):
        states = range(model.state_start[variable], model.state_start[variable + 1])
        peak = filled(_LOWEST)
        for state in states:
            peak = maximum(peak, load(model.totals, state))
        total = filled(LEAST_WEIGHT)
        for state in states:
            store(model.beliefs, state, exp_of_negative(load(model.totals, state) - peak))
            total = total + load(model.beliefs, state)
        for state in states:
            store(model.beliefs, state, load(model.beliefs, state) / total)
        log_z = log_z + peak + log_of_positive(total)
    return log_z


@borrowing
def _bethe_term(model: LaneModel, factor: int) -> Lanes:
    """The log of a factor's normaliser, less those of its edges."""
    term = log_of_positive(maximum(load(model.folds, model.entry_start[factor]), LEAST_WEIGHT))
    for edge in range(model.edge_start[factor], model.edge_start[factor + 1]):
        total = filled(LEAST_WEIGHT)
        for slot in range(model.slot_start[edge], model.slot_start[edge + 1]):
            total = total + load(model.cavities, slot) * exp_of_negative(load(model.messages, slot))
        term = term - log_of_positive(total)
    return term


@kernel
def propagate_rows(
    model: LaneModel,
    sources: Sources,
    row: Row,
    schedule: tuple[int, float, float],
    cells: Ints,
    beliefs: Floats,
    log_z: Floats,
    residuals: Floats,
) -> None:
    """Run BP on each row until it settles, when the next row takes its lane.

    `schedule` has the most sweeps, the damping and the tolerance. A row whose messages underflow
    gets NaN for log Z.
    """
    most_sweeps, damping, tolerance = schedule
    row_in = np.full(LANES, -1)
    sweeps_left = np.zeros(LANES, np.int64)
    loaded = 0
    while True:
        before = loaded
        for lane in range(LANES):
            if row_in[lane] < 0 and loaded < len(cells):
                load_row(model, sources, cells[loaded], row, (lane, lane + 1))
                row_in[lane] = loaded
                # The beliefs after n updates are those that sweep n + 1 starts from.
                sweeps_left[lane] = most_sweeps + 1
                loaded += 1
        step = 0
        for lane in range(LANES):
            if row_in[lane] >= 0:
                step = min(step if step else _SWEEPS_BETWEEN_CHECKS, sweeps_left[lane])
        if not step:
            return
        if loaded > before:
            exponentiate(model)
        sweep_lanes(model, damping, step)
        for lane in range(LANES):
            index = row_in[lane]
            sweeps_left[lane] -= step
            is_lost = (
                model.measures[SMALLEST, lane] < _UNDERFLOW or model.constants[lane] == -np.inf
            )
            is_settled = model.measures[RESIDUAL, lane] < tolerance
            if index >= 0 and (is_lost or is_settled or not sweeps_left[lane]):
                _read_beliefs(model, lane, beliefs[index])
                own_log_z = model.constants[lane] + model.measures[LOG_Z, lane]
                log_z[index] = np.nan if is_lost else own_log_z
                residuals[index] = model.measures[RESIDUAL, lane]
                row_in[lane] = -1


@kernel
def _read_beliefs(model: LaneModel, lane: int, beliefs: Floats) -> None:
    """In double precision, so that they sum to 1 and an unlikely state keeps its probability."""
    for variable in range(len(model.state_start) - 1):
        states = range(model.state_start[variable], model.state_start[variable + 1])
        peak = _LOWEST
        for state in states:
            peak = max(peak, np.float64(model.totals[state, lane]))
        total = 0.0
        for state in states:
            beliefs[state] = np.exp(model.totals[state, lane] - peak)
            total += beliefs[state]
        for state in states:
            beliefs[state] /= total

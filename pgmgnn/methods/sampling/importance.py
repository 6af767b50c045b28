"""Importance sampling guided by BP, as in EPIS-BN (Yuan and Druzdzel), for rows of evidence.

Each variable is drawn in turn from the product of its factors' messages, with the variables that
are already drawn held at their values. The weights then correct what BP got wrong, and their spread
gives the error. There is no burn-in, so an easy row takes milliseconds.

Three checks guard against a mode that the proposal never visits. Each lane runs BP from another
start, and the lanes must agree. Every state is tried several times, however unlikely BP finds it.
And no one draw may hold much of the weight.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmgnn.methods.propagation.lane_contraction import LaneRows
from pgmgnn.methods.propagation.lanes import (
    LEAST_WEIGHT,
    RESIDUAL,
    LaneModel,
    exponentiate,
    load_row,
    sweep_lanes,
)
from pgmgnn.model.arrays import Flags, Floats, Ints, grouped, owners
from pgmgnn.model.factors import Factors
from pgmgnn.model.simplify.conditioning import Row, Sources
from pgmgnn.runtime.compiled import borrowing, kernel
from pgmgnn.runtime.simd import (
    LANES,
    exp_of_negative,
    filled,
    gather,
    lane_array,
    load,
    log_of_positive,
    maximum,
    store,
    where,
)
from pgmgnn.runtime.streams import Streams, random_bits, uniform

_DAMPING = 0.3
_SETTLED = 0.03
_SWEEPS_BETWEEN_CHECKS = np.int64(4)  # For a literal, numba would compile a kernel again.
_MOST_SWEEPS = 40
_FAR_START = 2.0  # nats, in each message
# BP is too sure on loops, so the proposal takes this share of its log odds.
_TRUST = 0.9
# A draw has this chance of taking some variable's state uniformly, and not as BP proposes.
_EXPLORING = 0.5
# With this many draws for each state of the model, exploring tries each about four times.
DRAWS_PER_STATE = 8
FEWEST_DRAWS = 1024
# From one look at the error to the next, the draws grow by a factor between these.
_LEAST_GROWTH = 1.25
_MOST_GROWTH = 2.5
# An estimate states an error only with this effective number of draws, and no heavier draw.
_FEWEST_EFFECTIVE = 100
_HEAVIEST = 0.04
# An error is this many standard errors. Stopping when it is low makes 1.64 too few for 90%.
_QUANTILE = 1.9
# A lane that is this many of its own standard errors from the others is in another mode.
_DISPUTE = 6.0


class Order(NamedTuple):
    """How to draw. The axes of each table must follow the order of the variables."""

    variables: Ints
    incident_start: Ints  # (variables + 1,)
    incident: Ints  # edges
    edge_factor: Ints
    # (edges,) where the fold that ends in this edge's axis starts, or -1 for a factor's last edge
    edge_fold: Ints
    is_wanted: Flags  # (variables,)


def draw_order(structure: Factors, variables: Ints, is_wanted: Flags) -> Order:
    edge_factor = owners(structure.edge_start)
    sizes = structure.cardinalities[structure.edge_variable]
    leading = structure.table_sizes[edge_factor] // structure.edge_strides() // sizes
    before = np.cumsum(leading)
    before -= (before - leading)[structure.edge_start[:-1]][edge_factor]
    edge_fold = structure.entry_start[edge_factor] + before
    edge_fold[structure.edge_start[1:] - 1] = -1
    incident = grouped(structure.edge_variable, structure.num_variables)
    return Order(variables, *incident, edge_factor, edge_fold, is_wanted)


class Scratch(NamedTuple):
    places: NDArray[np.int32]  # (factors + 1, LANES) each table's row so far, and lane numbers
    values: NDArray[np.int32]  # (variables, LANES)
    scores: LaneRows  # (most states, LANES) of the proposal
    log_values: LaneRows  # the same, of the factors that the variable completes
    log_table: NDArray[np.float32]  # (entries,) once for all lanes, so that it stays in cache
    floats: LaneRows  # (2, LANES) uniform numbers, and log weights
    # (2, states + 1, LANES) sums of weights and of their squares; the last row is of all draws
    sums: Floats


def scratch_for(structure: Factors) -> Scratch:
    places = lane_array(structure.num_factors + 1, np.int32)
    places[-1] = np.arange(LANES)
    most_states = structure.cardinalities.max()
    return Scratch(
        places,
        lane_array(structure.num_variables, np.int32),
        lane_array(most_states),
        lane_array(most_states),
        np.zeros(structure.num_entries, np.float32),
        lane_array(2),
        np.zeros((2, len(structure.unary) + 1, LANES)),
    )


class Found(NamedTuple):
    """The estimates of some rows. A row that has no possible draw gets NaN for log Z."""

    probabilities: Floats  # (rows, states)
    errors: Floats  # (rows, states)
    log_z: Floats  # (rows,)
    log_z_errors: Floats  # (rows,) infinite where the checks failed


@kernel
def sample_row(
    model: LaneModel,
    order: Order,
    sources: Sources,
    row: Row,
    scratch: Scratch,
    cells: Ints,
    random: Streams,
    most_draws: int,
    max_error: float,
    found: Found,
    index: int,
) -> None:
    """Draw until the wanted variables' errors, or with none that of log Z, are small enough."""
    load_row(model, sources, cells, row, (0, LANES))
    found.log_z[index] = np.nan
    if model.constants[0] == -np.inf:
        return
    exponentiate(model)
    sweep_lanes(model, _DAMPING, int(_SWEEPS_BETWEEN_CHECKS))
    _scatter_starts(model, random)
    for _ in range(_MOST_SWEEPS // _SWEEPS_BETWEEN_CHECKS):
        sweep_lanes(model, _DAMPING, int(_SWEEPS_BETWEEN_CHECKS))
        residual = 0.0
        for lane in range(LANES):
            residual = max(residual, model.measures[RESIDUAL, lane])
        if residual < _SETTLED:
            break
    _prepare_draws(model, order, scratch)

    sums = scratch.sums.ravel()
    for at in range(len(sums)):
        sums[at] = 0.0
    heaviest = -np.inf  # The sums are in units of this log weight.
    draws = 0
    next_look = max(DRAWS_PER_STATE * len(model.unary), FEWEST_DRAWS)
    while True:
        while draws < next_look:
            _draw(model, order, scratch, random)
            heaviest = _tally(model.state_start, scratch, heaviest)
            draws += LANES
        if heaviest == -np.inf:
            return
        effective, error = _estimate(model, order, scratch.sums, found, index)
        total = 0.0
        for lane in range(LANES):
            total += scratch.sums[0, -1, lane]
        found.log_z[index] = model.constants[0] + heaviest + np.log(total / draws)
        # An error falls as the root of the draws.
        growth = (error / max_error) ** 2 if error < np.inf else 2 * _FEWEST_EFFECTIVE / effective
        is_hopeless = draws * growth > 2 * most_draws and (max_error > 0 or error == np.inf)
        if error <= max_error or is_hopeless or draws >= most_draws:
            return
        next_look = min(int(draws * min(max(growth, _LEAST_GROWTH), _MOST_GROWTH)), most_draws)


@kernel
def _scatter_starts(model: LaneModel, random: Streams) -> None:
    """Start each lane but the first from messages that cancel the beliefs so far, plus a pull.

    Half of the lanes are pulled to each variable's least likely state, or its second least, and so
    on, and the others to random states. So no start depends on how the model is written.
    """
    totals = model.totals[:, 0].copy()
    degrees = np.zeros(len(totals))
    for state in model.slot_state:
        degrees[state] += 1
    shifts = np.zeros((len(totals), LANES))
    for variable in range(len(model.state_start) - 1):
        first = model.state_start[variable]
        size = model.state_start[variable + 1] - first
        ranked = np.empty(size, np.int64)
        for value in range(size):
            own = totals[first + value]
            below = (totals[first : first + value] <= own).sum()
            ranked[below + (totals[first + value : first + size] < own).sum()] = value
        for lane in range(1, LANES):
            rank = (lane // 2) % size if lane % 2 else int(uniform(random, 0) * size)
            shifts[first + ranked[rank], lane] = _FAR_START
    for slot, state in enumerate(model.slot_state):
        lean = totals[state] / degrees[state] if totals[state] > -np.inf else 0.0
        for lane in range(1, LANES):
            model.messages[slot, lane] += shifts[state, lane] - lean


@kernel
def _prepare_draws(model: LaneModel, order: Order, scratch: Scratch) -> None:
    """Turn each fold into log odds against its last axis's first state, which saves a look-up."""
    folds = model.folds
    for factor in range(len(model.edge_start) - 1):
        rows = 1
        for edge in range(model.edge_start[factor], model.edge_start[factor + 1] - 1):
            size = model.slot_start[edge + 1] - model.slot_start[edge]
            for first in range(order.edge_fold[edge], order.edge_fold[edge] + rows * size, size):
                base = maximum(load(folds, first), LEAST_WEIGHT)
                for entry in range(first + 1, first + size):
                    odds = maximum(load(folds, entry), LEAST_WEIGHT) / base
                    store(folds, entry, _TRUST * log_of_positive(odds))
            rows *= size
    for entry in range(len(scratch.log_table)):
        scratch.log_table[entry] = model.log_tables[entry, 0]


@borrowing
def _draw(model: LaneModel, order: Order, scratch: Scratch, random: Streams) -> None:
    """Draw one state in each lane, and leave its log weight in the second row of the floats."""
    places = scratch.places
    scores = scratch.scores
    log_values = scratch.log_values
    lanes = load(places, len(places) - 1)
    for factor in range(len(places) - 1):
        store(places, factor, 0)
    exploring = _EXPLORING / len(order.variables)
    log_weight = filled(0.0)
    for variable in order.variables:
        first_state = model.state_start[variable]
        size = model.state_start[variable + 1] - first_state
        incident = range(order.incident_start[variable], order.incident_start[variable + 1])
        for state in range(size):
            store(log_values, state, load(model.unary, first_state + state))
            store(scores, state, 0.0)
        for at in incident:
            factor = order.edge_factor[order.incident[at]]
            fold = order.edge_fold[order.incident[at]]
            entries = load(places, factor) * size
            if fold < 0:
                for state in range(size):
                    log_value = gather(
                        scratch.log_table, model.entry_start[factor] + state, entries
                    )
                    store(log_values, state, load(log_values, state) + log_value)
                continue
            for state in range(1, size):
                guess = gather(model.folds, (fold + state) * LANES, entries * LANES + lanes)
                store(scores, state, load(scores, state) + guess)

        _write_proposal(scores, log_values, size, exploring)
        for pair in range(LANES // 2):
            bits = random_bits(random, 0)
            scratch.floats[0, 2 * pair] = np.int32(bits >> np.uint64(40))
            scratch.floats[0, 2 * pair + 1] = np.int32(bits & np.uint64(2**24 - 1))
        left = (load(scratch.floats, 0) + 0.5) * 2.0**-24
        chosen = filled(0)
        chance = filled(1.0)
        log_value = filled(-np.inf)
        for state in range(size):
            # The last possible state that the uniform number reaches, so rounding picks no zero.
            is_reached = 0.0 < where(left < 0.0, 0.0, load(scores, state))  # noqa: SIM300
            chosen = where(is_reached, state, chosen)
            chance = where(is_reached, load(scores, state), chance)
            log_value = where(is_reached, load(log_values, state), log_value)
            left = left - load(scores, state)
        log_weight = log_weight + log_value - log_of_positive(chance)
        store(scratch.values, variable, chosen)
        for at in incident:
            factor = order.edge_factor[order.incident[at]]
            store(places, factor, load(places, factor) * size + chosen)
    store(scratch.floats, 1, log_weight)


@borrowing
def _write_proposal(scores: LaneRows, log_values: LaneRows, size: int, exploring: float) -> None:
    """Turn scores into probabilities, with a little of the uniform over the possible states."""
    peak = filled(-1e30)
    possible = filled(LEAST_WEIGHT)
    for state in range(size):
        store(scores, state, load(scores, state) + load(log_values, state))
        peak = maximum(peak, load(scores, state))
        possible = possible + where(filled(-np.inf) < load(log_values, state), 1.0, 0.0)
    total = filled(LEAST_WEIGHT)
    for state in range(size):
        store(scores, state, exp_of_negative(load(scores, state) - peak))
        total = total + load(scores, state)
    for state in range(size):
        share = where(filled(-np.inf) < load(log_values, state), exploring / possible, 0.0)
        store(scores, state, load(scores, state) * (1 - exploring) / total + share)


@borrowing
def _tally(state_start: Ints, scratch: Scratch, heaviest: float) -> float:
    """Add the lanes' draws to the sums. Gives the heaviest log weight so far, their new unit."""
    sums = scratch.sums
    for lane in range(LANES):
        log_weight = np.float64(scratch.floats[1, lane])
        if log_weight == -np.inf:
            continue
        if log_weight > heaviest:
            scale = np.exp(heaviest - log_weight)
            for state in range(sums.shape[1]):
                for other in range(LANES):
                    sums[0, state, other] *= scale
                    sums[1, state, other] *= scale * scale
            heaviest = log_weight
        weight = np.exp(log_weight - heaviest)
        sums[0, -1, lane] += weight
        sums[1, -1, lane] += weight * weight
        for variable in range(np.uint64(len(state_start) - 1)):
            chosen = np.uint64(state_start[variable] + scratch.values[variable, lane])
            sums[0, chosen, lane] += weight
            sums[1, chosen, lane] += weight * weight
    return heaviest


@kernel
def _estimate(
    model: LaneModel, order: Order, sums: Floats, found: Found, index: int
) -> tuple[float, float]:
    """Write a row's estimates. Gives its effective number of draws, and the error to judge it by.

    The variance of a weighted mean p is the sum of w^2 (x - p)^2, over the sum of w, squared.
    """
    probabilities = found.probabilities[index]
    errors = found.errors[index]
    total = 0.0
    squares = 0.0
    for lane in range(LANES):
        total += sums[0, -1, lane]
        squares += sums[1, -1, lane]
    effective = total * total / squares
    is_sound = effective >= _FEWEST_EFFECTIVE and 1 / total <= _HEAVIEST
    for state in range(len(probabilities)):
        mass = 0.0
        own_squares = 0.0
        for lane in range(LANES):
            mass += sums[0, state, lane]
            own_squares += sums[1, state, lane]
        mean = mass / total
        variance = own_squares * (1 - mean) ** 2 + (squares - own_squares) * mean**2
        probabilities[state] = mean
        # A rare state may have been missed, or met only with a light weight.
        errors[state] = _QUANTILE * np.sqrt(max(variance, 0.0)) / total + 1 / effective
        for lane in range(LANES):
            gap = sums[0, state, lane] - mean * sums[0, -1, lane]
            is_sound &= gap * gap <= _DISPUTE**2 * sums[1, -1, lane] / 4

    worst = -1.0
    for variable in range(len(order.is_wanted)):
        states = range(model.state_start[variable], model.state_start[variable + 1])
        error = 0.0
        for state in states:
            # BP's belief counts as a few draws. So no possible state gets 0, and an estimate from
            # few effective draws is mostly BP's.
            prior = 1.0 if is_sound else _FEWEST_EFFECTIVE
            belief = max(model.beliefs[state, 0], 1e-30 * (model.unary[state, 0] > -np.inf))
            probabilities[state] = (effective * probabilities[state] + prior * belief) / (
                effective + prior
            )
            error = max(error, errors[state] if is_sound else 1.0)
        for state in states:
            errors[state] = min(error, 1.0)
        if order.is_wanted[variable]:
            worst = max(worst, error)
    found.log_z_errors[index] = np.inf
    if not is_sound:
        return effective, np.inf
    found.log_z_errors[index] = _QUANTILE / np.sqrt(effective)
    return effective, found.log_z_errors[index] if worst < 0 else worst

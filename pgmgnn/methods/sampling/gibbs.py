"""The block Gibbs move: eliminate a block's variables given the others, and draw them all anew."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmgnn.methods.sampling.chains import (
    Chains,
    Indices,
    Singles,
    Tally,
    Target,
    tempered,
    uniforms,
)
from pgmgnn.methods.sampling.layout import Blocks, Buckets, Slices
from pgmgnn.methods.sampling.swaps import close_sweep
from pgmgnn.model.arrays import Floats
from pgmgnn.runtime.compiled import inlined, kernel
from pgmgnn.runtime.simd import (
    LANES,
    Lanes,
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

_NEGLIGIBLE = 1e-20


class Workspace(NamedTuple):
    tables: Singles  # (places, LANES)
    conditionals: Singles  # (cells, LANES) each variable's distribution, given its row
    floats: Singles  # (1, LANES) scratch
    ints: NDArray[np.int32]  # (2, LANES) scratch, and then the lanes' numbers


@kernel
def eliminate(
    target: Target,
    buckets: Buckets,
    slices: Slices,
    block: tuple[int, int],
    chains: Chains,
    temperature: Singles,
    workspace: Workspace,
) -> None:
    """Fill in the conditionals. `temperature` is (2, LANES): each lane's beta, and its penalty."""
    tables = workspace.tables
    conditionals = workspace.conditionals
    sources = buckets.sources
    values = chains.values
    log_table = target.log_table
    offsets = slices.offsets
    beta = load(temperature, 0)
    penalty = load(temperature, 1)
    for bucket in range(np.uint64(block[0]), np.uint64(block[1])):
        following = bucket + np.uint64(1)
        variable = buckets.variable[bucket]
        first_state = target.state_start[variable]
        rows = np.int64(buckets.rows[bucket])
        states = target.state_start[variable + np.uint32(1)] - first_state
        message = np.int64(buckets.message[bucket])

        for state in range(states):
            unary = target.unary[np.uint64(first_state + state)]
            reference = load(chains.reference, first_state + state)
            store(tables, message + rows + state, beta * unary + (1.0 - beta) * reference)
        _clear(tables, message + rows + states, buckets.end[bucket])
        for own in range(buckets.slice_start[bucket], buckets.slice_start[following]):
            first = target.first_entry[slices.factor[own]]
            place = np.int64(slices.place[own])
            weight = beta * target.scale[slices.factor[own]]
            first_pin = slices.pin_start[own]
            last_pin = slices.pin_start[own + np.uint32(1)]
            shift = _shift(
                slices.pins, first_pin, last_pin, target.edge_variable, target.edge_stride, values
            )
            for at in range(slices.offset_start[own], slices.offset_start[own + np.uint32(1)]):
                if first_pin == last_pin:
                    entry = filled(log_table[np.uint64(first + offsets[at])])
                else:
                    entry = gather(log_table, first + offsets[at], shift)
                store(tables, place, load(tables, place) + tempered(entry, weight, penalty))
                place += 1

        source = np.int64(buckets.source_start[bucket])
        cell = np.int64(buckets.first_cell[bucket])
        inputs = (np.int64(buckets.source_start[following]) - source) // (rows * states)
        highest = filled(-np.inf)
        for row in range(rows):
            if states == 2:  # one of the two exponentials is 1
                off = _sum_inputs(tables, sources, source, inputs)
                on = _sum_inputs(tables, sources, source + inputs, inputs)
                peak = maximum(off, on)
                odds = exp_of_negative(where(off < on, off, on) - peak)
                total = odds + 1.0
                likelier = 1.0 / total
                store(conditionals, cell, where(off < on, odds * likelier, likelier))
                store(conditionals, cell + 1, where(off < on, likelier, odds * likelier))
            else:
                peak = filled(-np.inf)
                total = filled(0.0)
                for state in range(states):
                    score = _sum_inputs(tables, sources, source + state * inputs, inputs)
                    store(conditionals, cell + state, score)
                    peak = maximum(peak, score)
                for at in range(cell, cell + states):
                    weight = exp_of_negative(load(conditionals, at) - peak)
                    store(conditionals, at, weight)
                    total = total + weight
                scale = 1.0 / total
                for at in range(cell, cell + states):
                    store(conditionals, at, load(conditionals, at) * scale)
            store(tables, message + row, peak + log_of_positive(total))
            highest = maximum(highest, peak)
            source = source + states * inputs
            cell = cell + states
        for row in range(message, message + rows):  # small sums keep float32's digits
            store(tables, row, load(tables, row) - highest)


@kernel
def draw(
    target: Target, buckets: Buckets, block: tuple[int, int], chains: Chains, workspace: Workspace
) -> None:
    """Draw each variable given those that were eliminated after it."""
    values = chains.values
    state_start = target.state_start
    lane = load(workspace.ints, 1)
    for signed in range(block[1] - 1, block[0] - 1, -1):
        bucket = np.uint64(signed)
        row = filled(0)
        for at in range(buckets.scope_start[bucket], buckets.scope_start[bucket + np.uint64(1)]):
            other = buckets.scope[at]
            row = row * (state_start[other + np.uint32(1)] - state_start[other])
            row = row + load(values, other)

        variable = buckets.variable[bucket]
        states = state_start[variable + np.uint32(1)] - state_start[variable]
        left = uniforms(chains.random, workspace.floats)
        chosen = filled(0)
        cells = row * (states * LANES) + lane
        first = np.int64(buckets.first_cell[bucket])
        for state in range(states):
            # The last possible state that the uniform number reaches, so rounding picks no zero.
            chance = gather(workspace.conditionals, (first + state) * LANES, cells)
            chosen = where(left < 0.0, chosen, where(0.0 < chance, state, chosen))  # noqa: SIM300
            left = left - chance
        store(values, variable, chosen)


@kernel
def count_marginals(
    target: Target,
    buckets: Buckets,
    slices: Slices,
    block: tuple[int, int],
    chains: Chains,
    workspace: Workspace,
    tally: Tally,
) -> None:
    """Pass down the buckets, turning each input into the marginal of its variables."""
    tables = workspace.tables
    conditionals = workspace.conditionals
    sources = buckets.sources
    shifts = workspace.ints
    values = chains.values
    entries = tally.entries
    _clear(tables, 0, buckets.message[block[1] - 1])
    for signed in range(block[1] - 1, block[0] - 1, -1):
        bucket = np.uint64(signed)
        following = np.uint64(signed + 1)
        variable = buckets.variable[bucket]
        rows = np.int64(buckets.rows[bucket])
        first_state = target.state_start[variable]
        message = np.int64(buckets.message[bucket])
        states = target.state_start[variable + np.uint32(1)] - first_state
        _clear(tables, message + rows, buckets.end[bucket])
        if rows == 1:
            store(tables, message, 1.0)

        source = np.int64(buckets.source_start[bucket])
        cell = np.int64(buckets.first_cell[bucket])
        inputs = (np.int64(buckets.source_start[following]) - source) // (rows * states)
        for row in range(rows):
            given = load(tables, message + row)
            given = where(given < _NEGLIGIBLE, 0.0, given)
            for _ in range(states):
                joint = given * load(conditionals, cell)
                for at in range(np.uint64(source), np.uint64(source + inputs)):
                    store(tables, sources[at], load(tables, sources[at]) + joint)
                source = source + inputs
                cell = cell + 1

        for state in range(states):
            marginal = load(tables, message + rows + state)
            store(
                tally.states,
                first_state + state,
                load(tally.states, first_state + state) + marginal,
            )
        if not len(entries):
            continue
        for own in range(buckets.slice_start[bucket], buckets.slice_start[following]):
            first_pin = slices.pin_start[own]
            last_pin = slices.pin_start[own + np.uint32(1)]
            shift = _shift(
                slices.pins, first_pin, last_pin, target.edge_variable, target.edge_stride, values
            )
            store(shifts, 0, shift)
            for lane in range(np.uint64(len(tally.lane_weight))):
                first = target.first_entry[slices.factor[own]] + shifts[0, lane]
                place = np.uint64(slices.place[own])
                weight = tally.lane_weight[lane]
                for at in range(slices.offset_start[own], slices.offset_start[own + np.uint32(1)]):
                    entry = np.uint64(first + slices.offsets[at])
                    entries[entry] += weight * tables[place, lane]
                    place += np.uint64(1)


@inlined
def _clear(tables: Singles, first: int | np.int64, last: int) -> None:
    for place in range(first, np.int64(last)):
        store(tables, place, 0.0)


@inlined
def _shift(
    pins: Indices, first: int, last: int, variable: Indices, stride: Indices, values: np.ndarray
) -> Lanes:
    """How far into its table the states of a slice's pinned variables put it."""
    shift = filled(0)
    for at in range(first, last):
        shift = shift + load(values, variable[pins[at]]) * stride[pins[at]]
    return shift


@inlined
def _sum_inputs(tables: Singles, sources: Indices, first: np.int64, count: np.int64) -> Lanes:
    total = load(tables, sources[np.uint64(first)])
    for at in range(np.uint64(first + 1), np.uint64(first + count)):
        total = total + load(tables, sources[at])
    return total


def workspace_for(target: Target, blocks: Blocks | None) -> Workspace:
    places = 0
    cells = np.diff(target.state_start)
    if blocks is not None:
        buckets = blocks.buckets
        places = int(buckets.end.max())
        cells = buckets.first_cell + buckets.rows * cells[buckets.variable]
    ints = lane_array(2, np.int32)
    ints[1] = np.arange(LANES)
    return Workspace(lane_array(places), lane_array(cells.max()), lane_array(1), ints)


@kernel
def run_sweeps(
    target: Target,
    blocks: Blocks,
    chains: Chains,
    workspace: Workspace,
    done: int,
    temperatures: Singles,
    tally: Tally,
    offers: Floats,
) -> Floats:
    """One sweep at each of `temperatures`, after `done` earlier ones. Returns their scores."""
    buckets = blocks.buckets
    slices = blocks.slices
    scores = np.zeros((len(temperatures), 2, LANES))
    for step in range(len(temperatures)):
        sweep = (done + step) % (len(blocks.sweep_start) - 1)
        temperature = temperatures[step]
        for at in range(blocks.sweep_start[sweep], blocks.sweep_start[sweep + 1]):
            block = blocks.block_start[at], blocks.block_start[at + 1]
            eliminate(target, buckets, slices, block, chains, temperature, workspace)
            if len(tally.states):
                count_marginals(target, buckets, slices, block, chains, workspace, tally)
            draw(target, buckets, block, chains, workspace)
        close_sweep(target, chains, workspace.floats, done, step, temperatures, scores, offers)
    return scores

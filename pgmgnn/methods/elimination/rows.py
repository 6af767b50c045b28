"""Bucket elimination for many rows of evidence on one plan, in one compiled loop.

Each row visits only the cells of a clique that agree with its evidence. So a row costs far less
than the plan does, although every row has gaps of its own.

A bucket's cells run over its variable's states, and within each over the entries of its output.
In an output the next variable to go varies slowest, so its bucket reads long runs in order.
"""

from typing import NamedTuple

import numpy as np

from pgmgnn.methods.elimination.buckets import NO_VARIABLE
from pgmgnn.methods.elimination.cliques import new_walk
from pgmgnn.methods.elimination.passes import ONE, ZERO, fill_output
from pgmgnn.methods.elimination.tree import Tree
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.rows import GAP
from pgmgnn.model.simplify.conditioning import Row, Sources, add_counts, fill_row
from pgmgnn.runtime.compiled import borrowing, kernel
from pgmgnn.runtime.elementary import exp_of_negative, log_of_positive
from pgmgnn.runtime.maximum import larger

# These say what a pass writes out for each row.
MARGINALS, COUNTS, JOINT, MODE = range(4)

_LOWEST = float(np.finfo(float).min)  # It stands in for a peak of -inf, which would give NaN.
_MOST_AXES = 64
# From this many cells on, passing over the zeros in blocks repays the setting up of a walk.
_WALKED_CELLS = 2000


class _Scratch(NamedTuple):
    cells: Floats  # each bucket's in turn: log values, or after summing their conditionals
    cell_start: Ints  # (buckets + 1,)
    marginals: Floats  # laid out like the row's values
    totals: Floats  # one for each entry of an output
    places: Ints  # for each run of the open bucket's cells, its first value in one input
    axis_of: Ints  # (variables,) in the bucket in hand
    axes: Ints  # (2, axes) each one's size, and its stride in one input
    strides: Ints
    value_start: Ints


@kernel
def eliminate_rows(
    tree: Tree,
    sources: Sources,
    row: Row,
    task: int,
    cells: Ints,
    weights: Floats,
    table: Floats,
    log_z: Floats,
    counts: Floats,
) -> None:
    """Fill in each row of `table`, and its log Z or best score. That is NaN if it did not fit.

    The spare values of `row` set how many cells a row may have.
    """
    first_output = len(tree.is_wanted) - len(tree.variable)
    num_values = tree.value_start[first_output]
    first_unary = tree.value_start[first_output - len(tree.cardinalities)]
    capacity = len(row.values) - num_values
    # One block, which the allocator keeps from call to call. Fresh pages cost more than the work.
    floats = np.empty(3 * capacity + len(row.values))
    scratch = _Scratch(
        floats[:capacity],
        np.zeros(len(tree.variable) + 1, np.int64),
        floats[3 * capacity :],
        floats[capacity : 2 * capacity],
        floats[2 * capacity : 3 * capacity].view(np.int64),
        np.empty(len(tree.cardinalities), np.int64),
        np.empty((2, _MOST_AXES), np.int64),
        tree.strides.copy(),
        tree.value_start.copy(),
    )
    for entry in range(len(tree.known)):
        row.values[num_values + entry] = tree.known[entry]
    for index in range(len(cells)):
        fill_row(sources, cells[index], num_values, row)
        bucket = tree.num_known
        visited = len(tree.known)
        while bucket < len(tree.variable) and visited <= capacity:
            bucket, visited = _pass_up(tree, row, scratch, task == MODE, bucket, visited)
            if bucket < len(tree.variable) and visited <= capacity:
                _walk_up(tree, row, scratch, bucket)
                bucket += 1
        if visited > capacity:
            log_z[index] = np.nan
            continue
        root = row.values[scratch.value_start[-2] : scratch.value_start[-1]]
        log_z[index] = row.values[num_values - 1] + _normalise(root)
        if log_z[index] == -np.inf:
            continue
        if task == MODE:
            _backtrack(tree, row, scratch, table[index])
        elif task == JOINT:
            for entry in range(len(root)):
                table[index, entry] = root[entry]
        else:
            _pass_down(tree, row, scratch)
            for state in range(table.shape[1]):
                table[index, state] = scratch.marginals[first_unary + state]
            if task == COUNTS:
                add_counts(sources, row, scratch.marginals, weights[index], counts)


@borrowing
def _pass_up(
    tree: Tree, row: Row, scratch: _Scratch, maximise: bool, first: int, visited: int
) -> tuple[int, int]:
    """Fill in the buckets' outputs from the `first` on, and add their cells to those `visited`.

    It gives the bucket at which it stopped, and that count. It stops early where the cells do not
    fit, and at a bucket that is better left to `_walk_up`.
    """
    values = row.values
    cells = scratch.cells
    places = scratch.places
    totals = scratch.totals
    first_output = len(tree.is_wanted) - len(tree.variable)
    for bucket in range(first, len(tree.variable)):
        first_cell = scratch.cell_start[bucket]
        num_axes, entries, states = _open(tree, row.given, scratch, bucket)
        size = entries * states
        visited += size
        if visited > len(cells):
            return bucket, visited
        output = scratch.value_start[first_output + bucket]
        # Cells that no later pass reads are written over, and so stay in cache.
        is_kept = maximise or tree.is_wanted[first_output + bucket]
        scratch.cell_start[bucket + 1] = first_cell + size * is_kept
        scratch.value_start[first_output + bucket + 1] = output + entries
        if size >= _WALKED_CELLS and states > 1 and not is_kept:
            return bucket, visited

        own = np.uint64(first_cell)
        for cell in range(np.uint64(size)):
            cells[own + cell] = 0.0
        for at in range(tree.input_start[bucket], tree.input_start[bucket + 1]):
            runs, length, step = _find_runs(tree, row.given, scratch, tree.inputs[at], num_axes)
            for run in range(runs):
                target = own + run * length
                source = np.uint64(places[run])
                if step == 0:
                    shared = values[source]
                    for cell in range(length):
                        cells[target + cell] += shared
                elif step == 1:
                    for cell in range(length):
                        cells[target + cell] += values[source + cell]
                else:
                    for cell in range(length):
                        cells[target + cell] += values[source + cell * step]

        out = np.uint64(output)
        width = np.uint64(entries)
        for entry in range(width):
            values[out + entry] = cells[own + entry]
        for state in range(np.uint64(1), np.uint64(states)):
            for entry in range(width):
                values[out + entry] = larger(
                    values[out + entry], cells[own + state * width + entry]
                )
        if maximise or states == 1 or tree.is_cut_off[bucket]:
            continue
        for entry in range(width):
            totals[entry] = 0.0
        for state in range(np.uint64(states)):
            for entry in range(width):
                place = own + state * width + entry
                cells[place] = exp_of_negative(cells[place] - max(values[out + entry], _LOWEST))
                totals[entry] += cells[place]
        for entry in range(width):
            totals[entry] = larger(totals[entry], 1.0)
            values[out + entry] += log_of_positive(totals[entry])
        if tree.is_wanted[first_output + bucket]:
            for state in range(np.uint64(states)):
                for entry in range(width):
                    cells[own + state * width + entry] /= totals[entry]
    return len(tree.variable), visited


@kernel
def _walk_up(tree: Tree, row: Row, scratch: _Scratch, bucket: int) -> None:
    """Eliminate a bucket's variable, which must be unobserved, and keep none of its cells."""
    num_axes = _open(tree, row.given, scratch, bucket)[0] - 1  # of the output
    inputs = tree.inputs[tree.input_start[bucket] : tree.input_start[bucket + 1]]
    by_input = np.zeros((3, len(inputs)), np.int64)
    firsts = by_input[0]
    no_sizes = by_input[1]
    step = by_input[2]
    strides = np.empty((len(inputs), num_axes), np.int64)
    for index, table in enumerate(inputs):
        firsts[index] = _locate(tree, row.given, scratch, table, num_axes + 1)
        step[index] = scratch.axes[1, num_axes]
        for axis in range(num_axes):
            strides[index, axis] = scratch.axes[1, num_axes - 1 - axis]
    sizes = scratch.axes[0, :num_axes][::-1].copy()
    output = scratch.value_start[len(tree.is_wanted) - len(tree.variable) + bucket]
    scales = np.full(len(inputs), 1.0)
    unary = np.zeros(scratch.axes[0, num_axes])
    walk = new_walk(output, int(ZERO), firsts, no_sizes, scales, unary, step, sizes, strides)
    fill_output(walk, tree.is_cut_off[bucket], row.values, int(ONE), int(ZERO))


@borrowing
def _pass_down(tree: Tree, row: Row, scratch: _Scratch) -> None:
    """Fill in the marginals of the wanted tables."""
    marginals = scratch.marginals
    cells = scratch.cells
    places = scratch.places
    first_output = len(tree.is_wanted) - len(tree.variable)
    for value in range(scratch.value_start[-1]):
        marginals[value] = 0.0
    marginals[scratch.value_start[first_output] - 1] = 1.0  # The constant counts in every state.
    marginals[scratch.value_start[-2]] = 1.0
    for bucket in range(len(tree.variable) - 1, -1, -1):
        if not tree.is_wanted[first_output + bucket]:
            continue
        num_axes, entries, states = _open(tree, row.given, scratch, bucket)
        own = np.uint64(scratch.cell_start[bucket])
        out = np.uint64(scratch.value_start[first_output + bucket])
        width = np.uint64(entries)
        for state in range(np.uint64(states)):
            for entry in range(width):
                place = own + state * width + entry
                cells[place] = marginals[out + entry] * (cells[place] if states > 1 else 1.0)
        for at in range(tree.input_start[bucket], tree.input_start[bucket + 1]):
            if not tree.is_wanted[tree.inputs[at]]:
                continue
            runs, length, step = _find_runs(tree, row.given, scratch, tree.inputs[at], num_axes)
            for run in range(runs):
                source = own + run * length
                target = np.uint64(places[run])
                if step == 0:
                    mass = 0.0
                    for cell in range(length):
                        mass += cells[source + cell]
                    marginals[target] += mass
                else:
                    for cell in range(length):
                        marginals[target + cell * step] += cells[source + cell]


@borrowing
def _backtrack(tree: Tree, row: Row, scratch: _Scratch, chosen: Floats) -> None:
    """Give each variable its best state, given those that were eliminated after it."""
    first_output = len(tree.is_wanted) - len(tree.variable)
    for bucket in range(len(tree.variable) - 2, -1, -1):
        variable = tree.variable[bucket]
        output = first_output + bucket
        best = row.given[variable]
        if best == GAP:
            cell = scratch.cell_start[bucket]
            best = 0
            for edge in range(tree.scope_start[output], tree.scope_start[output + 1]):
                cell += int(chosen[tree.scopes[edge]]) * scratch.strides[edge]
            entries = scratch.value_start[output + 1] - scratch.value_start[output]
            for state in range(1, tree.cardinalities[variable]):
                if scratch.cells[cell + state * entries] > scratch.cells[cell + best * entries]:
                    best = state
        chosen[variable] = best


@borrowing
def _open(tree: Tree, given: Ints, scratch: _Scratch, bucket: int) -> tuple[int, int, int]:
    """Lay out a bucket's unobserved variables. Gives their number, and its entries and states."""
    output = len(tree.is_wanted) - len(tree.variable) + bucket
    num_axes = 0
    entries = 1
    states = 1
    for edge in range(tree.scope_start[output + 1] - 1, tree.scope_start[output] - 1, -1):
        member = np.uint64(tree.scopes[np.uint64(edge)])
        scratch.strides[np.uint64(edge)] = 0
        if given[member] == GAP:
            scratch.strides[np.uint64(edge)] = entries
            scratch.axis_of[member] = num_axes
            scratch.axes[0, num_axes] = tree.cardinalities[member]
            entries *= tree.cardinalities[member]
            num_axes += 1
    variable = tree.variable[bucket]
    if variable != NO_VARIABLE and given[variable] == GAP:
        states = tree.cardinalities[variable]
        scratch.axis_of[variable] = num_axes
        scratch.axes[0, num_axes] = states
        num_axes += 1
    return num_axes, entries, states


@borrowing
def _locate(tree: Tree, given: Ints, scratch: _Scratch, table: int, num_axes: int) -> int:
    """Write a table's strides along the open bucket's axes, and give its first value's place."""
    axes = scratch.axes
    for axis in range(num_axes):
        axes[1, axis] = 0
    first = scratch.value_start[table]
    for edge in range(np.uint64(tree.scope_start[table]), np.uint64(tree.scope_start[table + 1])):
        member = np.uint64(tree.scopes[edge])
        if given[member] == GAP:
            axes[1, np.uint64(scratch.axis_of[member])] = scratch.strides[edge]
        else:
            first += given[member] * scratch.strides[edge]
    return first


@borrowing
def _find_runs(
    tree: Tree, given: Ints, scratch: _Scratch, table: int, num_axes: int
) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Cut the open bucket's cells into runs over which this table's values lie evenly apart.

    It writes where each run's first value lies, and gives the runs' number, length and step.
    """
    axes = scratch.axes
    places = scratch.places
    first = _locate(tree, given, scratch, table, num_axes)
    step = axes[1, 0] if num_axes else 0
    inner = 0
    length = 1
    while inner < num_axes and axes[1, inner] == step * length:
        length *= axes[0, inner]
        inner += 1
    places[0], filled = first, np.uint64(1)
    for axis in range(inner, num_axes):
        for state in range(1, axes[0, axis]):
            shift = state * axes[1, axis]
            copy = np.uint64(state) * filled
            for cell in range(filled):
                places[copy + cell] = places[cell] + shift
        filled *= np.uint64(axes[0, axis])
    return filled, np.uint64(length), np.uint64(step)


@kernel
def _normalise(log_values: Floats) -> float:
    """Turn log values into probabilities, and give the log of their sum."""
    peak = -np.inf
    total = 0.0
    for log_value in log_values:
        peak = max(peak, log_value)
    if peak == -np.inf:
        return peak
    for entry in range(len(log_values)):
        log_values[entry] = np.exp(log_values[entry] - peak)
        total += log_values[entry]
    for entry in range(len(log_values)):
        log_values[entry] /= total
    return peak + np.log(total)

"""Compiling blocks to index arrays, so that drawing one does no arithmetic on scopes.

Each freed variable has a *bucket*, as in bucket elimination. Its inputs are its unary, the messages
of earlier buckets, and *slices*: what is left of a factor's table given its pinned variables. A
*row* is one joint state of the bucket's other variables, and a *cell* is a row and a state.

Inputs and messages lie in one workspace. A bucket's unary and slices follow its message, and later
buckets write over them.
"""

from typing import NamedTuple

import numpy as np

from pgmgnn.methods.sampling.chains import Indices, Target
from pgmgnn.model.arrays import Ints
from pgmgnn.runtime.compiled import kernel

_PINNED = 2**62  # as a position in the order


class Buckets(NamedTuple):
    variable: Indices
    rows: Indices
    message: Indices  # where it lies in the workspace
    end: Indices  # of its slices there
    first_cell: Indices  # counted from its block's first
    scope_start: Indices
    scope: Indices  # the variables of the rows; the last varies fastest
    source_start: Indices
    sources: Indices  # for each cell and each input, a place in the workspace
    slice_start: Indices


class Slices(NamedTuple):
    factor: Indices
    place: Indices  # in the workspace; a slice over one variable adds to its unary
    pin_start: Indices
    pins: Indices  # edges
    offset_start: Indices
    offsets: Indices  # for each cell of the slice, its entry when all pins are at state 0


class Blocks(NamedTuple):
    """A *sweep* is a run of blocks that frees about as many variables as the model has."""

    sweep_start: Ints  # (sweeps + 1,) blocks
    block_start: Ints  # (blocks + 1,) buckets
    buckets: Buckets
    slices: Slices


@kernel
def lay_out(target: Target, block_start: Ints, order: Ints) -> tuple[Buckets, Slices]:
    """`order` holds each block's order of elimination, end to end."""
    size = len(target.log_states)
    count = len(order)
    states = target.state_start[1:] - target.state_start[:-1]
    rows = np.zeros(count, np.int64)
    message = np.zeros(count, np.int64)
    end = order.copy()
    first_cell = np.zeros(count, np.int64)
    position = np.full(size, _PINNED)
    scope_start = [0]
    source_start = [0]
    slice_start = [0]
    pin_start = [0]
    offset_start = [0]
    scope = [0][:0]
    factors = [0][:0]
    places = [0][:0]
    pins = [0][:0]
    sources = np.empty(1024, np.uint32)
    offsets = np.empty(1024, np.uint32)
    # Each bucket's children, as a linked list.
    last_child = np.full(count, -1)
    previous_child = np.full(count, -1)
    seen_in = np.full(size, -1)
    stride = np.zeros(size, np.int64)

    for block in range(len(block_start) - 1):
        buckets = range(block_start[block], block_start[block + 1])
        top = 0
        cells = 0
        for bucket in buckets:
            position[order[bucket]] = bucket
        for bucket in buckets:
            variable = order[bucket]
            # Each input is its place, and where its variables lie in `members`.
            inputs = [(0, 0, 1)]
            members = [variable]
            scratch = states[variable]
            for at in range(target.incident_start[variable], target.incident_start[variable + 1]):
                factor = target.incident[at]
                edges = range(np.int64(target.edge_start[factor]), target.edge_start[factor + 1])
                earliest = bucket
                for edge in edges:
                    earliest = min(earliest, position[target.edge_variable[edge]])
                if earliest < bucket:
                    continue
                first = len(members)
                entries = 1
                for edge in edges:
                    member = np.int64(target.edge_variable[edge])
                    if position[member] == _PINNED:
                        pins.append(edge)
                    else:
                        members.append(member)
                        stride[member] = target.edge_stride[edge]
                        entries *= states[member]
                offsets = _with_room(offsets, offset_start[-1] + entries)
                _enumerate(members, first, states, stride, 0, offsets[offset_start[-1] :], 1)
                for member in members[first:]:
                    stride[member] = 0
                factors.append(factor)
                pin_start.append(len(pins))
                offset_start.append(offset_start[-1] + entries)
                if len(members) == first + 1:
                    places.append(0)
                    members.pop()
                else:
                    places.append(scratch)
                    inputs.append((scratch, first, len(members)))
                    scratch += entries
            local_inputs = len(inputs)
            child = last_child[bucket]
            while child >= 0:
                first = len(members)
                for at in range(scope_start[child], scope_start[child + 1]):
                    members.append(scope[at])
                inputs.append((message[child], first, len(members)))
                child = previous_child[child]

            clique = [0][:0]
            parent = _PINNED
            rows[bucket] = 1
            seen_in[variable] = bucket
            for member in members:
                if seen_in[member] != bucket:
                    seen_in[member] = bucket
                    parent = min(parent, position[member])
                    rows[bucket] *= states[member]
                    clique.append(member)
                    scope.append(member)
            clique.append(variable)
            if parent != _PINNED:
                previous_child[bucket] = last_child[parent]
                last_child[parent] = bucket
            message[bucket] = top
            first_cell[bucket] = cells
            top = top + rows[bucket]
            own_cells = rows[bucket] * states[variable]
            end[bucket] = top + scratch
            cells = cells + own_cells
            for at in range(slice_start[-1], len(places)):
                places[at] += top

            sources = _with_room(sources, source_start[-1] + own_cells * len(inputs))
            for at, (place, first, last) in enumerate(inputs):
                step = 1
                for axis in range(last - 1, first - 1, -1):
                    stride[members[axis]] = step
                    step *= states[members[axis]]
                place += top if at < local_inputs else 0
                own = sources[source_start[-1] + at :]
                _enumerate(clique, 0, states, stride, place, own, len(inputs))
                for axis in range(first, last):
                    stride[members[axis]] = 0
            scope_start.append(len(scope))
            source_start.append(source_start[-1] + own_cells * len(inputs))
            slice_start.append(len(places))
        for bucket in buckets:
            position[order[bucket]] = _PINNED

    return Buckets(
        order.astype(np.uint32),
        rows.astype(np.uint32),
        message.astype(np.uint32),
        end.astype(np.uint32),
        first_cell.astype(np.uint32),
        _packed(scope_start),
        _packed(scope),
        _packed(source_start),
        sources[: source_start[-1]].copy(),
        _packed(slice_start),
    ), Slices(
        _packed(factors),
        _packed(places),
        _packed(pin_start),
        _packed(pins),
        _packed(offset_start),
        offsets[: offset_start[-1]].copy(),
    )


@kernel
def _enumerate(
    axes: list[int], first: int, states: Ints, stride: Ints, base: int, out: Indices, step: int
) -> None:
    """Into every `step`-th place, the position of each joint state of `axes[first:]`."""
    out[0] = base
    done = 1
    for axis in range(len(axes) - 1, first - 1, -1):
        for cell in range(done, done * states[axes[axis]]):
            out[cell * step] = out[(cell - done) * step] + stride[axes[axis]]
        done *= states[axes[axis]]


@kernel
def _with_room(array: Indices, size: int) -> Indices:
    return array if size <= len(array) else np.concatenate((array, np.empty(size, np.uint32)))


@kernel
def _packed(values: list[int]) -> Indices:
    return np.array(values, np.uint32)

"""What the kernels sample, and their state: one Markov chain in each lane of a vector."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmgnn.model.arrays import Floats, Ints, grouped, owners
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.compiled import inlined
from pgmgnn.runtime.simd import LANES, Lanes, lane_array, load, where
from pgmgnn.runtime.streams import Streams, new_streams, random_bits

Singles = NDArray[np.float32]
Indices = NDArray[np.uint32]  # unsigned, which spares numba a test at each use

_LOWEST = -1e15  # sums of such log values still fit in float32


class Target(NamedTuple):
    """A pruned model in float32, with the largest value of each table and unary at 0."""

    state_start: Ints  # (variables + 1,)
    log_states: Floats  # (variables,)
    unary: Singles  # (states,)
    edge_start: Indices  # (factors + 1,)
    edge_variable: Indices  # (edges,)
    edge_stride: Indices  # (edges,)
    first_entry: Ints  # (factors,)
    scale: Singles  # (factors,)
    entry_start: Ints  # (tables + 1,)
    uses: Ints  # (tables,) the factors of each
    log_table: Singles  # (entries,)
    incident_start: Ints  # (variables + 1,)
    incident: Ints  # factors
    neighbour_start: Ints  # (variables + 1,)
    neighbours: Ints
    constant: float  # log Z at beta = 0: the peaks, and the log of the number of states
    steepest: float  # the largest range of a table's or unary's finite values
    hard_penalty: float  # for a zero: more than all the finite values together can make up


def as_target(factors: Factors) -> Target:
    def from_peak(values: Floats, start: Ints) -> tuple[Singles, Floats]:
        peaks = np.maximum.reduceat(values, start[:-1])
        below = values - peaks[owners(start)]
        bounded = np.where(np.isfinite(below), np.maximum(below, _LOWEST), below)
        return bounded.astype(np.float32), peaks

    unary, of_variables = from_peak(factors.unary, factors.state_start)
    log_table, of_tables = from_peak(factors.log_table, factors.entry_start)
    scale = factors.scale.clip(_LOWEST, -_LOWEST) if factors.is_shared else np.ones(len(of_tables))
    peaks = float(of_variables.sum()), float((scale * factors.per_factor(of_tables)).sum())
    incident_start, edges = grouped(factors.edge_variable, factors.num_variables)
    neighbours = factors.neighbours()
    spreads = np.minimum(factors.spreads(), -_LOWEST)
    return Target(
        factors.state_start,
        np.log(factors.cardinalities),
        unary,
        factors.edge_start.astype(np.uint32),
        factors.edge_variable.astype(np.uint32),
        factors.edge_strides().astype(np.uint32),
        factors.first_entries,
        scale.astype(np.float32),
        factors.entry_start,
        np.bincount(factors.per_factor(np.arange(len(of_tables)))),
        log_table,
        incident_start,
        owners(factors.edge_start)[edges],
        neighbours.indptr.astype(np.int64),
        neighbours.indices.astype(np.int64),
        factors.constant + peaks[0] + peaks[1] + float(np.log(factors.cardinalities).sum()),
        float(spreads.max()),
        float(100 + 2 * spreads.sum() + np.log(factors.cardinalities).sum()),
    )


class Chains(NamedTuple):
    """A lane at inverse temperature beta has, up to a constant, the log density

    beta * (the sum of the finite log values at x) - penalty * (the number of zeros at x)
        + (1 - beta) * (the sum of its `reference` at x)
    """

    values: NDArray[np.int32]  # (variables, LANES)
    random: Streams  # (1,)
    # (factors + variables, LANES) each factor's log value, and then each variable's unary
    held: Singles
    # (states, LANES) the log density at beta = 0. Lanes can swap only while it is all zeros.
    reference: Singles


class Tally(NamedTuple):
    """Sums of each block's conditional marginals, which vary far less than its draws.

    Every lane's states are counted. The entries of the first few lanes are counted together.
    """

    states: Singles  # (states, LANES), or empty to count nothing
    entries: Floats  # (entries,), or empty likewise
    lane_weight: Floats  # (counted lanes,)


def start_chains(target: Target, random: np.random.Generator) -> Chains:
    size = len(target.log_states)
    return Chains(
        lane_array(size, np.int32),
        new_streams(random, 1),
        lane_array(len(target.first_entry) + size),
        lane_array(len(target.unary)),
    )


def no_tally() -> Tally:
    return Tally(lane_array(0), np.zeros(0), np.zeros(0))


@inlined
def tempered(log_values: Lanes, beta: Lanes, penalty: Lanes) -> Lanes:
    return where(-np.inf < log_values, beta * log_values, 0.0 - penalty)


@inlined
def uniforms(streams: Streams, scratch: Singles) -> Lanes:
    """A random number between 0 and 1 in each lane. This overwrites the first row of `scratch`."""
    for pair in range(LANES // 2):
        bits = random_bits(streams, 0)
        scratch[0, 2 * pair] = np.int32(bits >> np.uint64(40))
        scratch[0, 2 * pair + 1] = np.int32(bits & np.uint64(2**24 - 1))
    return (load(scratch, 0) + 0.5) * 2.0**-24

"""Buckets in which one large shared table spans the clique, and is nearly all zeros.

The sum of two running totals is such a table. Only its listed entries are visited.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from pgmgnn.methods.elimination.buckets import NO_VARIABLE, Buckets
from pgmgnn.model.arrays import Floats, Ints, lengths, owners
from pgmgnn.model.factors import Beliefs, Factors

# In entries of a dense clique: what a listed entry costs here, and what a bucket does.
_LISTED_WORK = 12
_SETUP_WORK = 30_000


@dataclass(frozen=True)
class SparseBucket:
    factors: Factors
    buckets: Buckets
    bucket: int
    axes: list[int]  # the sparse table's variables
    # For each listed entry, the sum of its values times these strides, one for each axis.
    offsets: Callable[[tuple[int, ...]], Ints]

    def fill_output(self, values: Floats, maximise: bool) -> None:
        scores = self._scores(values)
        (output, rows) = self._output()
        peaks = _peaks(scores, rows, output.stop - output.start)
        if not maximise:
            with np.errstate(divide="ignore"):
                peaks += np.log(np.bincount(rows, _weights(scores, peaks[rows]), len(peaks)))
        values[output] = peaks

    def turn_inputs(self, values: Floats, beliefs: Beliefs) -> None:
        scores = self._scores(values)
        (output, rows) = self._output()
        masses = _weights(scores, _peaks(scores, rows, output.stop - output.start)[rows])
        masses *= values[output][rows] / np.maximum(np.bincount(rows, masses)[rows], 1.0)
        np.add.at(beliefs.states, self._states(), masses)
        for table in self._inputs():
            place, entries = self._locate(table)
            if table >= self.factors.num_factors:
                values[place] = np.bincount(entries, masses, place.stop - place.start)
            elif len(beliefs.entries):
                np.add.at(beliefs.entries[place], entries, masses)

    def _inputs(self) -> list[int]:
        bounds = self.buckets.input_start
        return self.buckets.inputs[bounds[self.bucket] : bounds[self.bucket + 1]].tolist()

    def _states(self) -> Ints:
        variable = int(self.buckets.variable[self.bucket])
        own = tuple(int(one == variable) for one in self.axes)
        return self.factors.state_start[variable] + self.offsets(own)

    def _output(self) -> tuple[slice, Ints]:
        return self._locate(self.factors.num_factors + self.bucket)

    def _scores(self, values: Floats) -> Floats:
        scores = self.factors.unary[self._states()]
        for table in self._inputs():
            place, entries = self._locate(table)
            scale = self.factors.scale[table] if table < self.factors.num_factors else 1
            scores += scale * values[place][entries]
        return scores

    def _locate(self, table: int) -> tuple[slice, Ints]:
        """Where a table lies among the values, and its own entry at each listed one."""
        factors = self.factors
        buckets = self.buckets
        bounds = self.buckets.entry_start
        if table < factors.num_factors:
            first = factors.entry_start[factors.table_of[table]]
        else:
            first = bounds[table] - bounds[factors.num_factors] + len(factors.log_table)
        edges = slice(buckets.scope_start[table], buckets.scope_start[table + 1])
        strides = dict(
            zip(buckets.scopes[edges].tolist(), buckets.strides[edges].tolist(), strict=True)
        )
        entries = self.offsets(tuple(strides.get(variable, 0) for variable in self.axes))
        return slice(first, first + bounds[table + 1] - bounds[table]), entries


def sparse_buckets(factors: Factors, buckets: Buckets) -> dict[int, SparseBucket]:
    if not factors.is_shared or factors.table_sizes.max() < _SETUP_WORK:
        return {}
    listed = np.add.reduceat(np.isfinite(factors.log_table), factors.entry_start[:-1], dtype=int)
    is_sparse = lengths(factors.entry_start) > _SETUP_WORK + _LISTED_WORK * listed
    bucket_of = np.empty(len(buckets.entry_start), np.int64)
    bucket_of[buckets.inputs] = owners(buckets.input_start)
    arities = lengths(buckets.scope_start)
    found = {}

    @cache
    def coordinates(table: int, shape: tuple[int, ...]) -> Ints:
        own = factors.log_table[factors.entry_start[table] : factors.entry_start[table + 1]]
        return np.argwhere(np.isfinite(own).reshape(shape))

    @cache
    def offsets(table: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Ints:
        return coordinates(table, shape) @ strides

    for factor in np.flatnonzero(is_sparse[factors.table_of]).tolist():
        bucket = int(bucket_of[factor])
        scope = factors.scope(factor).tolist()
        spans_clique = len(scope) == 1 + arities[factors.num_factors + bucket]
        if spans_clique and buckets.variable[bucket] != NO_VARIABLE:
            own = partial(offsets, factors.table_of[factor], factors.table(factor).shape)
            found[bucket] = SparseBucket(factors, buckets, bucket, scope, own)
    return found


def _peaks(scores: Floats, rows: Ints, size: int) -> Floats:
    peaks = np.full(size, -np.inf)
    np.maximum.at(peaks, rows, scores)
    return peaks


def _weights(scores: Floats, peaks: Floats) -> Floats:
    return np.exp(scores - np.where(np.isfinite(peaks), peaks, 0))

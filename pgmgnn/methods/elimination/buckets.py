"""The plan of an elimination: which tables meet in which bucket. It holds no values.

Tables are numbered: first the model's factors, then one output per bucket. A bucket adds up its
inputs and sums (or maximises) its variable out. Buckets past the end of the order have no
variable: they only merge what is left, each table into one whose scope holds its own.
"""

from typing import NamedTuple

import numpy as np

from pgmgnn.model.arrays import Floats, Ints, grouped, lengths, owners, products, starts
from pgmgnn.model.cells import entries_of, scale_of
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.compiled import inlined, kernel

NO_VARIABLE = -1
_SETUP_WORK = 150
_WORK_PER_INPUT = 0.125
_TYPICAL_INPUTS = 3


class Buckets(NamedTuple):
    variable: Ints  # (buckets,)
    input_start: Ints  # (buckets + 1,)
    inputs: Ints  # tables
    scope_start: Ints  # (tables + 1,)
    scopes: Ints  # variables
    strides: Ints  # laid out like `scopes`
    entry_start: Ints  # (tables + 1,) were no table shared; `place_of` knows better


def plan_buckets(factors: Factors, order: Ints) -> Buckets:
    """`order` may leave variables out. The factors must be pruned."""
    position = len(order) + np.arange(factors.num_variables, 0, -1)
    position[order] = np.arange(len(order))
    scope_start, scopes, bucket = _trace(factors, order, position)

    left = np.flatnonzero(bucket < 0)
    arities = lengths(scope_start)
    widest_first = left[np.argsort(-arities[left], kind="stable")]
    host = _find_hosts(scope_start, scopes, widest_first)
    hosts = left[host[left] == left]
    bucket[left] = len(order) + np.searchsorted(hosts, host[left])

    is_host = np.zeros(len(bucket), bool)
    is_host[hosts] = True
    scopes = np.concatenate([scopes, scopes[is_host[owners(scope_start)]]])
    scope_start = starts(np.concatenate([arities, arities[hosts]]))
    sizes = products(factors.cardinalities[scopes], scope_start)
    variable = np.concatenate([order, np.full(len(hosts), NO_VARIABLE)])
    strides = factors._replace(edge_start=scope_start, edge_variable=scopes).edge_strides()
    inputs = grouped(bucket, len(variable))
    return Buckets(variable, *inputs, scope_start, scopes, strides, starts(sizes))


@inlined
def place_of(factors: Factors, buckets: Buckets, table: int) -> tuple[int, float]:
    """Where a table starts in the model's tables followed by the outputs, and its scale."""
    num_factors = len(factors.edge_start) - 1
    if table < num_factors:
        return entries_of(factors, table).start, scale_of(factors, table)
    return buckets.entry_start[table] - buckets.entry_start[num_factors] + len(
        factors.log_table
    ), 1.0


def num_values(factors: Factors, buckets: Buckets) -> int:
    """In the model's tables and the outputs together."""
    outputs = buckets.entry_start[-1] - buckets.entry_start[factors.num_factors]
    return len(factors.log_table) + int(outputs)


def bucket_work(factors: Factors, buckets: Buckets) -> Floats:
    """What a pass costs at each bucket, in entries of a typical clique."""
    outputs = lengths(buckets.entry_start[factors.num_factors :])
    cliques = outputs * np.concatenate([factors.cardinalities, [1.0]])[buckets.variable]
    inputs = lengths(buckets.input_start)
    return (cliques + _SETUP_WORK) * (1 + _WORK_PER_INPUT * (inputs - _TYPICAL_INPUTS))


@kernel
def _trace(factors: Factors, order: Ints, position: Ints) -> tuple[Ints, Ints, Ints]:
    """The scope of every table, and the bucket that takes it in (-1 for none)."""
    num_factors = len(factors.edge_start) - 1
    scope_start = list(factors.edge_start)
    scopes = list(factors.edge_variable)
    bucket = np.full(num_factors + len(order), -1)
    # Each bucket's inputs, as a linked list.
    last_input = np.full(len(order), -1)
    previous_input = np.full(len(bucket), -1)
    seen_in = np.full(len(position), -1)
    for table in range(len(bucket)):
        if table >= num_factors:
            step = table - num_factors
            seen_in[order[step]] = step
            source = last_input[step]
            while source >= 0:
                for edge in range(scope_start[source], scope_start[source + 1]):
                    variable = scopes[edge]
                    if seen_in[variable] != step:
                        seen_in[variable] = step
                        # The last variables to go vary fastest. Most of the large tables have them,
                        # so later buckets read long runs in order.
                        slot = len(scopes)
                        scopes.append(variable)
                        while slot > scope_start[-1] and (
                            position[scopes[slot - 1]] > position[variable]
                        ):
                            scopes[slot] = scopes[slot - 1]
                            slot -= 1
                        scopes[slot] = variable
                source = previous_input[source]
            scope_start.append(len(scopes))
        first = len(order)
        for edge in range(scope_start[table], scope_start[table + 1]):
            first = min(first, position[scopes[edge]])
        if first < len(order):
            bucket[table] = first
            previous_input[table] = last_input[first]
            last_input[first] = table
    return np.array(scope_start), np.array(scopes, np.int64), bucket


@kernel
def _find_hosts(scope_start: Ints, scopes: Ints, widest_first: Ints) -> Ints:
    """For each table, the one that it merges into. Tables of under two variables stay apart.

    The hosts on each pair of variables form a linked list, and a table searches its shortest.
    """
    host = np.full(len(scope_start) - 1, -1)
    newest = {-1: 0}
    links = [(0, 0, 0)]  # a host, the link before it, and the length of the list so far
    for table in widest_first:
        scope = scopes[scope_start[table] : scope_start[table + 1]]
        link = -1
        for a in scope:
            for b in scope:
                if a < b:
                    head = newest.get(a << 32 | b, 0)
                    link = head if link < 0 or links[head][2] < links[link][2] else link
        while link > 0:
            other, link, _ = links[link]
            shared = 0
            for edge in range(scope_start[other], scope_start[other + 1]):
                for variable in scope:
                    shared += variable == scopes[edge]
            if shared == len(scope) and (host[table] < 0 or other < host[table]):
                host[table] = other
        if host[table] < 0:
            host[table] = table
            for a in scope:
                for b in scope:
                    if a < b:
                        head = newest.get(a << 32 | b, 0)
                        newest[a << 32 | b] = len(links)
                        links.append((table, head, links[head][2] + 1))
    return host

"""Preparing the structure that rows share for message passing."""

from dataclasses import replace

import numpy as np

from pgmgnn.model.arrays import grouped, products, ranges, starts
from pgmgnn.simplify.conditioning import Conditioning


def merge_rows(conditioning: Conditioning) -> Conditioning:
    """The same rows' models, with each factor merged into one whose scope holds its own.

    Apart, two such factors would be a loop. The axes of each table then go by depth, parents first.
    """
    old = conditioning.structure
    rank = conditioning.depths.argsort(kind="stable").argsort()
    hosts: list[list[int]] = []
    hosts_of: list[set[int]] = [set() for _ in range(old.num_variables)]
    # For each entry of the old tables, the entries of the new ones that it adds to.
    old_entries = [np.zeros(0, np.int64)]
    new_entries = [np.zeros(0, np.int64)]
    host_start = [0]
    for factor in np.argsort(-old.arities, kind="stable").tolist():
        scope = old.scope(factor)
        if not (holders := set.intersection(*(hosts_of[variable] for variable in scope))):
            for variable in scope:
                hosts_of[variable].add(len(hosts))
            holders = {len(hosts)}
            hosts.append(sorted(scope.tolist(), key=rank.__getitem__))
            host_start.append(host_start[-1] + int(old.cardinalities[scope].prod()))
        host = min(holders)
        values = dict(
            zip(hosts[host], np.indices(old.cardinalities[hosts[host]].tolist()), strict=True)
        )
        places = np.ravel_multi_index(
            [values[variable] for variable in scope], old.cardinalities[scope]
        )
        old_entries.append(old.entry_start[factor] + places.ravel())
        new_entries.append(np.arange(host_start[host], host_start[host + 1]))

    edge_start = starts([len(scope) for scope in hosts])
    edge_variable = np.array([variable for scope in hosts for variable in scope], np.int64)
    entry_start = starts(products(old.cardinalities[edge_variable], edge_start))
    structure = old._replace(
        edge_start=edge_start,
        edge_variable=edge_variable,
        entry_start=entry_start,
        log_table=np.zeros(entry_start[-1]),
    )

    # The unaries and the constant follow the tables, and each keeps its one place.
    others = np.arange(len(old.unary) + 1)
    old_values = np.concatenate([*old_entries, old.num_entries + others])
    new_values = np.concatenate([*new_entries, entry_start[-1] + others])
    start, members = grouped(old_values, conditioning.num_values)
    terms = conditioning.sources.terms
    copies = np.diff(start)[terms[:, 2]]
    spread = terms.repeat(copies, axis=0)
    spread[:, 2] = new_values[members[ranges(start[terms[:, 2]], copies)]]
    return replace(
        conditioning, structure=structure, sources=conditioning.sources._replace(terms=spread)
    )

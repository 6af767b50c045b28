"""Applying evidence to many rows: the structure once, and then only the numbers for each row.

A variable that every row observes leaves the structure. Each entry that is left then comes from
the model's tables, shifted by the observed states. A variable with gaps stays in the structure.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmgnn.model.arrays import Flags, Floats, Ints, grouped, owners, products, ranges, starts
from pgmgnn.model.factors import Factors
from pgmgnn.model.rows import GAP, Rows
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.model.simplify.relevance import Posterior
from pgmgnn.model.simplify.submodel import Submodel
from pgmgnn.runtime.compiled import borrowing, kernel


class Sources(NamedTuple):
    """Where a row's *values* come from: the structure's tables, its unaries and its constant."""

    log_table: Floats  # of the relevant factors, each with a table of its own
    # (terms, 3) a term's entry where every observed variable has its first state, its factor, and
    # the value that it adds to
    terms: Ints
    pins: Ints  # (edges to the variables that left, 3) a factor, a column and a stride
    column_variable: Ints  # (columns,) in the structure, or -1
    # The rest is for CPDs that are barren in some rows only. Otherwise it is empty.
    row_log_sums: Floats  # laid out like `log_table`
    column_cpd: Ints  # (columns,)
    arcs: Ints  # (arcs, 2) a CPD and one of its parents' CPDs, the deepest children first
    may_be_barren: Flags  # (factors,)


@dataclass(frozen=True, eq=False)
class Conditioning:
    """`structure` is a pruned model whose tables are still to be filled in."""

    structure: Factors
    sources: Sources
    variables: Ints  # for each variable of the structure, the whole model's
    states: Ints  # for each of its states, the whole model's
    depths: Ints  # for each of its variables, a number that is larger than its parents'
    entries: Ints  # for each entry of `sources.log_table`, the whole model's
    whole_start: Ints  # the whole model's `state_start`
    is_whole: bool  # whether it holds all of the evidence, and so gives Z

    @cached_property
    def all_gaps(self) -> Ints:
        return np.full(self.structure.num_variables, GAP)

    @cached_property
    def num_values(self) -> int:
        return len(self.structure.log_table) + len(self.structure.unary) + 1

    @cached_property
    def num_factors(self) -> int:
        """Those that are relevant. Each gives a row at least one term."""
        return int(self.sources.terms[:, 1].max(initial=0)) + 1

    def expand_states(self, own: Floats, rows: Rows) -> Floats:
        """From each row's probabilities for the structure to those for the whole model."""
        whole = np.zeros((rows.size, self.whole_start[-1]))
        _mark_settled(self.whole_start, rows.variables, cells_of(rows), whole)
        whole[:, self.states] = own
        return whole

    def expand_values(self, own: Ints, rows: Rows) -> Ints:
        """From each row's state of the structure to that of the whole model."""
        whole = np.zeros((rows.size, len(self.whole_start) - 1), np.int64)
        whole[:, rows.variables] = np.maximum(rows.values, 0)
        whole[:, self.variables] = own
        return whole


def cells_of(rows: Rows) -> Ints:
    """The rows' values in the one form that the kernels are compiled for."""
    return np.ascontiguousarray(rows.values, np.int64)


def condition(
    prior: Posterior, rows: Rows, targets: Flags, normalises: bool, needs_log_z: bool
) -> Conditioning:
    """The part of a model without evidence that the targets and these rows' evidence depend on.

    With `normalises`, barren targets have their CPDs' rows scaled to sum to 1.
    """
    is_column = prior.flags(rows.variables)
    is_fixed = prior.flags(rows.variables[~rows.has_gaps])
    needed = ~prior.flags([]) if prior.dag is None else prior.ancestors(targets | is_column)
    fixed = rows.variables[~rows.has_gaps]
    factors = prior.factors.observing(fixed, np.zeros_like(fixed))

    is_whole = True
    if not needs_log_z and (cut_off := _cut_off(factors, needed, is_fixed, targets)).any():
        needed &= ~cut_off
        is_whole = False
    relevant = Submodel.with_entries(factors).subset(needed)
    own = relevant.factors.unshared()
    assert relevant.entries is not None
    entries = relevant.entries[ranges(relevant.factors.first_entries, own.table_sizes)]

    # Which states the tables' zeros rule out depends on the row, so pruning must not see them.
    pruning = prune(own._replace(log_table=np.zeros(len(own.log_table))))
    structure = pruning.factors
    states = relevant.states[pruning.state_target >= 0]
    variables = owners(factors.state_start)[states[structure.state_start[:-1]]]
    num_entries = len(structure.log_table)
    constant = len(structure.unary)
    folded_target = np.where(pruning.folded_target < 0, constant, pruning.folded_target)
    source = np.concatenate([pruning.entry_source, pruning.folded_source])
    target = np.concatenate([np.arange(num_entries), num_entries + folded_target])

    column_of = np.full(factors.num_variables, -1)
    column_of[rows.variables] = np.arange(len(rows.variables))
    members = relevant.variables[own.edge_variable]
    pins = np.stack([owners(own.edge_start), column_of[members], own.edge_strides()], axis=1)
    place_of = np.full(factors.num_variables, -1)
    place_of[variables] = np.arange(len(variables))
    no_arcs = np.zeros((0, 2), np.int64)
    sources = Sources(
        own.log_table,
        np.stack([source, own.entry_factors()[source], target], axis=1),
        pins[is_fixed[members]],
        place_of[rows.variables],
        *(np.zeros(0), np.zeros(0, np.int64), no_arcs, np.zeros(0, bool)),
    )
    depths = variables
    if prior.dag is not None:
        depths = prior.dag.variables_by_depth.argsort()[variables]
        always_relevant = prior.ancestors(is_fixed if normalises else is_fixed | targets)
        sources = _with_barren(sources, prior, rows, needed, entries, always_relevant)
    return Conditioning(
        structure, sources, variables, states, depths, entries, factors.state_start, is_whole
    )


def _cut_off(factors: Factors, needed: Flags, is_fixed: Flags, targets: Flags) -> Flags:
    """The parts that hold no target, and no zero that could make a row impossible."""
    if (targets | is_fixed)[needed].all():
        return np.zeros_like(needed)
    edge_factor = owners(factors.edge_start)
    is_relevant = np.bincount(edge_factor, ~needed[factors.edge_variable], factors.num_factors) == 0
    joins = is_relevant[edge_factor] & ~is_fixed[factors.edge_variable]
    edge_start = starts(np.bincount(edge_factor[joins], minlength=factors.num_factors))
    part = factors._replace(
        edge_start=edge_start, edge_variable=factors.edge_variable[joins]
    ).parts()
    matters = targets.copy()
    matters[factors.edge_variable[joins & factors.has_zero()[edge_factor]]] = True
    return needed & ~is_fixed & (np.bincount(part, matters) == 0)[part]


def _with_barren(
    sources: Sources,
    prior: Posterior,
    rows: Rows,
    needed: Flags,
    entries: Ints,
    always_relevant: Flags,
) -> Sources:
    """Add what a kernel needs to tell which CPDs are barren in a row."""
    dag = prior.dag
    assert dag is not None
    edge_factor = owners(dag.edge_start)
    is_relevant = np.bincount(edge_factor, ~needed[dag.edge_variable], len(dag.child)) == 0
    may_be_barren = ~always_relevant[dag.child[is_relevant]]
    if not may_be_barren.any():
        return sources
    # A CPD that was cut off points past the last one, where the kernel keeps a spare flag.
    cpd_of = np.full(len(needed), is_relevant.sum())
    cpd_of[dag.child[is_relevant]] = np.arange(is_relevant.sum())
    depth = np.argsort(dag.order)
    edges = np.flatnonzero(~always_relevant[dag.edge_variable] & is_relevant[edge_factor])
    edges = edges[np.argsort(-depth[edge_factor[edges]], kind="stable")]
    arcs = np.stack([dag.child[edge_factor[edges]], dag.edge_variable[edges]], axis=1)
    return sources._replace(
        row_log_sums=dag.row_log_sums[entries],
        column_cpd=cpd_of[rows.variables],
        arcs=cpd_of[arcs],
        may_be_barren=may_be_barren,
    )


class Row(NamedTuple):
    """One row's model, which `fill_row` writes."""

    values: Floats  # They start with the tables, the unaries and the constant.
    given: Ints  # (variables,) the value of each, or GAP
    shifts: Ints  # (relevant factors,) from the observed states
    is_barren: Flags  # (relevant factors + 1,)


def blank_row(conditioning: Conditioning, spare_values: int = 0) -> Row:
    num_factors = conditioning.num_factors
    return Row(
        np.empty(conditioning.num_values + spare_values),
        conditioning.all_gaps.copy(),
        np.zeros(num_factors, np.int64),
        np.zeros(num_factors + 1, bool),
    )


@borrowing
def fill_row(sources: Sources, cells: Ints, num_values: int, row: Row) -> None:
    """Write the model of the row that has these cells."""
    values = row.values
    shifts = row.shifts
    is_barren = row.is_barren
    for column in range(len(cells)):
        if sources.column_variable[column] >= 0:
            row.given[sources.column_variable[column]] = cells[column]
    for factor in range(len(shifts)):
        shifts[factor] = 0
    pins = sources.pins
    for pin in range(len(pins)):
        shifts[pins[pin, 0]] += cells[pins[pin, 1]] * pins[pin, 2]

    for factor in range(len(sources.may_be_barren)):
        is_barren[factor] = sources.may_be_barren[factor]
    for column in range(len(sources.column_cpd)):
        if cells[column] != GAP:
            is_barren[sources.column_cpd[column]] = False
    arcs = sources.arcs
    for arc in range(len(arcs)):
        is_barren[np.uint64(arcs[arc, 1])] &= is_barren[np.uint64(arcs[arc, 0])]

    for value in range(num_values):
        values[value] = 0.0
    terms = sources.terms
    for term in range(len(terms)):
        owner = np.uint64(terms[term, 1])
        entry = np.uint64(terms[term, 0] + shifts[owner])
        log_value = sources.log_table[entry]
        if is_barren[owner]:
            log_value -= sources.row_log_sums[entry]
        values[np.uint64(terms[term, 2])] += log_value


@borrowing
def add_counts(
    sources: Sources, row: Row, marginals: Floats, weight: float, counts: Floats
) -> None:
    """Add marginals, laid out like a row's values, to the counts of the entries that gave them."""
    terms = sources.terms
    for term in range(len(terms)):
        factor = np.uint64(terms[term, 1])
        if not row.is_barren[factor]:
            entry = np.uint64(terms[term, 0] + row.shifts[factor])
            counts[entry] += weight * marginals[np.uint64(terms[term, 2])]


@kernel
def _mark_settled(state_start: Ints, variables: Ints, cells: Ints, whole: Floats) -> None:
    """Give probability 1 to each observed state, and to a variable's only state."""
    for variable in range(len(state_start) - 1):
        if state_start[variable + 1] - state_start[variable] == 1:
            for row in range(len(cells)):
                whole[row, state_start[variable]] = 1.0
    for row in range(len(cells)):
        for column in range(len(variables)):
            if cells[row, column] != GAP:
                whole[row, state_start[variables[column]] + cells[row, column]] = 1.0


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

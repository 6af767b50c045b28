"""Rows of evidence as data.

A factor that every row observes in full is counted once. Only the other factors are solved at each
step, and only for the rows that differ in the columns which those factors hold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.learning.data import Counter, Counts, Data, Term
from pgmgnn.learning.noisy import Family, ObservedFamily
from pgmgnn.model.arrays import Flags, Floats, Ints, owners, starts
from pgmgnn.model.dag import Dag
from pgmgnn.model.factors import Factors
from pgmgnn.model.rows import GAP, Rows
from pgmgnn.model.simplify.relevance import Posterior
from pgmgnn.planning.executor import execute
from pgmgnn.planning.questions.counts import CountsQuestion
from pgmgnn.planning.strategy import Strategy
from pgmgnn.runtime.budget import Budget

_BLOCK_CELLS = 2**20  # pairs of a row and a factor


class Structure(NamedTuple):
    """A model whose tables are still to be given. Its factors have no scale but 1."""

    factors: Factors
    child: Ints | None = None  # as in `Model`
    families: Sequence[Family] = ()


def data_of(structure: Structure, rows: Rows, strategy: Strategy, budget: Budget) -> Data:
    """It raises `TimeoutError` if the deadline passes."""
    terms, is_seen = terms_of(structure, rows, budget)
    is_complete = all(isinstance(term, _Counted) for term in terms)
    return Data(terms, float(rows.weights.sum()), is_seen, is_complete, strategy)


def terms_of(structure: Structure, rows: Rows, budget: Budget) -> tuple[list[Term], Flags]:
    """The terms, and which entries some row observes."""
    factors = structure.factors
    rows = rows.distinct()[0]
    is_whole = (rows.values != GAP).all(axis=1)
    counted = np.zeros(len(factors.log_table))
    is_seen = np.zeros(len(counted), bool)
    terms: list[Term] = []
    for chosen in is_whole, ~is_whole:
        if not chosen.any():
            continue
        own = Rows.of(rows.variables, rows.values[chosen], rows.weights[chosen])
        is_fixed = np.zeros(factors.num_variables, bool)
        is_fixed[own.variables[~own.has_gaps]] = True
        is_left = ~_lie_within(factors, is_fixed)
        counted += observed_counts(factors, ~is_left, own, budget)
        is_seen |= observed_counts(factors, is_left, own, budget) > 0
        for family in structure.families:
            if is_fixed[family.scope].all():
                terms.append(ObservedFamily.of(family, factors, own))
                is_left[family.factors] = False
        if is_left.any():
            terms.append(_Solved.of(structure, np.flatnonzero(is_left), own))
    return [_Counted(counted), *terms], is_seen | (counted > 0)


def observed_counts(factors: Factors, chosen: Flags, rows: Rows, budget: Budget) -> Floats:
    """For the chosen factors, the weight of the rows that observe each entry."""
    column_of = np.full(factors.num_variables, -1)
    column_of[rows.variables] = np.arange(len(rows.variables))
    chosen = chosen & _lie_within(factors, column_of >= 0)
    edges = chosen[owners(factors.edge_start)]
    places = column_of[factors.edge_variable[edges]], starts(factors.arities[chosen])
    shape = chosen.sum(), len(rows.variables)
    strides = csr_array((factors.edge_strides()[edges], *places), shape)
    first = factors.first_entries[chosen, None]

    counts = np.zeros(len(factors.log_table))
    size = 1 + _BLOCK_CELLS // (1 + shape[0])
    for begin in range(0, rows.size if shape[0] else 0, size):
        if not budget.has_time():
            raise TimeoutError
        block = rows.take(slice(begin, begin + size))
        values = np.ascontiguousarray(block.values.T, np.int64)
        # A gap makes the entry negative, whatever the other values add.
        values[values == GAP] = -2 * len(counts)
        entries = first + strides @ values
        is_observed = entries >= 0
        weights = np.broadcast_to(block.weights, entries.shape)
        counts += np.bincount(entries[is_observed], weights[is_observed], len(counts))
    return counts


def _lie_within(factors: Factors, variables: Flags) -> Flags:
    outside = ~variables[factors.edge_variable]
    return np.bincount(owners(factors.edge_start), outside, factors.num_factors) == 0


@dataclass(frozen=True, eq=False)
class _Counted:
    size = 1

    entries: Floats

    def counter(self, log_table: Floats, strategy: Strategy) -> Counter:
        is_seen = self.entries > 0
        log_score = float(self.entries[is_seen] @ log_table[is_seen])
        if log_score == -np.inf:
            raise ImpossibleEvidenceError
        return lambda chosen, budget: Counts(log_score, self.entries)


@dataclass(frozen=True, eq=False)
class _Solved:
    """Some factors as a model of their own, on which the executor solves the rows."""

    factors: Factors
    source: Ints  # for each of its first entries, the whole model's; the others are log 1
    dag: Dag | None
    rows: Rows

    @staticmethod
    def of(structure: Structure, chosen: Ints, rows: Rows) -> "_Solved":
        whole = structure.factors
        is_chosen = np.isin(np.arange(whole.num_factors), chosen)
        variables = np.unique(whole.edge_variable[is_chosen[owners(whole.edge_start)]])
        factors, source = whole.subset(variables, chosen)
        dag = None
        if structure.child is not None:
            # A parent whose own CPD is counted elsewhere becomes a root. Every row observes it.
            child = variables.searchsorted(structure.child[chosen])
            roots = np.setdiff1d(np.arange(len(variables)), child)
            factors = _with_blank_unaries(factors, roots)
            blank = factors._replace(log_table=np.zeros(len(factors.log_table)))
            # Learning keeps each distribution normalised, so a barren CPD needs no correction.
            dag = replace(Dag.of(blank, np.append(child, roots)), row_log_sums=blank.log_table)
        columns = np.flatnonzero(np.isin(rows.variables, variables))
        places = variables.searchsorted(rows.variables[columns])
        own = Rows.of(places, rows.values[:, columns], rows.weights).distinct()[0]
        return _Solved(factors, source, dag, own)

    @property
    def size(self) -> int:
        return self.rows.size

    def counter(self, log_table: Floats, strategy: Strategy) -> Counter:
        own_table = np.zeros(len(self.factors.log_table))
        own_table[: len(self.source)] = log_table[self.source]
        prior = Posterior(self.factors._replace(log_table=own_table), self.dag)
        question = CountsQuestion(len(own_table))

        def count(chosen: Ints, budget: Budget) -> Counts:
            rows = self.rows.take(chosen)
            answers = execute(question, prior, rows, strategy, budget)
            if (answers.log_z == -np.inf).any():
                raise ImpossibleEvidenceError
            assert answers.counts is not None
            entries = np.bincount(self.source, answers.counts[: len(self.source)], len(log_table))
            return Counts(float(rows.weights @ answers.log_z), entries.astype(float))

        return count


def _with_blank_unaries(factors: Factors, variables: Ints) -> Factors:
    count = len(variables)
    ends = factors.entry_start[-1] + factors.cardinalities[variables].cumsum()
    entry_start = np.append(factors.entry_start, ends)
    longer = factors._replace(
        edge_start=np.append(factors.edge_start, factors.edge_start[-1] + 1 + np.arange(count)),
        edge_variable=np.append(factors.edge_variable, variables),
        entry_start=entry_start,
        log_table=np.zeros(entry_start[-1]),
    )
    if not factors.is_shared:
        return longer
    table_of = np.append(factors.table_of, len(factors.entry_start) - 1 + np.arange(count))
    return longer._replace(table_of=table_of, scale=np.ones(len(table_of)))

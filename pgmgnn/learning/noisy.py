"""Noisy-OR and noisy-MAX factors, spelt out so that their numbers are tables like any other.

Each parent *draws* a level by a CPD of its own, and so does the leak. A chain of fixed tables takes
the highest. The model grows only linearly with the parents, and what is learned stays noisy.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.sparse import csr_array

from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.learning.data import Counter, Counts
from pgmgnn.model.arrays import Floats, Ints, ranges, starts
from pgmgnn.model.building import Table, build
from pgmgnn.model.domain import Domain
from pgmgnn.model.factors import Factors
from pgmgnn.model.named import Model, Parameter
from pgmgnn.model.rows import Rows
from pgmgnn.model.structured.noisy import NoisyMax, log_cumulative_and_push
from pgmgnn.planning.strategy import Strategy


class Family(NamedTuple):
    """One noisy factor, and the factors that it was spelt out as."""

    position: int
    scope: list[int]  # the parents, and then the child
    first_wins: bool
    draws: list[int]  # the leak's CPD, and then each parent's
    factors: list[int]  # those, and the fixed ones


def spelt_out(model: Model) -> tuple[Model, list[Family]]:
    """The same distribution with no noisy factor. The model's own variables and factors lead."""
    folds = {
        int(position): one.fold
        for one in model.parameters
        if isinstance(one.fold, NoisyMax)
        for position in one.factors
    }
    if not folds:
        return model, []
    scopes, tables, scale = _taken_apart(model)
    sizes = model.domain.cardinalities.tolist()
    children = _children(model, scopes, folds)
    is_network = children is not None
    children = children or []
    fixed = []

    def add(parents: list[int], table: Floats, child: int | None = None) -> int:
        """Add the CPD of this child, or of a new variable, and return that."""
        if child is None:
            child = len(sizes)
            sizes.append(table.shape[-1])
        scopes.append([*parents, child])
        tables.append(table)
        children.append(child)
        return child

    families = []
    for position, fold in folds.items():
        *parents, child = scope = scopes[position]
        first = len(scopes)
        with np.errstate(divide="ignore"):
            levels = [add([], np.log(fold.leak))]
            levels += [
                add([one], np.log(own)) for one, own in zip(parents, fold.draws, strict=True)
            ]
        draws = list(range(first, len(scopes)))
        highest = levels[0]
        for axis in np.argsort(parents).tolist():
            highest = add([highest, levels[1 + axis]], _higher(fold.num_values))
        scopes[position] = [highest, child]
        tables[position] = _higher(fold.num_values)[0, :, :: -1 if fold.first_wins else 1]
        own = [position, *range(first, len(scopes))]
        fixed += [position, *range(first + len(draws), len(scopes))]
        families.append(Family(position, scope, fold.first_wins, draws, own))
    if is_network:
        for variable in np.setdiff1d(np.arange(len(sizes)), children).tolist():
            fixed.append(len(scopes))
            add([], np.full(sizes[variable], -np.log(sizes[variable])), variable)

    scale = np.append(scale, np.ones(len(scopes) - len(scale)))
    child_of = np.array(children) if is_network else None
    whole = build(Domain(np.array(sizes)), scopes, tables, child_of, scale)
    parameters = (*_other_parameters(model), Parameter(np.sort(fixed), 0, is_fixed=True))
    return replace(whole, parameters=parameters), families


def folded_up(model: Model, learned: Model, families: list[Family]) -> Model:
    """The model that was spelt out, with the tables and the draws that were learned."""
    if not families:
        return learned
    scopes, tables, scale = _taken_apart(learned)
    for family in families:
        leak, *draws = (np.exp(learned.factors.table(factor)) for factor in family.draws)
        order = slice(None, None, -1 if family.first_wins else 1)
        scopes[family.position] = family.scope
        tables[family.position] = NoisyMax(
            [own[:, order] for own in draws], leak[order], family.first_wins
        )
    count = model.num_factors
    child = None if model.child is None else model.child[:count]
    whole = build(model.domain, scopes[:count], tables[:count], child, scale[:count])
    noisy = [one for one in whole.parameters if isinstance(one.fold, NoisyMax)]
    return replace(whole, parameters=(*_other_parameters(model), *noisy))


def _other_parameters(model: Model) -> list[Parameter]:
    return [one for one in model.parameters if not isinstance(one.fold, NoisyMax)]


def _taken_apart(model: Model) -> tuple[list[list[int]], list[Table], Floats]:
    """The scopes, tables and scales that `build` would make this model from."""
    factors = model.factors
    count = model.num_factors
    stored = np.split(factors.log_table, factors.entry_start[1:-1])
    table_of = factors.per_factor(np.arange(len(stored)))
    scopes = [factors.scope(factor).tolist() for factor in range(count)]
    tables: list[Table] = [stored[table] for table in table_of[:count]]
    for position, scope, fold in model.wide:
        scopes[position] = scope
        tables[position] = fold
    return scopes, tables, factors.scale[:count] if factors.is_shared else np.ones(count)


def _children(
    model: Model, scopes: list[list[int]], folds: dict[int, NoisyMax]
) -> list[int] | None:
    """Each factor's child, if the model is a Bayesian network.

    Noisy factors with priors on their roots are one, although they were not given as one.
    """
    if model.child is not None:
        return model.child[: len(scopes)].tolist()
    is_cpd = all(len(scope) == 1 or at in folds for at, scope in enumerate(scopes))
    if not is_cpd or any(one.is_fixed or one.is_tied for one in _other_parameters(model)):
        return None
    children = [scope[-1] for scope in scopes]
    if len(set(children)) < len(children):
        return None
    arcs = nx.DiGraph((parent, scope[-1]) for scope in scopes for parent in scope[:-1])
    return children if nx.is_directed_acyclic_graph(arcs) else None


@cache
def _higher(size: int) -> Floats:
    """The log CPD of the higher of two levels."""
    levels = np.arange(size)
    return np.where(np.maximum.outer(levels, levels)[..., None] == levels, 0.0, -np.inf)


@dataclass(frozen=True, eq=False)
class ObservedFamily:
    """A term for a family that every row observes. The draws' counts have a closed form.

    A *cause* is the leak, or a parent in one of its states.
    """

    size = 1

    entries: Ints  # (causes, levels)
    causes: csr_array  # (rows, causes) with a 1 for each that is present
    levels: Ints  # (rows,) the child's
    weights: Floats

    @staticmethod
    def of(family: Family, factors: Factors, rows: Rows) -> "ObservedFamily":
        order = rows.variables.argsort()
        columns = order[rows.variables.searchsorted(family.scope, sorter=order)]
        own = Rows.of(np.array(family.scope), rows.values[:, columns], rows.weights).distinct()[0]
        *sizes, num_levels = factors.cardinalities[family.scope].tolist()
        present = np.c_[np.zeros(own.size, np.int64), own.values[:, :-1]] + starts([1, *sizes])[:-1]
        row_start = present.shape[1] * np.arange(own.size + 1)
        shape = own.size, 1 + sum(sizes)
        causes = csr_array((np.ones(present.size), present.ravel(), row_start), shape)
        entries = ranges(factors.first_entries[family.draws], factors.table_sizes[family.draws])
        child = own.values[:, -1].astype(np.int64)
        levels = num_levels - 1 - child if family.first_wins else child
        return ObservedFamily(entries.reshape(-1, num_levels), causes, levels, own.weights)

    def counter(self, log_table: Floats, strategy: Strategy) -> Counter:
        draws = np.exp(log_table[self.entries])
        below, push = log_cumulative_and_push(draws)
        cells = np.arange(len(self.levels)), self.levels
        # This is the chance that some draw reaches the child's level, given that none passes it.
        reached = -np.expm1(-(self.causes @ push)[cells])
        with np.errstate(divide="ignore"):
            log_score = float(self.weights @ ((self.causes @ below)[cells] + np.log(reached)))
        if log_score == -np.inf:
            raise ImpossibleEvidenceError

        weights = np.zeros((len(self.levels), draws.shape[1]))
        weights[cells] = self.weights
        at_level = -np.expm1(-push) * (self.causes.T @ (weights / reached[:, None]))
        # Otherwise a cause drew a lower level, in proportion to its own chances.
        lower = (self.causes.T @ weights - at_level).clip(min=0)[:, 1:]
        shares = lower / np.maximum(np.exp(below[:, :-1]), np.finfo(float).tiny ** 0.5)
        at_level[:, :-1] += draws[:, :-1] * shares[:, ::-1].cumsum(axis=1)[:, ::-1]
        entries = np.zeros(len(log_table))
        entries[self.entries] = at_level
        return lambda chosen, budget: Counts(log_score, entries)

"""The direction of a Bayesian network: who descends from whom, and how its CPDs are normalised."""

from dataclasses import dataclass

import numpy as np

from pgmgnn.model.arrays import Flags, Floats, Ints, grouped, owners, starts
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.compiled import kernel


@dataclass(frozen=True, eq=False)
class Dag:
    child: Ints  # (factors,) the variable whose CPD each is
    order: Ints  # the factors by depth, so parents come first
    edge_start: Ints
    edge_variable: Ints
    row_log_sums: Floats  # (entries,) files round their numbers, so these are seldom all 0
    # (variables,) the most that a change of the parents' states can move one of its probabilities
    sensitivity: Floats

    @staticmethod
    def of(factors: Factors, child: Ints) -> "Dag":
        start, edges = grouped(factors.edge_variable, factors.num_variables)
        order = _by_depth(factors.arities - 1, child, start, owners(factors.edge_start)[edges])
        tables, first = factors.one_per_table()
        rows, values = cpd_rows(tables, child[first])
        table = np.exp(tables.log_table)
        sizes = factors.cardinalities[child[first]]
        row_log_sums = np.log(np.bincount(rows, table)[rows])

        state_start = starts(sizes)
        states = state_start[tables.entry_factors()] + values
        lowest = np.ones(state_start[-1])
        highest = np.zeros(state_start[-1])
        np.minimum.at(lowest, states, table)
        np.maximum.at(highest, states, table)
        of_tables = np.maximum.reduceat(highest - lowest, state_start[:-1]).clip(0, 1)
        sensitivity = factors.per_factor(of_tables)[child.argsort()]
        scopes = factors.edge_start, factors.edge_variable
        return Dag(child, order, *scopes, row_log_sums, sensitivity)

    @property
    def variables_by_depth(self) -> Ints:
        return self.child[self.order]

    def ancestors(self, variables: Flags) -> Flags:
        """These variables, and all that they descend from."""
        return _pass_up(self.order, self.child, self.edge_start, self.edge_variable, variables)

    def descendants(self, variables: Flags, through: Flags) -> Flags:
        """These variables, and those of `through` that descend from them within it."""
        return self.inherit(variables.astype(float), through.astype(float)) > 0

    def inherit(self, amounts: Floats, shares: Floats) -> Floats:
        """Raise each variable's amount to its share of the largest among its parents."""
        scopes = self.edge_start, self.edge_variable
        return _pass_down(self.order, self.child, *scopes, amounts.copy(), shares)

    def normalise(self, factors: Factors, variables: Flags) -> Factors:
        """The network's own tables, with each row of these variables' CPDs summing to 1."""
        chosen = variables[self.child]
        if not factors.is_shared:
            shift = self.row_log_sums * chosen.repeat(factors.table_sizes)
            return factors._replace(log_table=factors.log_table - shift)
        keys = chosen.astype(np.int64)
        shifts = factors._replace(log_table=self.row_log_sums).regrouped(keys)
        tables, first = shifts.one_per_table()
        shift = shifts.log_table * chosen[first].repeat(tables.table_sizes)
        return shifts._replace(log_table=factors.regrouped(keys).log_table - shift)


def cpd_rows(factors: Factors, child: Ints) -> tuple[Ints, Ints]:
    """For each entry, the first one with the same parents' states, and the child's value."""
    is_child = factors.edge_variable == child[owners(factors.edge_start)]
    entries = np.arange(factors.num_entries)
    edges = np.flatnonzero(is_child)[factors.entry_factors()]
    values = factors.values_at(entries, edges)
    return entries - values * factors.edge_strides()[edges], values


@kernel
def _by_depth(waiting: Ints, child: Ints, start: Ints, members: Ints) -> Ints:
    """Kahn's algorithm. `waiting` counts each CPD's parents."""
    order = np.empty(len(child), np.int64)
    count = 0
    for factor in range(len(child)):
        if waiting[factor] == 0:
            order[count] = factor
            count += 1
    done = 0
    while done < count:
        variable = child[order[done]]
        done += 1
        for factor in members[start[variable] : start[variable + 1]]:
            waiting[factor] -= 1
            if waiting[factor] == 0:
                order[count] = factor
                count += 1
    return order[:count]


@kernel
def _pass_up(order: Ints, child: Ints, edge_start: Ints, members: Ints, given: Flags) -> Flags:
    marked = given.copy()
    for factor in order[::-1]:
        if marked[child[factor]]:
            for edge in range(edge_start[factor], edge_start[factor + 1]):
                marked[members[edge]] = True
    return marked


@kernel
def _pass_down(
    order: Ints, child: Ints, edge_start: Ints, members: Ints, amounts: Floats, shares: Floats
) -> Floats:
    for factor in order:
        own = child[factor]
        for edge in range(edge_start[factor], edge_start[factor + 1]):
            amounts[own] = max(amounts[own], shares[own] * amounts[members[edge]])
    return amounts

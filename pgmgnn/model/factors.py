"""A model as flat arrays, with no names: what all numeric code works on."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgmgnn.model.arrays import (
    Flags,
    Floats,
    Ints,
    lengths,
    owners,
    products,
    ranges,
    ranks,
    starts,
)
from pgmgnn.runtime.memory import require_memory

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Models with fewer entries are solved with a table for each factor, which every method takes.
SHARING_FROM = 2**21


class Factors(NamedTuple):
    """log p(x) + log Z = constant + sum_v unary[v, x_v] + sum_f log_table[f, x_f].

    The vocabulary of the package: a *state* is a (variable, value) pair, an *edge* is a (factor,
    variable) pair and an *entry* is one cell of a factor's table. In a table, the last variable of
    the scope varies fastest. Zeros are -inf. Nothing writes to these arrays.

    Factor f has table f, unless the model `is_shared`. Then it has `scale[f]` times the table
    `table_of[f]`, each table has a factor, and one with zeros has the scale 1. Code that needs a
    value for each factor's each entry asks for the model `unshared`.
    """

    state_start: Ints  # (variables + 1,)
    unary: Floats  # (states,)
    edge_start: Ints  # (factors + 1,)
    edge_variable: Ints  # (edges,)
    entry_start: Ints  # (tables + 1,)
    log_table: Floats  # (entries,)
    constant: float = 0.0
    table_of: Ints = np.zeros(0, np.int64)  # (factors,)
    scale: Floats = np.zeros(0)  # (factors,)

    @staticmethod
    def laid_out(
        cardinalities: Ints, edge_start: Ints, edge_variable: Ints, unary: Floats, tables: Floats
    ) -> "Factors":
        """`tables` has each factor's log values in turn."""
        entry_start = starts(products(cardinalities[edge_variable], edge_start))
        return Factors(starts(cardinalities), unary, edge_start, edge_variable, entry_start, tables)

    @property
    def num_variables(self) -> int:
        return len(self.state_start) - 1

    @property
    def num_factors(self) -> int:
        return len(self.edge_start) - 1

    @property
    def is_shared(self) -> bool:
        return len(self.table_of) > 0

    @property
    def num_entries(self) -> int:
        """With a shared table counted for each of its factors."""
        return int(self.table_sizes.sum()) if self.is_shared else len(self.log_table)

    @property
    def cardinalities(self) -> Ints:
        return lengths(self.state_start)

    @property
    def arities(self) -> Ints:
        return lengths(self.edge_start)

    @property
    def table_sizes(self) -> Ints:
        return self.per_factor(lengths(self.entry_start))

    @property
    def first_entries(self) -> Ints:
        return self.per_factor(self.entry_start[:-1])

    @property
    def num_slots(self) -> int:
        """(edge, state) pairs."""
        return int(self.cardinalities[self.edge_variable].sum())

    def per_factor(self, of_tables: np.ndarray) -> np.ndarray:
        return of_tables[self.table_of] if self.is_shared else of_tables

    def footprint(self, per_entry: float, per_edge: float) -> float:
        """The bytes that a method needs, at these rates. Where tables are shared, slots count."""
        entries = len(self.log_table) + (self.num_slots / 2 if self.is_shared else 0)
        return per_entry * entries + per_edge * len(self.edge_variable)

    def scope(self, factor: int) -> Ints:
        return self.edge_variable[self.edge_start[factor] : self.edge_start[factor + 1]]

    def largest(self, of_states: Floats) -> Floats:
        """For each variable, the largest of its states' values."""
        return np.maximum.reduceat(of_states, self.state_start[:-1])

    def summed(self, of_states: Floats) -> Floats:
        """For each variable, the sum of its states' values."""
        return np.add.reduceat(of_states, self.state_start[:-1])

    def entry_factors(self) -> Ints:
        return owners(self.entry_start)

    def table_maxima(self, entries: Floats | None = None) -> Floats:
        """Of each log table, or of any values that are laid out like them."""
        values = self.log_table if entries is None else entries
        highest = np.maximum.reduceat(values, self.entry_start[:-1])
        if not self.is_shared:
            return highest
        lowest = np.minimum.reduceat(values, self.entry_start[:-1])[self.table_of]
        return self.scale * np.where(self.scale < 0, lowest, highest[self.table_of])

    def scaled(self, temperature: float) -> "Factors":
        """Every log value divided by `temperature`."""
        unary = self.unary / temperature
        table = self.log_table / temperature
        return self._replace(unary=unary, log_table=table, constant=self.constant / temperature)

    def softened(self, penalty: float) -> "Factors":
        """Each zero of a table becomes that table's highest value less `penalty`."""
        table = self.log_table
        peaks = self.table_maxima()[self.entry_factors()]
        return self._replace(log_table=np.where(np.isfinite(table), table, peaks - penalty))

    def has_zero(self) -> Flags:
        lowest = np.minimum.reduceat(self.log_table, self.entry_start[:-1])
        return self.per_factor(lowest == -np.inf)

    def spreads(self) -> Floats:
        """The range of the finite values of each table, and then of each variable's unary."""
        values = np.concatenate([self.log_table, self.unary])
        first = np.concatenate([self.entry_start[:-1], len(self.log_table) + self.state_start[:-1]])
        lowest = np.minimum.reduceat(np.where(np.isfinite(values), values, np.inf), first)
        spreads = np.maximum.reduceat(values, first) - lowest
        if not self.is_shared:
            return spreads
        of_unaries = spreads[len(self.entry_start) - 1 :]
        return np.concatenate([np.abs(self.scale) * spreads[self.table_of], of_unaries])

    def edge_strides(self) -> Ints:
        """How many entries apart two consecutive states of each edge's variable lie."""
        sizes = self.cardinalities[self.edge_variable]
        strides = np.ones_like(sizes)
        arities = self.arities
        last = self.edge_start[1:] - 1
        for back in range(1, arities.max(initial=0)):
            edges = last[arities > back] - back
            strides[edges] = strides[edges + 1] * sizes[edges + 1]
        return strides

    def values_at(self, entries: Ints, edges: Ints) -> Ints:
        """The value that each of these edges' variables has at an entry of its factor's table."""
        places = entries - self.entry_start[owners(self.edge_start)][edges]
        return places // self.edge_strides()[edges] % self.cardinalities[self.edge_variable][edges]

    def slot_states(self) -> Ints:
        """For each (edge, state) pair, in the order of the edges, the state."""
        return self.states_of(self.edge_variable)

    def neighbours(self) -> "csr_array":
        """Which variables share a factor, as a sparse matrix."""
        from scipy.sparse import csr_array

        shares = np.ones(len(self.edge_variable), bool)
        shape = (self.num_factors, self.num_variables)
        incidence = csr_array((shares, self.edge_variable, self.edge_start), shape=shape)
        return (incidence.T @ incidence).tocsr()

    def parts(self) -> Ints:
        """The number of each variable's connected component, in the order of first variables."""
        from pgmgnn.model.union_find import components  # reading a model should not load numba

        return components(self.num_variables, self.edge_start, self.edge_variable)

    def table(self, factor: int) -> Floats:
        """A factor's log values, with one axis per variable."""
        scope = self.scope(factor)
        own = self.table_of[factor] if self.is_shared else factor
        table = self.log_table[self.entry_start[own] : self.entry_start[own + 1]]
        if self.is_shared and self.scale[factor] != 1:
            table = self.scale[factor] * table
        return table.reshape(self.state_start[scope + 1] - self.state_start[scope])

    def tables(self) -> Iterator[tuple[Ints, Floats]]:
        return ((self.scope(factor), self.table(factor)) for factor in range(self.num_factors))

    def selected_entries(self, values: Ints) -> Ints:
        """Each factor's entry, for one value per variable."""
        steps = values[self.edge_variable] * self.edge_strides()
        return self.first_entries + lengths(starts(steps)[self.edge_start])

    def log_score(self, values: Ints) -> float:
        unary = self.unary[self.state_start[:-1] + values].sum()
        terms = self.log_table[self.selected_entries(values)]
        return float(
            self.constant + unary + (terms * self.scale if self.is_shared else terms).sum()
        )

    def observing(self, variables: ArrayLike, values: ArrayLike) -> "Factors":
        """The same model with every other state of these variables at zero."""
        variables = np.asarray(variables, np.int64)
        unary = self.unary.copy()
        observed = self.state_start[variables] + np.asarray(values, np.int64)
        unary[self.states_of(variables)] = -np.inf
        unary[observed] = self.unary[observed]
        return self._replace(unary=unary)

    def with_ones(self, scope: Ints) -> "Factors":
        """The same model with one more factor, whose table comes last and holds only ones."""
        size = int(self.cardinalities[scope].prod())
        longer = self._replace(
            edge_start=np.append(self.edge_start, self.edge_start[-1] + len(scope)),
            edge_variable=np.append(self.edge_variable, scope),
            entry_start=np.append(self.entry_start, self.entry_start[-1] + size),
            log_table=np.append(self.log_table, np.zeros(size)),
        )
        if not self.is_shared:
            return longer
        table_of = np.append(self.table_of, len(self.entry_start) - 1)
        return longer._replace(table_of=table_of, scale=np.append(self.scale, 1.0))

    def states_of(self, variables: Ints) -> Ints:
        first = self.state_start[variables]
        return ranges(first, self.state_start[variables + 1] - first)

    def subset(self, variables: Ints, factors: Ints) -> tuple["Factors", Ints]:
        """These variables, in rising order, and these factors over them, with no constant.

        Also returns where each of its entries comes from.
        """
        first_edge = self.edge_start[factors]
        arities = self.edge_start[factors + 1] - first_edge
        piece = self._replace(
            state_start=starts(self.state_start[variables + 1] - self.state_start[variables]),
            unary=self.unary[self.states_of(variables)],
            edge_start=starts(arities),
            edge_variable=variables.searchsorted(self.edge_variable[ranges(first_edge, arities)]),
            constant=0.0,
        )
        tables = self.table_of[factors] if self.is_shared else factors
        sizes = self.entry_start[tables + 1] - self.entry_start[tables]
        layout = TableLayout(sizes)
        if self.is_shared:
            layout = TableLayout.economical(
                sizes, lambda: tables, self.scale[factors], piece.num_slots
            )
        source = layout.entries_from(self.entry_start[tables])
        return layout.fill(piece, self.log_table[source]), source

    def unshared(self) -> "Factors":
        """The same model, with a table for each factor."""
        if not self.is_shared:
            return self
        require_memory(32 * self.num_entries, "this method, which has a table for each factor,")
        layout = TableLayout(self.table_sizes, scale=self.scale)
        return layout.fill(self, self.log_table[layout.entries_from(self.first_entries)])

    def pooled(self, of_unshared: Floats) -> Floats:
        """Values for the entries of the model `unshared`, summed over each table's factors."""
        if not self.is_shared:
            return of_unshared
        sums = np.zeros(len(self.log_table))
        np.add.at(sums, ranges(self.first_entries, self.table_sizes), of_unshared)
        return sums

    def regrouped(self, keys: Ints) -> "Factors":
        """The same model, in which factors have one table only if they have one key as well."""
        if not self.is_shared:
            return self
        layout = TableLayout.shared(self.table_sizes, ranks(keys, self.table_of), self.scale)
        return layout.fill(self, self.log_table[layout.entries_from(self.first_entries)])

    def one_per_table(self) -> tuple["Factors", Ints]:
        """The model of only the first factor of each table, not scaled; and those factors."""
        if not self.is_shared:
            return self, np.arange(self.num_factors)
        first = np.unique(self.table_of, return_index=True)[1]
        arities = self.arities[first]
        scopes = starts(arities), self.edge_variable[ranges(self.edge_start[first], arities)]
        tables = self.entry_start, self.log_table
        return Factors(self.state_start, self.unary, *scopes, *tables), first


class TableLayout(NamedTuple):
    """Which tables a new model stores for its factors."""

    sizes: Ints  # (tables,)
    stored: Ints | slice = slice(None)  # for each table, one of its factors
    table_of: Ints = np.zeros(0, np.int64)
    scale: Floats = np.zeros(0)  # (factors,) or empty for ones

    @staticmethod
    def shared(sizes: Ints, keys: Ints, scale: Floats) -> "TableLayout":
        """From each factor's size, key and scale. There is one table for each key."""
        _, stored, table_of = np.unique(keys, return_index=True, return_inverse=True)
        return TableLayout(sizes[stored], stored, table_of, scale)

    @staticmethod
    def economical(
        sizes: Ints, keys: Callable[[], Ints], scale: Floats, num_slots: int
    ) -> "TableLayout":
        if (total := sizes.sum()) > SHARING_FROM:
            layout = TableLayout.shared(sizes, keys(), scale)
            if is_worth_sharing(total, layout.sizes.sum(), num_slots):
                return layout
        return TableLayout(sizes, scale=scale)

    def entries_from(self, first_entries: Ints) -> Ints:
        """Where to copy the tables from, given where each factor's starts."""
        return ranges(first_entries[self.stored], self.sizes)

    def fill(self, structure: Factors, values: Floats) -> Factors:
        """`values`, which this may overwrite, are the stored tables before scaling."""
        scale = self.scale
        if len(scale) and not len(self.table_of):
            if (scale != 1).any():
                values *= scale.repeat(self.sizes)
            scale = scale[:0]
        return structure._replace(
            entry_start=starts(self.sizes), log_table=values, table_of=self.table_of, scale=scale
        )


def is_worth_sharing(entries: int, stored: int, slots: int) -> bool:
    """Whether it saves most of the memory that solving a model takes."""
    return entries > 2 * (stored + slots)


def side_by_side(models: Sequence[Factors]) -> Factors:
    """One model whose independent parts are the given ones."""
    if len(models) == 1:
        return models[0]
    models = [model.unshared() for model in models]
    first = starts([model.num_variables for model in models])
    return Factors(
        starts(np.concatenate([model.cardinalities for model in models])),
        np.concatenate([model.unary for model in models]),
        starts(np.concatenate([model.arities for model in models])),
        np.concatenate([model.edge_variable + first[at] for at, model in enumerate(models)]),
        starts(np.concatenate([model.table_sizes for model in models])),
        np.concatenate([model.log_table for model in models]),
        sum(model.constant for model in models),
    )


class Beliefs(NamedTuple):
    """Probabilities, laid out like `Factors.unary` and `Factors.log_table`.

    A shared table holds the sum over its factors. `entries` is empty where nobody asked for it.
    """

    states: Floats
    entries: Floats

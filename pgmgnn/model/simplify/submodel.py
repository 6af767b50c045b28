"""A piece of a model that remembers its place, however many steps cut it out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pgmgnn.model.arrays import Flags, Ints, grouped, owners
from pgmgnn.model.factors import Factors
from pgmgnn.model.simplify.pruning import Pruning, prune

_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Submodel:
    factors: Factors
    whole_start: Ints  # the whole model's `state_start`
    states: Ints  # for each of its own states, the whole model's
    certain: Ints  # the whole model's states that pruning settled on
    # These two are kept only if asked for. The first has the whole model's entry for each of its
    # own. The second pairs each entry that pruning folded away with the whole model's state that
    # it went to, or with -1 where it became certain.
    entries: Ints | None = None
    folded: Ints | None = None  # (2, entries)

    @staticmethod
    def of(factors: Factors) -> "Submodel":
        return Submodel(factors, factors.state_start, np.arange(len(factors.unary)), _NONE)

    @staticmethod
    def with_entries(factors: Factors) -> "Submodel":
        """The whole model, ready to be cut and pruned once with its entries tracked."""
        return replace(Submodel.of(factors), entries=np.arange(len(factors.log_table)))

    @staticmethod
    def of_pruning(pruning: Pruning) -> "Submodel":
        free = pruning.state_target >= 0
        states = np.flatnonzero(free), np.flatnonzero(pruning.possible & ~free)
        return Submodel(pruning.factors, pruning.original.state_start, *states)

    @cached_property
    def variables(self) -> Ints:
        """For each of its own variables, the whole model's."""
        return self._variables_of(self.states[self.factors.state_start[:-1]])

    @property
    def settled(self) -> Ints:
        return self._variables_of(self.certain)

    def pruned(self) -> "Submodel":
        pruning = prune(self.factors)
        inner = Submodel.of_pruning(pruning)
        certain = np.concatenate([self.certain, self.states[inner.certain]])
        pruned = Submodel(inner.factors, self.whole_start, self.states[inner.states], certain)
        if self.entries is None:
            return pruned
        targets = np.append(pruned.states, -1)[pruning.folded_target]
        folded = np.stack([self.entries[pruning.folded_source], targets])
        return replace(pruned, entries=self.entries[pruning.entry_source], folded=folded)

    def within(self, outer: "Submodel") -> "Submodel":
        """This piece of `outer`'s own model, as a piece of the model that `outer` was cut from."""
        states = outer.states[self.states]
        return Submodel(self.factors, outer.whole_start, states, outer.states[self.certain])

    def subset(self, variables: Flags) -> "Submodel":
        """Some of its own variables, and the factors that lie wholly among them."""
        if variables.all():
            return self
        factors = self.factors
        inside = np.ones(factors.num_factors, bool)
        inside[owners(factors.edge_start)[~variables[factors.edge_variable]]] = False
        piece = self._piece(np.flatnonzero(variables), np.flatnonzero(inside))
        own = piece.factors._replace(constant=factors.constant)
        return replace(piece, factors=own, certain=self.certain, folded=self.folded)

    def split(self, group: Ints) -> list["Submodel"]:
        """One piece for each group 0, 1, ... of the variables of a pruned model.

        No factor may join two groups. The constant, and what is settled, go to none of them.
        """
        factors = self.factors
        count = group.max(initial=-1) + 1
        if count == 1:
            return [replace(self, factors=factors._replace(constant=0.0), certain=_NONE)]
        first, variables = grouped(group, count)
        start, members = grouped(group[factors.edge_variable[factors.edge_start[:-1]]], count)
        return [
            self._piece(variables[first[at] : first[at + 1]], members[start[at] : start[at + 1]])
            for at in range(count)
        ]

    def place(self, values: Ints, whole: Ints) -> None:
        """Write one state, or rows of them, and what is settled, into the whole model's."""
        first = self.factors.state_start[:-1]
        value_of = self.states - np.repeat(
            self.whole_start[self.variables], self.factors.cardinalities
        )
        is_renamed = value_of[self.factors.state_start[1:] - 1] >= self.factors.cardinalities
        whole[..., self.variables] = values
        renamed = value_of[first[is_renamed] + values[..., is_renamed]]
        whole[..., self.variables[is_renamed]] = renamed
        self.settle(whole)

    def settle(self, whole: Ints) -> None:
        whole[..., self.settled] = self.certain - self.whole_start[self.settled]

    def expand_values(self, values: Ints) -> Ints:
        """One state, or rows of them, of the whole model. What it knows nothing of gets 0."""
        whole = np.zeros((*values.shape[:-1], len(self.whole_start) - 1), np.int64, order="F")
        self.place(values, whole)
        return whole

    def _piece(self, variables: Ints, factors: Ints) -> "Submodel":
        states = self.states[self.factors.states_of(variables)]
        piece, source = self.factors.subset(variables, factors)
        entries = None if self.entries is None else self.entries[source]
        return Submodel(piece, self.whole_start, states, _NONE, entries)

    def _variables_of(self, states: Ints) -> Ints:
        return self.whole_start.searchsorted(states, side="right") - 1

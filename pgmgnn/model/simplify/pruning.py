"""Removing the states that evidence and zeros rule out, by generalised arc consistency.

This reaches the same zeros as belief propagation would. After it every message is finite, so no
message-passing code has to subtract -inf.
"""

from dataclasses import dataclass

import numpy as np

from pgmgnn.costs import COSTS
from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.model.arrays import Flags, Floats, Ints, owners, ranks, starts
from pgmgnn.model.cells import entries_of, scale_of, scope_of
from pgmgnn.model.factors import Beliefs, Factors, TableLayout
from pgmgnn.model.simplify.consistency import supported_states
from pgmgnn.runtime.compiled import kernel
from pgmgnn.runtime.memory import require_memory

# Where a state goes when it has no place in the pruned model.
_CERTAIN = -1
_IMPOSSIBLE = -2
_BYTES_PER_ENTRY = 24


@dataclass(frozen=True)
class Pruning:
    """`factors` has the same Z as `original`, without its settled variables and unary factors."""

    original: Factors
    factors: Factors
    state_target: Ints  # for each of the original's states, the pruned model's
    entry_source: Ints  # for each of the pruned model's entries, the original's
    # A factor that is down to one free variable, or none, adds to a unary or the constant.
    folded_source: Ints  # entries
    folded_target: Ints  # as in `state_target`

    @property
    def possible(self) -> Flags:
        return self.state_target != _IMPOSSIBLE

    def expand_states(self, probabilities: Floats) -> Floats:
        return np.concatenate([probabilities, [0.0, 1.0]])[self.state_target]

    def expand(self, beliefs: Beliefs, certain: float = 1.0) -> Beliefs:
        """With 0 for the states that are `certain`, this carries a gradient back too."""
        states = np.concatenate([beliefs.states, [0.0, certain]])
        entries = np.zeros(len(self.original.log_table))
        np.add.at(entries, self.entry_source, beliefs.entries)
        np.add.at(entries, self.folded_source, states[self.folded_target])
        return Beliefs(states[self.state_target], entries)

    def expand_values(self, values: Ints) -> Ints:
        chosen = np.zeros(len(self.factors.unary))
        chosen[self.factors.state_start[:-1] + values] = 1.0
        return np.flatnonzero(self.expand_states(chosen)) - self.original.state_start[:-1]

    def restrict_values(self, values: Ints) -> Ints:
        """Undoes `expand_values`. A state that was ruled out becomes the first that is not."""
        targets = self.state_target[self.original.state_start[:-1] + values]
        targets = targets[targets >= 0]
        variables = owners(self.factors.state_start)[targets]
        restricted = np.zeros(self.factors.num_variables, np.int64)
        restricted[variables] = targets - self.factors.state_start[variables]
        return restricted


def prune(factors: Factors) -> Pruning:
    """Raises `ImpossibleEvidenceError` if a variable is left with no state."""
    possible = supported_states(factors)
    counts = np.add.reduceat(possible, factors.state_start[:-1], dtype=np.int64)
    if not counts.all():
        raise ImpossibleEvidenceError
    free = counts > 1

    edge_factor = owners(factors.edge_start)
    free_edges = free[factors.edge_variable]
    arities = np.bincount(edge_factor[free_edges], minlength=factors.num_factors)
    kept = arities > 1
    kept_edges = free_edges & kept[edge_factor]
    edge_start = starts(arities[kept])
    state_start = starts(counts[free])
    place = free.cumsum() - 1
    edge_variable = place[factors.edge_variable[kept_edges]]
    kept_sizes = counts[factors.edge_variable[kept_edges]]
    layout = TableLayout(np.multiply.reduceat(kept_sizes, edge_start[:-1]))
    if factors.is_shared:
        layout = TableLayout.economical(
            layout.sizes,
            lambda: _table_keys(factors, possible, counts, kept),
            factors.scale[kept],
            kept_sizes.sum(),
        )
    require_memory(_BYTES_PER_ENTRY * layout.sizes.sum(), "applying the evidence")
    entry_source = _surviving(factors, possible, kept.nonzero()[0][layout.stored], layout.sizes)

    sizes = np.ones(factors.num_factors, np.int64)
    lone_edges = free_edges & ~kept_edges
    sizes[edge_factor[lone_edges]] = counts[factors.edge_variable[lone_edges]]
    source, target = np.empty((2, sizes[~kept].sum()), np.int64)
    state_target = np.empty(len(possible), np.int64)
    values = np.zeros(state_start[-1] + 2)
    _number_states(factors, possible, free, state_target, values)
    folded = (~kept).nonzero()[0]
    steep = float(COSTS.steep_log_value)
    shared = _fold(factors, state_target, folded, steep, source, target, values)
    constant = factors.constant + shared + float(values[_CERTAIN])
    if constant == -np.inf:
        raise ImpossibleEvidenceError

    structure = factors._replace(
        state_start=state_start,
        unary=values[:_IMPOSSIBLE],
        edge_start=edge_start,
        edge_variable=edge_variable,
        constant=constant,
    )
    pruned = layout.fill(structure, factors.log_table[entry_source])
    if not pruned.is_shared:
        constant += _take_huge_peaks(pruned.log_table, pruned.entry_start)
        pruned = pruned._replace(constant=constant)
    return Pruning(factors, pruned, state_target, entry_source, source, target)


def _take_huge_peaks(log_values: Floats, start: Ints) -> float:
    """Lower to 0, in place, each run's peak that is huge and finite. Gives the sum of those."""
    peaks = np.maximum.reduceat(log_values, start[:-1])
    is_huge = np.abs(peaks) > COSTS.steep_log_value
    if not is_huge.any():
        return 0.0
    peaks = np.where(is_huge & np.isfinite(peaks), peaks, 0.0)
    log_values -= peaks[owners(start)]
    return float(peaks.sum())


def _table_keys(factors: Factors, possible: Flags, counts: Ints, kept: Flags) -> Ints:
    """The kept factors go on sharing a table if their variables are left with the same values."""
    keys = factors.table_of[kept]
    members = factors.edge_variable[kept.repeat(factors.arities)]
    narrowed = np.unique(members[(counts < factors.cardinalities)[members]])
    if not len(narrowed):
        return keys
    bounds = factors.state_start
    kinds: dict[bytes, int] = {}
    kind = np.zeros(factors.num_variables, np.int64)
    for variable in narrowed.tolist():
        left = possible[bounds[variable] : bounds[variable + 1]].tobytes()
        kind[variable] = kinds.setdefault(left, 1 + len(kinds))
    arities = factors.arities[kept]
    first_edges = factors.edge_start[:-1][kept]
    for axis in range(arities.max()):
        has_axis = arities > axis
        of_axis = np.zeros_like(keys)
        of_axis[has_axis] = kind[factors.edge_variable[first_edges[has_axis] + axis]]
        keys = ranks(keys, of_axis)
    return keys


@kernel
def _number_states(
    factors: Factors, possible: Flags, free: Flags, state_target: Ints, values: Floats
) -> None:
    """Give each state its target, and add its unary to the value there."""
    count = 0
    for variable in range(len(free)):
        is_free = free[variable]
        first = np.uint64(factors.state_start[variable])
        for state in range(first, np.uint64(factors.state_start[variable + 1])):
            target = count if is_free else _CERTAIN
            state_target[state] = target if possible[state] else _IMPOSSIBLE
            if possible[state]:
                values[target] += factors.unary[state]
                count += is_free


@kernel
def _fold(
    factors: Factors,
    state_target: Ints,
    folded: Ints,
    steep: float,
    source: Ints,
    target: Ints,
    values: Floats,
) -> float:
    """Add factors of at most one free variable to `values`, and list their entries and targets.

    A huge value that all of a factor's terms share would swallow the other factors' terms. So a
    peak that is past `steep` is taken out, and the sum of those is returned.
    """
    bounds = factors.state_start
    listed = 0
    shared = 0.0
    for factor in folded:
        entry = entries_of(factors, factor).start
        stride = 1
        free = -1
        step = 0
        for edge in range(factors.edge_start[factor + 1] - 1, factors.edge_start[factor] - 1, -1):
            variable = factors.edge_variable[edge]
            state = bounds[variable]
            while state_target[state] == _IMPOSSIBLE:
                state += 1
            if state_target[state] == _CERTAIN:
                entry += (state - bounds[variable]) * stride
            else:
                free = variable
                step = stride
            stride *= bounds[variable + 1] - bounds[variable]

        first = listed
        if free < 0:
            source[listed] = entry
            target[listed] = _CERTAIN
            listed += 1
        else:
            for state in range(bounds[free], bounds[free + 1]):
                if state_target[state] >= 0:
                    source[listed] = entry + (state - bounds[free]) * step
                    target[listed] = state_target[state]
                    listed += 1

        scale = scale_of(factors, factor)
        peak = -np.inf
        for term in range(np.uint64(first), np.uint64(listed)):
            peak = max(peak, scale * factors.log_table[np.uint64(source[term])])
        peak = peak if steep < abs(peak) < np.inf else 0.0
        shared += peak
        for term in range(np.uint64(first), np.uint64(listed)):
            values[target[term]] += scale * factors.log_table[np.uint64(source[term])] - peak
    return shared


@kernel
def _surviving(factors: Factors, possible: Flags, chosen: Ints, sizes: Ints) -> Ints:
    """The entries of the chosen factors whose states are all possible. `sizes` counts them."""
    total = 0
    for size in sizes:
        total += size
    entries = np.empty(total, np.int64)
    first = 0
    bounds = factors.state_start
    for factor in chosen:
        scope = scope_of(factors, factor)
        entries[first] = entries_of(factors, factor).start
        listed = 1
        stride = 1
        for axis in range(len(scope) - 1, -1, -1):
            # The list so far is repeated for each possible value, and shifted to the first last.
            states = range(bounds[scope[axis]], bounds[scope[axis] + 1])
            copies = 0
            shift = 0
            for state in states:
                if possible[state]:
                    offset = (state - states.start) * stride
                    if copies:
                        for at in range(first, first + listed):
                            entries[np.uint64(at + copies * listed)] = (
                                entries[np.uint64(at)] + offset
                            )
                    else:
                        shift = offset
                    copies += 1
            for at in range(first, first + listed):
                entries[np.uint64(at)] += shift
            listed = listed * copies
            stride = stride * len(states)
        first += listed
    return entries

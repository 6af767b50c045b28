"""More models of a family, made from one of its members.

A variation gets labels of its own, so it is a true example even where it strays from the family.
The networks do not depend on the order of variables or states, so reordering would teach nothing.
"""

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.model.arrays import Flags, Floats, Ints, lengths, owners, ranges, ranks
from pgmgnn.model.factors import Factors
from pgmgnn.propagation.modes import two_modes
from pgmgnn.simplify.pruning import prune

# These bound the share of the variables that a variation observes.
_LEAST_OBSERVED, _MOST_OBSERVED = 0.01, 0.3


def resampled(factors: Factors, random: np.random.Generator) -> Factors:
    """Draw each unary table anew from the model's own, and half of the time the others too.

    A table is replaced by one of its shape. Tables with zeros stay, so the model stays possible.
    """
    is_drawn = ~factors.has_zero() & ((factors.arities == 1) | (random.random() < 0.5))
    is_positive = np.minimum.reduceat(factors.unary, factors.state_start[:-1]) > -np.inf
    return factors._replace(
        unary=_redrawn(
            factors.unary, factors.state_start, factors.cardinalities, is_positive, random
        ),
        log_table=_redrawn(
            factors.log_table, factors.entry_start, _shapes(factors), is_drawn, random
        ),
    )


def _shapes(factors: Factors) -> Ints:
    """Number the factors so that those with one shape have one number."""
    keys = factors.arities
    for axis in range(factors.arities.max(initial=0)):
        has_axis = factors.arities > axis
        sizes = np.zeros_like(keys)
        edges = factors.edge_start[:-1][has_axis] + axis
        sizes[has_axis] = factors.cardinalities[factors.edge_variable[edges]]
        keys = ranks(keys, sizes)
    return keys


def _redrawn(
    values: Floats, start: Ints, kinds: Ints, is_drawn: Flags, random: np.random.Generator
) -> Floats:
    source = np.arange(len(kinds))
    for kind in np.unique(kinds[is_drawn]):
        alike = np.flatnonzero(is_drawn & (kinds == kind))
        source[alike] = random.choice(alike, len(alike))
    return values[ranges(start[source], lengths(start))]


def with_findings(factors: Factors, random: np.random.Generator) -> Factors:
    """Observe a few variables, each in a state that is drawn from BP's belief."""
    pruning = prune(factors)
    beliefs = pruning.expand_states(two_modes(pruning.factors).mixed)
    share = np.exp(random.uniform(np.log(_LEAST_OBSERVED), np.log(_MOST_OBSERVED)))
    count = max(1, round(share * factors.num_variables))
    variables = random.choice(factors.num_variables, count, replace=False)
    chances = [beliefs[slice(*factors.state_start[[at, at + 1]])] for at in variables]
    values = [random.choice(len(own), p=own / own.sum()) for own in chances]
    # The states were drawn apart, so together they may break a constraint. Fewer may not.
    while count:
        observed = factors.observing(variables[:count], values[:count])
        try:
            prune(observed)
        except ImpossibleEvidenceError:
            count //= 2
        else:
            return observed
    return factors


def within(factors: Factors, most_slots: int, random: np.random.Generator) -> Factors:
    """Give the model itself, or if it is too large to learn from, a connected piece of it."""
    if factors.num_slots <= most_slots:
        return factors.unshared()
    centre = random.choice(factors.edge_variable)
    nearest = breadth_first_order(factors.neighbours(), centre, return_predecessors=False)
    slots = np.bincount(factors.edge_variable)[nearest] * factors.cardinalities[nearest]
    is_kept = np.zeros(factors.num_variables, bool)
    is_kept[nearest[slots.cumsum() <= most_slots]] = True
    is_inside = np.ones(factors.num_factors, bool)
    is_inside[owners(factors.edge_start)[~is_kept[factors.edge_variable]]] = False
    return factors.subset(np.flatnonzero(is_kept), np.flatnonzero(is_inside))[0].unshared()

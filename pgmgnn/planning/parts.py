"""Connected parts. Each is solved alone, so that none can change the answer of another."""

from contextlib import suppress

import numpy as np

from pgmgnn.costs import COSTS
from pgmgnn.errors import TooLargeError
from pgmgnn.methods.elimination.method import limited
from pgmgnn.methods.elimination.reduction import fringe
from pgmgnn.model.arrays import Flags
from pgmgnn.model.simplify.relevance import Posterior, connected_to
from pgmgnn.model.simplify.submodel import Submodel
from pgmgnn.runtime.budget import FIXED_WORK, Budget


def requisite(
    posterior: Posterior, targets: Flags, with_entries: bool = False
) -> tuple[Submodel, bool]:
    """The pruned model that the targets depend on, and whether it holds all of the evidence."""
    model = posterior.ancestral(targets, with_entries)
    connected = connected_to(model, targets)
    if connected.all():
        return model, True
    # The evidence in a part that is dropped must still be possible, as far as is cheap to tell.
    dropped = model.subset(~connected).factors
    if dropped.has_zero().any():
        with suppress(TooLargeError):
            limited(COSTS.cheap_work).mode(dropped, FIXED_WORK)
    return model.subset(connected), False


def split(model: Submodel, eliminates: bool) -> tuple[Submodel | None, list[Submodel]]:
    """A pruned model's easy parts as one model, where that pays, and each other part alone.

    A part is easy if reduction removes it entirely, since every method then treats it the same in
    any company. If the caller `eliminates` the easy parts, tiny parts are easy too. The smallest
    of the others comes first, so that time which is saved goes to the hardest.
    """
    factors = model.factors
    if not factors.num_variables:
        return None, []
    part = factors.parts()
    is_hard = np.ones(part.max() + 1, bool)
    if len(is_hard) > (1 if eliminates else COSTS.few_parts):
        bits = np.bincount(part, np.log2(factors.cardinalities))
        is_hard = bits > (COSTS.tiny_part_bits if eliminates else 0)
        if is_hard.any():
            in_core = np.ones(factors.num_variables)
            in_core[fringe(factors)] = 0
            is_hard &= np.bincount(part, in_core) > 0
    count = int(is_hard.sum())
    pieces = model.split(np.where(is_hard, np.cumsum(is_hard) - 1, count)[part])
    easy = pieces[count] if len(pieces) > count else None
    return easy, sorted(pieces[:count], key=size_of)


def affords_a_plan(posterior: Posterior, budget: Budget) -> bool:
    """Whether there is time to look for an exact plan, and still to answer if there is none."""
    seconds = COSTS.planning_seconds_per_edge * len(posterior.factors.edge_variable)
    return seconds < max(budget.remaining() / 4, COSTS.least_seconds)


def size_of(model: Submodel) -> int:
    """Parts share a time limit in proportion to this."""
    return 1 + model.factors.num_entries + len(model.factors.unary)

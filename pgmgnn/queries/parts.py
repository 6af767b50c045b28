"""Connected parts. Each is solved alone, so that none can change the answer of another."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from pgmgnn.elimination.reduction import fringe
from pgmgnn.errors import TooLargeError
from pgmgnn.methods.auto import CHEAP
from pgmgnn.model.arrays import Flags
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.simplify.relevance import Posterior, connected_to
from pgmgnn.simplify.submodel import Submodel

# A call to a solver takes a millisecond or more, so past this many the easy parts share one.
_FEW_PARTS = 8
_TINY_BITS = 10  # log2 of the number of joint states


def split(model: Submodel, exactly: bool = False) -> tuple[list[Submodel], list[Submodel]]:
    """A pruned model's easy parts as one model, where that pays; and each other part alone.

    A part is easy if reduction removes it entirely, since every solver then treats it the same in
    any company. If they are to be solved `exactly`, tiny parts are easy too.
    """
    factors = model.factors
    if not factors.num_variables:
        return [], []
    part = factors.parts()
    if part.max() < (1 if exactly else _FEW_PARTS):
        return [], model.split(part)
    is_alone = np.bincount(part, np.log2(factors.cardinalities)) > (_TINY_BITS if exactly else 0)
    if is_alone.any():
        in_core = np.ones(factors.num_variables)
        in_core[fringe(factors)] = 0
        is_alone &= np.bincount(part, in_core) > 0
    count = int(is_alone.sum())
    pieces = model.split(np.where(is_alone, np.cumsum(is_alone) - 1, count)[part])
    return pieces[count:], pieces[:count]


def by_size(parts: list[Submodel]) -> list[Submodel]:
    """The smallest first, so that time which is saved goes to the hardest."""
    return sorted(parts, key=lambda part: _size(part.factors))


def shares(parts: Sequence[Submodel], budget: Budget) -> Iterator[tuple[Submodel, Budget]]:
    """Each part in turn, with its share by size of the time that is left when it is taken."""
    sizes = [_size(part.factors) for part in parts]
    left = sum(sizes)
    for part, size in zip(parts, sizes, strict=True):
        yield part, budget.share(size / left)
        left -= size


def requisite(posterior: Posterior, targets: Flags) -> tuple[Submodel, bool]:
    """The pruned model that the targets depend on, and whether it holds all of the evidence."""
    model = posterior.ancestral(targets)
    connected = connected_to(model, targets)
    if not connected.all():
        _require_possible(model.subset(~connected))
    return model.subset(connected), bool(connected.all())


def _require_possible(cut_off: Submodel) -> None:
    """Evidence in a part that is dropped must still be possible, as far as it is cheap to tell."""
    if cut_off.factors.has_zero().any():
        with suppress(TooLargeError):
            CHEAP.mode(cut_off.factors, FIXED_WORK)


def _size(factors: Factors) -> int:
    return factors.num_entries + len(factors.unary)

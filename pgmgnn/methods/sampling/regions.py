"""The hard corner of a large model, which gets too thin a share of the whole model's work.

Where the chains or the fixed points disagree on a small region and agree everywhere else, BP's
messages can stand for the rest, and the region can be solved alone.
"""

from typing import NamedTuple

import numpy as np

from pgmgnn.methods.elimination.reduction import Reduction
from pgmgnn.methods.sampling.answer import Answer
from pgmgnn.methods.sampling.findings import Findings
from pgmgnn.methods.sampling.modes import doubts
from pgmgnn.model.arrays import Flags, Floats, Ints, owners
from pgmgnn.model.factors import Beliefs, Factors

_DOUBT = 0.2  # a probability, or the share of a variable's variance that lies between chains
_RINGS = 3  # of neighbours round the doubtful variables
_LARGEST_SHARE = 1 / 8  # of the variables


class Region(NamedTuple):
    factors: Factors  # with the messages from outside in its unaries
    variables: Ints  # of the core
    source: Ints  # for each of its entries, the core's
    is_rim: Flags  # (its variables,) those of the outermost ring


def hard_region(findings: Findings) -> Region | None:
    """None if nothing is in doubt, or if too much is."""
    core = findings.core
    found = findings.modes.found
    beliefs = found[0].beliefs if found else findings.bp.beliefs.states
    disputed = np.maximum(doubts(core, found, 1.0), np.abs(findings.sampled().states - beliefs))
    is_inside = np.maximum(core.largest(disputed), findings.frozen()) > _DOUBT
    for _ in range(_RINGS):
        is_inner = is_inside
        is_inside = _with_neighbours(core, is_inside)
    if not 0 < is_inside.mean() <= _LARGEST_SHARE:
        return None

    is_own = np.logical_and.reduceat(is_inside[core.edge_variable], core.edge_start[:-1])
    wiring = findings.bp.wiring
    is_foreign = ~is_own[owners(core.edge_start)][owners(wiring.slot_start)]
    messages = (found[0] if found else findings.bp).messages[is_foreign]
    from_outside = np.bincount(wiring.slot_state[is_foreign], messages, len(core.unary))
    variables = np.flatnonzero(is_inside)
    given = core._replace(unary=core.unary + from_outside)
    factors, source = given.subset(variables, np.flatnonzero(is_own))
    return Region(factors, variables, source, ~is_inner[variables])


def with_region(
    found: Answer,
    region: Region,
    beliefs: Beliefs,
    error: Floats,
    factors: Factors,
    reduction: Reduction,
) -> Answer:
    """An answer in which the region has these beliefs, with this error at each of its states.

    The messages from outside are BP's. The chains have mixed at the rim, so any gap from them
    there shows how far those messages may be off.
    """
    core = reduction.core
    states = core.states_of(region.variables)
    gaps = region.factors.largest(np.abs(beliefs.states - found.beliefs.states[states]))
    errors = np.zeros(core.num_variables)
    errors[region.variables] = region.factors.largest(error)
    errors[region.variables] += gaps[region.is_rim].sum() / max(region.is_rim.sum(), 1)
    patched = Beliefs(*map(np.copy, found.beliefs))
    patched.states[states] = beliefs.states
    if len(patched.entries) and not core.is_shared:
        patched.entries[region.source] = beliefs.entries

    # A variable that was summed out belongs to the region if it hangs from it.
    is_inside = np.isin(np.arange(core.num_variables), region.variables)
    is_new = reduction.expand_errors(patched, is_inside.astype(float)) > 0.5
    old = found.estimate
    probabilities = reduction.expand(patched).states + np.finfo(float).tiny
    estimate = old._replace(
        probabilities=np.where(
            is_new.repeat(factors.cardinalities), probabilities, old.probabilities
        ),
        error=np.where(is_new, reduction.expand_errors(patched, errors).clip(max=1), old.error),
    )
    return found._replace(estimate=estimate, beliefs=patched)


def _with_neighbours(core: Factors, variables: Flags) -> Flags:
    is_touched = np.logical_or.reduceat(variables[core.edge_variable], core.edge_start[:-1])
    grown = variables.copy()
    grown[core.edge_variable[is_touched.repeat(core.arities)]] = True
    return grown

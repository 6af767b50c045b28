"""The modes of a model, as fixed points of BP, and what they say of states and of each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pgmgnn.model.arrays import Flags, Floats, Ints, owners, starts
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.model.union_find import components
from pgmgnn.propagation.bethe import read_out
from pgmgnn.propagation.wiring import Wiring
from pgmgnn.sampling.fixed_points import Propagation
from pgmgnn.sampling.target import Singles

HEAVY = 6.0  # nats below the heaviest mode, past which a mode does not matter

SAME = 0.05  # Beliefs this near to a mode's are on their way to it.

_SHARP = 0.85  # the share of the variables at which two draws from such a mode agree


@dataclass(eq=False)
class Mode:
    wiring: Wiring  # of the core, perhaps with its hub clamped
    messages: Singles
    beliefs: Floats  # (states,)
    local_log_z: Floats  # (variables,) each one's part of Bethe's estimate
    log_z: float
    values: Ints  # each variable's likeliest
    score: float  # of those values
    finds: int = 0  # how many of the search's starts led to it

    @property
    def is_sharp(self) -> bool:
        """Whether it lies close round one possible state, where Bethe's estimate is reliable."""
        agreement = float(self.beliefs @ self.beliefs) / len(self.values)
        return self.score > -np.inf and agreement > _SHARP


class Modes(NamedTuple):
    found: list[Mode]  # the heaviest first
    unconfirmed: float  # the share of the weight that the search cannot vouch for

    @property
    def log_z(self) -> float:
        return float(logsumexp([-np.inf, *(mode.log_z for mode in self.found)]))

    def heavy(self) -> list[Mode]:
        return [mode for mode in self.found if mode.log_z > self.found[0].log_z - HEAVY]


def are_typical(core: Factors, states: Ints, of_modes: Sequence[Floats]) -> Flags:
    """For each of these marginals, whether each state (count, variables) could be their draw."""
    chosen = core.state_start[:-1] + states
    is_typical = np.zeros((len(of_modes), len(states)), bool)
    for mode, marginals in enumerate(of_modes):
        # Both count the variables at which a draw from the mode would differ from a given state.
        expected = max(core.num_variables - float(marginals @ marginals), 0)
        differences = (1 - marginals[chosen]).sum(axis=1)
        is_typical[mode] = differences <= 1.5 * expected + 3 * np.sqrt(expected) + 1.5
    return is_typical


def doubts(core: Factors, found: list[Mode], unconfirmed: float) -> Floats:
    """For each state, how far modes that were not found may move its probability.

    Those are taken to be like the rivals that were found. Each connected region in which a rival
    differs from the heaviest mode counts in full, unless it loses more than chance would explain.
    """
    doubt = np.zeros(len(core.unary))
    if not unconfirmed:
        return doubt
    for rival in found[1:]:
        gaps = np.abs(rival.beliefs - found[0].beliefs)
        region = _regions(core, np.maximum.reduceat(gaps, core.state_start[:-1]) > SAME)
        loss = np.bincount(region, found[0].local_log_z - rival.local_log_z)
        plausibility = np.exp(-loss.clip(min=0) / np.sqrt(np.bincount(region).clip(min=1)))
        doubt = np.maximum(doubt, gaps * plausibility[region].repeat(core.cardinalities))
    return unconfirmed * doubt


def bethe_mixture(bp: Propagation, modes: list[Mode], weights: Floats) -> Beliefs:
    """These modes' beliefs, with those of the factors if `bp` has them."""
    entries = np.zeros_like(bp.beliefs.entries)
    for mode, weight in zip(modes, weights, strict=True):
        if len(entries):
            entries += weight * read_out(mode.wiring, mode.messages.astype(float)).beliefs.entries
    return Beliefs(weights @ [mode.beliefs for mode in modes], entries)


def _regions(core: Factors, differs: Flags) -> Ints:
    """Label the connected sets of these variables, each with the variables next to it."""
    is_touched = np.logical_or.reduceat(differs[core.edge_variable], core.edge_start[:-1])
    edge_start = starts(core.arities[is_touched])
    members = core.edge_variable[is_touched[owners(core.edge_start)]]
    return components(core.num_variables, edge_start, members)

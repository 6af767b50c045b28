"""What the estimator reads of a model. Stored weights depend on all of it."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import entr
from torch import Tensor

from pgmgnn.model.arrays import Floats
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.nn.gated_gnn import Problem
from pgmgnn.propagation.modes import Modes

TRAITS = 10


class Inputs(NamedTuple):
    """One loopy core."""

    problem: Problem
    references: Tensor  # (states, 3) BP's beliefs, both modes mixed, and the second mode
    traits: Tensor  # (TRAITS,)
    information: Tensor  # (variables, 2)
    residual: float  # BP's

    @staticmethod
    def of(core: Factors, modes: Modes, device: torch.device) -> "Inputs":
        like = torch.zeros(0, dtype=torch.float32, device=device)
        references = np.stack([modes.first.states, modes.mixed, modes.other], axis=1)
        return Inputs(
            Problem.of(core, like),
            like.new_tensor(references),
            like.new_tensor(_traits(core)),
            like.new_tensor(_information(core, modes.first)),
            modes.residual,
        )


def _information(core: Factors, beliefs: Beliefs) -> Floats:
    """Give each variable its entropy under BP, and its share of its factors' mutual information.

    Where the factors tie up all the entropy, BP's beliefs are not to be trusted, even if they are
    smooth and have settled. Parity-like factors hide that from every pairwise sign.
    """
    entropy = np.add.reduceat(entr(beliefs.states), core.state_start[:-1])
    joint = np.add.reduceat(entr(beliefs.entries), core.entry_start[:-1])
    apart = np.add.reduceat(entropy[core.edge_variable], core.edge_start[:-1])
    shares = (np.maximum(apart - joint, 0) / core.arities).repeat(core.arities)
    return np.stack([entropy, np.bincount(core.edge_variable, shares, len(entropy))], axis=1)


def _traits(core: Factors) -> Floats:
    """Describe a model's size, shape and strength, each on a scale where 0.1 is a small change."""
    degrees = np.bincount(core.edge_variable, minlength=core.num_variables)
    strengths = np.log(0.1 + core.spreads().clip(max=1e6))
    of_tables, of_unaries = np.split(strengths, [core.num_factors])
    return np.array(
        [
            np.log(core.num_variables),
            np.log(degrees.mean()),
            np.log(degrees.max()),
            np.log(core.cardinalities).mean(),
            core.arities.mean(),
            core.has_zero().mean(),
            of_tables.mean(),
            of_tables.std(),
            of_unaries.mean(),
            of_unaries.std(),
        ]
    )

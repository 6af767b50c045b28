"""Examples for the general network: a model's estimates, beside its exact answer."""

from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from pgmgnn.elimination.reduction import reduce
from pgmgnn.errors import ImpossibleEvidenceError, TooLargeError
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.model.factors import Factors
from pgmgnn.networks.general.estimates import Estimates, estimates
from pgmgnn.networks.general.findings import add_samples, survey
from pgmgnn.runtime.budget import Budget
from pgmgnn.sampling.blocks import CLIQUE_LIMITS, choose_limit
from pgmgnn.sampling.ensemble import Effort
from pgmgnn.sampling.plan import block_plan
from pgmgnn.sampling.run import NoPossibleStateError
from pgmgnn.sampling.target import as_target
from pgmgnn.simplify.pruning import prune
from pgmgnn.training.generators.families import FAMILIES, LARGE, LEFT_OUT

LABEL_MEMORY = 64 * 2**20
_SINGLE_VARIABLES = 1  # as a limit on cliques


class Sampled(Estimates):
    true_states: Tensor  # (states,)
    true_log_z: Tensor  # (1,)


def sampled(
    factors: Factors, scales: list[float], random: np.random.Generator, any_blocks: bool = False
) -> list[Sampled]:
    """One example for each scale of effort, with blocks too small to hold the whole core.

    A model that can be labelled is easier than those that need a sampler. `any_blocks` makes up for
    that, by often keeping the blocks smaller than they could be; a tiny core then gives none.
    """
    reduction = reduce(factors)
    core = reduction.core
    if not core.num_variables:
        return []
    target = as_target(core)
    holding_all, holds_all = choose_limit(target, np.inf, random)
    limits = [limit for limit in CLIQUE_LIMITS if not holds_all or limit < holding_all]
    if any_blocks and not limits:
        return []
    exact, log_z = ExactSolver(LABEL_MEMORY).beliefs(core)
    truth = {
        "true_states": torch.from_numpy(reduction.expand(exact).states).float(),
        "true_log_z": torch.tensor([log_z], dtype=torch.float64),
    }
    examples = []
    for scale in scales:
        effort = Effort(scale)
        budget = Budget(seed=int(random.integers(2**31)))
        seconds = effort.seconds_per_run(budget)
        limit = int(random.choice(limits or [_SINGLE_VARIABLES]))
        if limits and not any_blocks:
            limit = min(choose_limit(target, seconds, random)[0], limits[-1])
        findings = survey(core, effort, budget)
        if scale:
            with suppress(NoPossibleStateError):
                plan = block_plan(target, limit, seconds, random)
                findings = add_samples(findings, plan, effort, budget)
        examples.append(Sampled(**estimates(factors, reduction, findings).to_dict(), **truth))
    return examples


def generated(family: str, random: np.random.Generator, scales: list[float]) -> list[Sampled]:
    """The examples of one new model."""
    while True:
        try:
            model = (FAMILIES | LARGE | LEFT_OUT)[family](random)
            if examples := sampled(prune(model.factors).factors, scales, random, any_blocks=True):
                return examples
        except (ImpossibleEvidenceError, TooLargeError):
            continue

"""The general pipeline with its network switched off."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import joblib
import numpy as np
import torch

from pgmgnn import Checkpoint
from pgmgnn.methods import sampling_job
from pgmgnn.networks.architectures import to_checkpoint
from pgmgnn.networks.general.network import GeneralNetwork
from pgmgnn.training.batches import collate
from pgmgnn.training.examples import VALIDATION
from pgmgnn.training.general_tuning import losses
from pgmgnn.training.generators.families import FAMILIES
from pgmgnn.training.sampled import generated


@torch.no_grad()
def chains_alone() -> Checkpoint:
    """The mean of the cold chains, and of their estimates of log Z."""
    network = GeneralNetwork(width=1, steps=0)
    network.kind_logit[2:] = network.adjust[-1].bias[0] = -50
    network.log_z[-1].bias[0] = 50
    return to_checkpoint(network, {"name": "chains alone"}, 0)


@functools.cache
def fixed_blend(per_family: int = 2) -> Checkpoint:
    """One mixture of the sources, one sharpness and one recipe for the error, for every variable.

    Those few numbers are tuned on generated models, so that the comparison is a fair one.
    """
    random = np.random.default_rng([0, VALIDATION])
    families = list(FAMILIES) * per_family
    examples = [one for family in families for one in generated(family, random, scales=[0.5])]
    network = GeneralNetwork(width=1, steps=0)
    batch = collate(examples)
    constants = [head[-1].bias for head in (network.adjust, network.error, network.log_z)]
    optimizer = torch.optim.Adam([network.kind_logit, *constants], 0.1)
    for _ in range(150):
        optimizer.zero_grad()
        losses(batch, network(batch)).mean().backward()
        optimizer.step()
    return to_checkpoint(network, {"name": "fixed blend"}, 0)


@contextmanager
def sharing_chains() -> Iterator[None]:
    """Engines in this block read the first one's chains, so that only their networks differ."""
    add_samples = sampling_job.add_samples
    found = {}

    def once(findings, *arguments):
        key = joblib.hash(findings.core.unary)
        if key not in found:
            found[key] = add_samples(findings, *arguments)
        return found[key]

    with mock.patch.object(sampling_job, "add_samples", once):
        yield

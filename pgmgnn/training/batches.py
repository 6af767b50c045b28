"""Batches of examples, for training and for validation."""

from collections.abc import Sequence

import numpy as np
import torch
from torch_geometric.data import Batch, Data

BATCH_SIZE = 12


def drawn_batch(examples: Sequence[Data], seed: int, step: int) -> Data:
    chosen = np.random.default_rng([seed, step]).integers(len(examples), size=BATCH_SIZE)
    return collate([examples[index] for index in chosen])


def in_batches(examples: Sequence[Data], device: torch.device) -> list[Data]:
    firsts = range(0, len(examples), BATCH_SIZE)
    return [collate(examples[first : first + BATCH_SIZE]).to(device) for first in firsts]


def collate(examples: Sequence[Data]) -> Data:
    return Batch.from_data_list(list(examples))

"""Batches of examples, for training and for validation."""

from collections.abc import Sequence

import numpy as np
from torch_geometric.data import Batch

from pgmgnn.graph.factor_graph import FactorData

BATCH_SIZE = 12


def drawn_batch(examples: Sequence[FactorData], seed: int, step: int) -> FactorData:
    chosen = np.random.default_rng([seed, step]).integers(len(examples), size=BATCH_SIZE)
    return collate([examples[index] for index in chosen])


def in_batches(examples: Sequence[FactorData]) -> list[FactorData]:
    return [collate(examples[i : i + BATCH_SIZE]) for i in range(0, len(examples), BATCH_SIZE)]


def collate(examples: Sequence[FactorData]) -> FactorData:
    return Batch.from_data_list(list(examples), follow_batch=["part_size"])

"""Keeping slowly made examples on disk, so that an interrupted run need not make them again."""

import io
from collections.abc import Callable
from pathlib import Path

import torch

from pgmgnn.atomic import write_atomically
from pgmgnn.graph.factor_graph import FactorData


def cached_shard(path: Path, make: Callable[[], list[FactorData]]) -> list[FactorData]:
    if path.exists():
        return [FactorData(**fields) for fields in torch.load(path, weights_only=True)]
    examples = make()
    content = io.BytesIO()
    torch.save([example.to_dict() for example in examples], content)
    write_atomically(path, content.getvalue())
    return examples

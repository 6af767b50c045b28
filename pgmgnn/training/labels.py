"""Models with their marginals, and keeping them on disk."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from pgmgnn.model.arrays import Floats
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.files import write_atomically


class Labelled(NamedTuple):
    """A model with a table for each factor, and the answer that a network should give."""

    factors: Factors
    labels: Floats  # (states,)
    noise: float = 0.0  # the labels' mean error bar, if a sampler made them

    def error_of(self, probabilities: Floats) -> float:
        """Give the mean Hellinger distance of an answer from the labels."""
        gaps = (np.sqrt(probabilities) - np.sqrt(self.labels)) ** 2
        return float(np.sqrt(np.add.reduceat(gaps, self.factors.state_start[:-1]) / 2).mean())


def save_labelled(path: Path, examples: list[Labelled]) -> None:
    def as_tensors(example: Labelled) -> list[torch.Tensor]:
        fields = [example.labels, example.noise, *example.factors]
        return [torch.from_numpy(np.array(field)) for field in fields]

    content = io.BytesIO()
    torch.save(list(map(as_tensors, examples)), content)
    write_atomically(path, content.getvalue())


def load_labelled(path: Path) -> list[Labelled]:
    def from_tensors(tensors: list[torch.Tensor]) -> Labelled:
        labels, noise, *fields = (one.numpy() if one.dim() else one.item() for one in tensors)
        return Labelled(Factors._make(fields), np.asarray(labels), float(noise))

    return list(map(from_tensors, torch.load(path, weights_only=True)))

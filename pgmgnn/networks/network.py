"""What every network has in common."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

from pgmgnn.io.factor_model import FactorModel
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.precision import single_precision

Setting = int | float | str

# A network works on this many rows at a time, so that its temporaries stay in cache.
BLOCK_SIZE = 4096


class Network(torch.nn.Module):
    """A module that a checkpoint can rebuild, as `type(network)(**network.settings)`."""

    def __init__(self, **settings: Setting) -> None:
        super().__init__()
        self.settings = settings

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def check(self, model: FactorModel) -> None:
        """Raise if the network cannot read this model; warn if it is far from its training."""


@contextmanager
def predicting(edges: int) -> Iterator[None]:
    """Where a network's input is built and its answer computed, for a graph of this many edges.

    A graph of one block keeps to one thread. Sharing so little work is slower, and by a factor of
    ten or more when the cores are busy. OpenMP's limit, unlike `torch.set_num_threads`, holds for
    the calling thread alone.
    """
    limited = edges <= BLOCK_SIZE and torch.get_num_threads() > 1
    threads = _openmp().limit(limits=1) if limited else nullcontext()
    with threads, single_precision(), torch.inference_mode():
        yield


def passes(batch: Sequence[Factors], slots_per_pass: int) -> Iterator[Sequence[Factors]]:
    """Cut a batch into runs of models, so that a network holds only a few of them at a time."""
    first = 0
    slots = 0
    for last, factors in enumerate(batch, 1):
        slots += factors.num_slots
        if slots >= slots_per_pass or last == len(batch):
            yield batch[first:last]
            first = last
            slots = 0


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")

from contextlib import contextmanager

import pytest
import torch

from pgmgnn import Checkpoint, GNNInference, VMPNNInference, fit
from pgmgnn.nn.checkpoint import shipped_names
from pgmgnn.runtime.tensors import single_precision
from tests.builders import grid


@contextmanager
def unusual_settings():
    torch.set_default_dtype(torch.float64)
    torch.set_default_device("meta")  # whose tensors hold no numbers
    try:
        with torch.autocast("cpu"):
            yield
            assert torch.is_autocast_enabled("cpu")
        assert torch.get_default_dtype() == torch.float64
        assert torch.zeros(1).is_meta
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_default_device(None)
        # In torch 2.6, what that leaves behind breaks `get_default_device`, which Lightning calls.
        vars(torch._GLOBAL_DEVICE_CONTEXT).clear()


@pytest.mark.parametrize("checkpoint", shipped_names())
def test_the_callers_torch_settings_change_no_answer(checkpoint):
    model = grid(12, 0.4)

    def answer():
        # Engines share a network that was asked for by name, but load this one afresh.
        stored = Checkpoint.load(checkpoint)
        if checkpoint in ("general-map", "ising-vmpnn"):
            return VMPNNInference(model, checkpoint=stored).mpe(polish=False)
        return [list(p) for p in GNNInference(model, checkpoint=stored).marginals().values()]

    usual = answer()
    with unusual_settings():
        assert answer() == usual


def test_nor_do_they_change_a_fit():
    def errors():
        models = [grid(4, seed=seed) for seed in range(6)]
        return fit(models, "map", steps=3, show_progress=False).recipe

    usual = errors()
    with unusual_settings():
        assert errors() == usual


def test_blocks_may_close_in_any_order_as_those_of_threads_do():
    first, second = single_precision(), single_precision()
    torch.set_default_dtype(torch.float64)
    try:
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert torch.get_default_dtype() == torch.float32
        second.__exit__(None, None, None)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)

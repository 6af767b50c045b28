import multiprocessing

import pytest
import torch

from pgmgnn import GNNInference
from tests.builders import flat, grid


def answer():
    """A large sum, which torch shares among its threads, and a query."""
    total = torch.ones(2**20).exp().sum().item()
    return [total, *flat(GNNInference(grid(12, 0.4), replicas=1).marginals())]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_forked_child_answers_after_its_parent_has_used_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        expected = answer()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(answer).get(timeout=60) == pytest.approx(expected, rel=1e-4)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)

import copy

import torch

from pgmgnn.training.loop import seeded
from pgmgnn.training.muon import Muon, orthogonalise


def test_singular_vectors_stay_and_singular_values_come_near_one():
    with seeded(0):
        left, _, right = torch.linalg.svd(torch.randn(12, 6), full_matrices=False)
    result = left.T @ orthogonalise(left * torch.logspace(0, 2, 6) @ right) @ right.T
    torch.testing.assert_close(result, result.diag().diag(), atol=1e-3, rtol=0)
    torch.testing.assert_close(result.diag(), torch.ones(6), atol=0.35, rtol=0)


def test_it_fits_a_matrix_and_a_vector_and_resumes_exactly():
    with seeded(0):
        layer, teacher, inputs = torch.nn.Linear(8, 6), torch.nn.Linear(8, 6), torch.randn(64, 8)

    def fit(layer, optimizer, steps):
        for _ in range(steps):
            optimizer.zero_grad()
            (layer(inputs) - teacher(inputs).detach()).square().mean().backward()
            optimizer.step()

    optimizer = Muon(layer.parameters(), 0.01)
    fit(layer, optimizer, 20)
    twin = copy.deepcopy(layer)
    resumed = Muon(twin.parameters(), 0.01)
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    fit(layer, optimizer, 300)
    fit(twin, resumed, 300)

    torch.testing.assert_close(twin.state_dict(), layer.state_dict(), atol=0, rtol=0)
    torch.testing.assert_close(layer.state_dict(), teacher.state_dict(), atol=0.03, rtol=0)

import math

import pytest
import torch

from pgmgnn.runtime.tensors import segment_log_softmax, segment_logsumexp, segment_max

INF = math.inf
SEGMENT = torch.tensor([0, 0, 1, 1, 3, 3])  # 1 is all -inf, and 2 is empty


def test_values_and_gradients_at_minus_infinity():
    values = torch.tensor(
        [1000, 1000, -INF, -INF, -INF, -5], dtype=torch.float64, requires_grad=True
    )
    totals = segment_logsumexp(values, SEGMENT, 4)
    assert totals.tolist() == pytest.approx([1000 + math.log(2), -INF, -INF, -5])
    totals.sum().backward()
    assert values.grad.tolist() == [0.5, 0.5, 0, 0, 0, 1]
    assert segment_max(values, SEGMENT, 4).tolist() == [1000, -INF, -INF, -5]
    assert segment_log_softmax(values, SEGMENT, 4).exp().tolist() == pytest.approx(
        [0.5, 0.5, 0, 0, 0, 1]
    )

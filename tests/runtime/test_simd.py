import numpy as np
import pytest

from pgmgnn.runtime.compiled import kernel
from pgmgnn.runtime.simd import LANES, exp_of_negative, lane_array, load, log_of_positive, store


@kernel
def exp_and_log(negative, positive):
    for row in range(len(negative)):
        store(negative, row, exp_of_negative(load(negative, row)))
        store(positive, row, log_of_positive(load(positive, row)))


def test_exp_and_log_keep_the_digits_of_float32():
    negative = np.linspace(-39, 0, 100 * LANES, dtype=np.float32).reshape(-1, LANES)
    positive = np.geomspace(1e-30, 1e30, 100 * LANES, dtype=np.float32).reshape(-1, LANES)
    negative[0, :3] = -np.inf, -1e30, -41
    expected = np.where(negative < -40, 0, np.exp(negative.astype(float)))
    logs = np.log(positive.astype(float))
    exp_and_log(negative, positive)
    assert negative == pytest.approx(expected, rel=5e-6, abs=0)
    assert positive == pytest.approx(logs, rel=3e-7, abs=3e-7)


def test_a_row_lies_in_one_cache_line():
    assert all(lane_array(rows).ctypes.data % 64 == 0 for rows in range(1, 20))

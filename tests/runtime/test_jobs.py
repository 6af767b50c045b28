import itertools
import operator

import joblib
import pytest

from pgmgnn.runtime.threads import job_map


@pytest.mark.parametrize("backend", ["sequential", "threading", "multiprocessing"])
def test_results_come_in_order_on_any_back_end(backend):
    with joblib.parallel_config(backend, n_jobs=2):
        assert list(job_map(operator.neg, range(70))) == [-item for item in range(70)]


def test_a_back_end_without_generators_reads_only_a_little_ahead():
    items = itertools.count()
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        assert next(job_map(operator.neg, itertools.islice(items, 1000))) == 0
    assert next(items) < 100

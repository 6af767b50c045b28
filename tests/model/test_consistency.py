import numpy as np
from hypothesis import given

from pgmgnn.model.simplify.consistency import WORK, propagate, start_domains, supported_states
from tests.strategies import cores, loopy_models


def by_repeated_passes(case):
    allowed = [
        np.arange(size) == case.evidence[variable]
        if variable in case.evidence
        else np.ones(size, bool)
        for variable, size in enumerate(case.cardinalities)
    ]
    for _ in range(sum(case.cardinalities)):
        for scope, table in zip(case.scopes, case.tables, strict=True):
            rows = [
                row
                for row in np.argwhere(table > 0)
                if all(allowed[variable][value] for variable, value in zip(scope, row, strict=True))
            ]
            for axis, variable in enumerate(scope):
                allowed[variable] = np.isin(range(table.shape[axis]), [row[axis] for row in rows])
    return np.concatenate(allowed)


@given(loopy_models() | cores())
def test_the_queue_reaches_the_largest_consistent_set_however_often_it_pauses(case):
    factors, expected = case.conditioned(), by_repeated_passes(case)
    assert np.array_equal(supported_states(factors), expected)
    domains = start_domains(factors, factors.has_zero())
    while domains.waiting.any():
        assert propagate(domains, domains.counts[WORK] + 1)
    assert np.array_equal(domains.allowed, expected)

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pgmgnn import AutoInference, ExactInference, LoopyBPInference, TooLargeError
from tests.builders import grid
from tests.fakes import FakeSampler
from tests.oracles import enumerate_weights, marginal
from tests.strategies import cases_with_models


@given(cases_with_models(), st.data())
def test_joints_equal_enumeration(pair, data):
    case, model = pair
    free = [v for v in range(len(case.cardinalities)) if v not in case.evidence]
    assume(free)
    variables = data.draw(st.lists(st.sampled_from(free), min_size=1, max_size=4, unique=True))
    expected = marginal(enumerate_weights(case), *variables)
    for engine in ExactInference, FakeSampler(error=0).engine:
        assert engine(model).query(variables, case.evidence).values == pytest.approx(expected)


def test_an_exact_joint_is_limited_only_by_memory():
    model, variables = grid(5), range(18, 0, -1)
    table = ExactInference(model).query(variables).values
    corners = table.sum(axis=tuple(range(1, 17)))
    assert corners == pytest.approx(ExactInference(model).query([18, 1]).values)
    with pytest.raises(TooLargeError, match=r"1 MiB.*joint=False"):
        ExactInference(model, memory_limit=2**20).query(variables)


@pytest.mark.parametrize("engine", [ExactInference, AutoInference])
def test_a_joint_too_wide_to_carry_comes_from_exact_runs(engine):
    model, variables = grid(8), [0, 7, 27, 56, 63]
    expected = ExactInference(model).query(variables).values
    assert engine(model, memory_limit=90_000).query(variables).values == pytest.approx(expected)


@pytest.mark.usefixtures("nothing_is_cheap")
@pytest.mark.parametrize(
    ("entries", "call", "within"), [(32, "counts", 1e-9), (31, "draws", 0.015)]
)
def test_a_sampler_runs_once_for_a_joint(costs, entries, call, within):
    costs(most_probed_entries=entries)
    solver, model, variables = FakeSampler(error=0.01), grid(4, 0.5), [9, 0, 5, 15, 3]
    table = solver.engine(model).query(variables).values
    assert [made[0] for made in solver.calls] == [call]
    assert table == pytest.approx(ExactInference(model).query(variables).values, abs=within)


def test_a_joint_by_the_chain_rule_agrees_with_the_engines_marginals():
    inference = LoopyBPInference(grid(4, 0.5))
    table = inference.query([0, 5, 10]).values
    assert np.sum(table, axis=(1, 2)) == pytest.approx(inference.marginals()[0])

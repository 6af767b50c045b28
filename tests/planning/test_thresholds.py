"""Each threshold of the table of costs, from both sides."""

import dataclasses
import itertools
import re
from pathlib import Path

import numpy as np
import pytest

from pgmgnn import (
    AutoInference,
    ExactInference,
    FactorModel,
    LoopyBPInference,
    MPLPInference,
    TooLargeError,
)
from pgmgnn.costs import Costs
from pgmgnn.model.rows import Rows
from pgmgnn.planning.executor import execute
from pgmgnn.planning.planner import plan_model, plan_rows
from pgmgnn.planning.questions.mode import ModeQuestion
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from tests.builders import grid, random_network, side_by_side
from tests.fakes import FakeSampler

pytestmark = pytest.mark.filterwarnings("ignore::pgmgnn.AccuracyWarning")

ROWS = [dict(enumerate(row)) for row in np.ndindex(2, 2, 2, 2)]


def sampler(model):
    return FakeSampler().engine(model)


def methods_for_rows(inference, rows, is_hurried=False):
    question = inference._all_marginals(None)
    plans = plan_rows(
        question, inference._prior, Rows.listed(rows), inference._strategy, is_hurried
    )
    return [type(plan.solver).__name__ for plan in plans]


def parts_of(inference):
    question = inference._all_marginals(None)
    return plan_model(question, inference._prior, inference._strategy, FIXED_WORK).parts


def refuses(call):
    try:
        call()
    except TooLargeError:
        return True
    return False


def chain(size, states):
    edges = np.arange(size - 1)[:, None] + [0, 1]
    return FactorModel.pairwise(np.zeros((size, states)), edges, np.eye(states))


def frustrated(mask):
    """Three spins that each must differ from the others, and a field of log 3 on the first."""
    unary = [[0, np.log(3)], [0, 0], [0, 0]]
    return FactorModel.pairwise(unary, [[0, 1], [1, 2], [0, 2]], mask * np.eye(2))


def is_levelled():
    inference = ExactInference(frustrated(-1e5))
    question = inference._all_marginals(None)
    plan = plan_model(question, inference._prior, inference._strategy, FIXED_WORK)
    return plan.posterior.factors.num_factors > plan.given.factors.num_factors


def batch_sizes():
    sizes = []
    inference = ExactInference(grid(3))
    question = inference._all_marginals(None)
    execute(
        question, inference._prior, Rows.listed(ROWS), inference._strategy, FIXED_WORK, sizes.append
    )
    return sizes


NO_SHORTCUT = {"cheap_work": 0, "small_work_per_variable": 0, "work_before_sampling": 0}
ONLY_LINEAR = {"small_work_per_variable": 1e-9, "work_per_row": 0}

# A threshold, a value at which the observation is false and one at which it is true, the
# observation, and any other costs that must be set for it.
SIDES = [
    (
        "work_per_second",
        1e9,
        10,
        lambda: refuses(lambda: ExactInference(grid(8)).marginals(time_limit=100)),
        {"work_per_row": 0},
    ),
    (
        "least_seconds_alone",
        1.0,
        1e-9,
        lambda: refuses(lambda: ExactInference(grid(8)).marginals(time_limit=0)),
        {"work_per_row": 0},
    ),
    (
        "least_seconds",
        1e-9,
        100,
        lambda: (
            LoopyBPInference(grid(4, 0.3))
            ._strategy.methods[0]
            .marginals([grid(4, 0.3).factors], Budget.starting_now(0))[0]
            .converged
        ),
        {},
    ),
    ("cheap_work", 1, 2**22, lambda: sampler(grid(13)).sample(1).attrs["exact"], {}),
    ("small_work_per_variable", 1, 2**16, lambda: sampler(grid(13)).marginals().exact, {}),
    (
        "work_before_sampling",
        1,
        2**22,
        lambda: sampler(grid(13)).marginals(max_error=0.1).exact,
        {},
    ),
    ("linear_work_per_entry", 0, 8, lambda: sampler(chain(5, 200)).marginals().exact, ONLY_LINEAR),
    ("linear_work_per_edge", 0, 400, lambda: sampler(chain(5, 2)).marginals().exact, ONLY_LINEAR),
    ("steep_log_value", 1e6, 1e4, is_levelled, {}),
    ("whole_number_work", 1, 1e4, is_levelled, {"steep_log_value": 1e4}),
    (
        "tiny_part_bits",
        15,
        16,
        lambda: len(parts_of(ExactInference(side_by_side(grid(4), grid(4))))) == 1,
        {},
    ),
    (
        "barren_group_work",
        1,
        2**22,
        lambda: LoopyBPInference(random_network(70)).marginals().exact,
        {},
    ),
    ("work_per_row", 10, 1e4, lambda: bool(methods_for_rows(ExactInference(grid(3)), [{}])), {}),
    (
        "most_edges_for_rows",
        32,
        33,
        lambda: bool(methods_for_rows(ExactInference(grid(3)), [{}])),
        {},
    ),
    (
        "most_entries_for_rows",
        65,
        66,
        lambda: bool(methods_for_rows(ExactInference(grid(3)), [{}])),
        {},
    ),
    ("many_rows", 17, 16, lambda: bool(methods_for_rows(LoopyBPInference(grid(4)), ROWS)), {}),
    (
        "most_guided_draws",
        100,
        1000,
        lambda: "_GuidedRows" in methods_for_rows(sampler(grid(4)), ROWS, True),
        NO_SHORTCUT,
    ),
    (
        "least_seconds_per_row",
        1e-9,
        100,
        lambda: sampler(grid(4, 0.2)).batch_marginals(ROWS, time_limit=0.02)[0].method != "fake",
        NO_SHORTCUT | {"most_guided_draws": 2048},
    ),
    ("chunk_seconds", 1.0, 1e-9, lambda: len(batch_sizes()) == len(ROWS), {}),
    (
        "most_chain_entries",
        8,
        7,
        lambda: refuses(lambda: LoopyBPInference(grid(3)).query([0, 4, 8])),
        NO_SHORTCUT,
    ),
    (
        "most_searched_variables",
        2,
        3,
        lambda: sampler(grid(3)).marginal_map([0, 4, 8]).method == "fake",
        NO_SHORTCUT,
    ),
]


@pytest.mark.parametrize(
    ("name", "false_at", "true_at", "observe", "others"), SIDES, ids=[side[0] for side in SIDES]
)
def test_each_side(costs, name, false_at, true_at, observe, others):
    for value, expected in (false_at, False), (true_at, True):
        costs(**others, **{name: value})
        assert observe() == expected


def test_few_parts(costs):
    inference = MPLPInference(side_by_side(*itertools.repeat(grid(2), 4)))
    question = ModeQuestion.of(inference._model, polish=False)
    for few_parts, count in (4, 4), (3, 1):
        costs(few_parts=few_parts)
        plan = plan_model(question, inference._prior, inference._strategy, FIXED_WORK)
        assert len(plan.parts) == count


def test_with_no_time_to_plan_barren_variables_are_not_eliminated(costs):
    inference = AutoInference(random_network(12))
    for seconds, is_exact in (0, True), (10, False):
        costs(planning_seconds_per_edge=seconds, most_edges_for_rows=0)
        assert inference.marginals(time_limit=5).exact == is_exact


def test_some_test_moves_every_cost():
    tests = "".join(path.read_text() for path in Path(__file__).parents[1].rglob("*.py"))
    elsewhere = re.findall(r'(?:costs\(|setattr\(COSTS, ")(\w+)', tests)
    moved = {side[0] for side in SIDES} | set(elsewhere)
    assert {field.name for field in dataclasses.fields(Costs)} <= moved

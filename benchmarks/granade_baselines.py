"""What the gated networks are measured against, in accuracy and in time."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pgmpy.inference import BeliefPropagation, VariableElimination

from benchmarks.granade_training import Case, Plan, Score, score
from pgmgnn import ConvergenceWarning, GNNInference, LoopyBPInference, ising_model
from pgmgnn.model.arrays import Floats
from pgmgnn.model.ising import Ising
from pgmgnn.training.generators.ising import Split, from_ising
from pgmgnn.training.recipes.gated import VARIANTS

DAMPINGS = (0.0, 0.5, 0.9)
ITERATIONS = 200


def always_half(plan: Plan, case: Case) -> Score:
    return score(lambda ising: np.zeros(len(ising.bias)), case, plan.test_models)


def tuned_bp(plan: Plan, case: Case) -> Score:
    """Loopy BP, with the damping that does best on this case's validation models."""

    def validate(damping: float) -> float:
        bp = partial(_bp_log_odds, damping)
        return score(bp, case, plan.validation_models, Split.VALIDATION)["mean_of_log"]

    damping = max(DAMPINGS, key=validate)
    return score(partial(_bp_log_odds, damping), case, plan.test_models) | {"damping": damping}


def _bp_log_odds(damping: float, ising: Ising) -> Floats:
    bp = LoopyBPInference(
        from_ising(ising), max_iterations=ITERATIONS, damping=damping, tolerance=0
    )
    return np.log(list(bp.marginals().values())) @ [-1, 1]


def milliseconds_per_graph(plan: Plan) -> dict[str, list[float]]:
    """The median CPU time for all marginals of one small model, from an engine already built."""
    methods: dict[str, Callable[[Any], Callable[[], object]]] = {
        **{variant: partial(_gated, variant) for variant in VARIANTS},
        "loopy BP": lambda model: LoopyBPInference(model, max_iterations=ITERATIONS).marginals,
        "pgmpy VariableElimination": _variable_elimination,
        "pgmpy BeliefPropagation": _junction_tree,
    }

    def median_time(prepare: Callable[[Any], Callable[[], object]], structure: str) -> float:
        seconds = []
        for seed in range(1 + plan.timed_models):
            solve = prepare(ising_model(structure, plan.sizes[0], seed))
            start = time.process_time()
            solve()
            seconds.append(time.process_time() - start)
        return 1000 * float(np.median(seconds[1:]))  # the first call loads code

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return {
            name: [median_time(prepare, structure) for structure in plan.structures]
            for name, prepare in methods.items()
        }


def _gated(variant: str, model: Any) -> Callable[[], object]:
    return GNNInference(model, checkpoint=f"ising-{variant}").marginals


def _variable_elimination(model: Any) -> Callable[[], object]:
    return partial(VariableElimination(model).query, list(model), joint=False, show_progress=False)


def _junction_tree(model: Any) -> Callable[[], object]:
    engine = BeliefPropagation(model)

    def calibrate_once_and_read() -> object:
        engine.calibrate()
        home = {v: belief for clique, belief in engine.get_clique_beliefs().items() for v in clique}
        return [
            belief.marginalize(list(set(belief.variables) - {variable}), inplace=False)
            for variable, belief in home.items()
        ]

    return calibrate_once_and_read

"""Timings of what surrounds the solvers: elimination, planning, deadlines and draws.

python -m benchmarks.queries
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
from pgmpy.sampling import BayesianModelSampling

from benchmarks.reproduction import markdown_table
from benchmarks.scenes import grid_arrays
from benchmarks.suites import bundled_path
from pgmgnn import AutoInference, ExactInference, FactorModel, TooLargeError, read_model
from pgmgnn.methods.elimination.buckets import bucket_work
from pgmgnn.methods.elimination.method import ExactSolver
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.budget import FIXED_WORK

Row = tuple[str, str]


def seconds(work: Callable[[], object]) -> float:
    """A short run is repeated, so that nothing is loaded or compiled in the time that counts."""
    for _ in range(2):
        began = time.perf_counter()
        with suppress(TooLargeError):
            work()
        if time.perf_counter() - began > 3:
            break
    return time.perf_counter() - began


def bundled(name: str) -> FactorModel:
    return read_model(bundled_path(name))


def grid(side: int) -> FactorModel:
    return FactorModel.pairwise(*grid_arrays(side, 2))


def wide_network(size: int) -> FactorModel:
    """Binary nodes, each with three parents from anywhere before it."""
    random = np.random.default_rng(0)
    scopes = [[*random.choice(v, min(v, 3), replace=False), v] for v in range(size)]
    tables = [np.log(random.dirichlet([1, 1], [2] * (len(scope) - 1))) for scope in scopes]
    model = FactorModel.from_factors([2] * size, scopes, tables)
    return FactorModel(model.domain, model.factors, np.arange(size))


def draws() -> Iterator[Row]:
    model, count = bundled("hepar2"), 100_000
    sample = partial(ExactInference(model).sample, count)
    theirs = BayesianModelSampling(model.to_pgmpy(directed=True)).forward_sample
    for name, work in {
        "no evidence": sample,
        "evidence on three nodes": partial(
            sample, {"fatigue": "present", "bilirubin": "a88_20", "ESR": "a14_0"}
        ),
        "pgmpy's forward sampling": partial(theirs, count, show_progress=False),
    }.items():
        yield f"draws from hepar2, {name}", f"{count / seconds(work):,.0f} a second"


def elimination() -> Iterator[Row]:
    for name, model in ("an 18x18 grid", grid(18)), ("link", bundled("link")):
        solver, factors = ExactSolver(), prune(model.factors).factors
        buckets = solver.plan(factors)
        taken = seconds(partial(solver.estimate, factors, FIXED_WORK, buckets))
        rate = bucket_work(factors, buckets).sum() / taken
        yield f"elimination on {name}", f"{rate / 1e6:.0f} million entries a second"


def hard_models() -> Iterator[Row]:
    network = wide_network(1000)
    exact = ExactInference(network)
    for name, work in {
        "Exact refuses a 100x100 grid": ExactInference(grid(100)).marginals,
        "Exact refuses all marginals of a wide 1,000-node network": exact.marginals,
        "Auto gives them": AutoInference(network).marginals,
    }.items():
        yield name, f"{seconds(work):.2f} s"
    grids = [(f"a {side}x{side} grid", grid(side)) for side in (19, 100, 316)]
    for name, model in [("that network", network), *grids]:
        for limit in 1, 5:
            work = partial(AutoInference(model).marginals, time_limit=limit)
            yield f"Auto on {name}, time_limit={limit}", f"{seconds(work):.2f} s"


if __name__ == "__main__":
    print(markdown_table(["work", "measured"], [*draws(), *elimination(), *hard_models()]))

"""Whether a wrong answer ever gets a narrow bar, on models that are built to cause one.

A variable is *misled* if it is off by more than both 0.05 and five times its bar. It is *covered*
if none of its probabilities is off by more than its bar. *Worst* is the largest miss in a model.
"""

import argparse
import time
import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

import pgmgnn
from benchmarks.held_out_traps import HELD_OUT
from benchmarks.marginals import as_markdown
from benchmarks.trap_models import DESIGNED_ON, Trap

FAMILIES = DESIGNED_ON | HELD_OUT


def drawn(family: str, count: int, seed: int = 0) -> Iterator[Trap]:
    for index in range(count):
        yield FAMILIES[family](np.random.default_rng([seed, index]))


def scores_of(trap: Trap, result: pgmgnn.Marginals) -> dict[str, float]:
    misses = np.array([abs(result[v] - truth).max() for v, truth in enumerate(trap.marginals)])
    bars = np.array([result.error[variable] for variable in range(len(misses))])
    log_z_miss = abs(result.log_z - trap.log_z)
    return {
        "exact": float(result.exact),
        "misled": np.sum(misses > np.maximum(0.05, 5 * bars)),
        "covered": np.mean(misses <= bars + 1e-9),
        "worst": misses.max(),
        "miss": misses.mean(),
        "bar": bars.mean(),
        "log Z miss": log_z_miss,
        "log Z covered": float(log_z_miss <= result.log_z_error + 1e-9),
    }


def measure(family: str, trap: Trap, time_limit: float | None) -> dict[str, object]:
    inference = pgmgnn.GNNInference(trap.model)
    began = time.process_time()
    with warnings.catch_warnings(action="ignore", category=pgmgnn.ConvergenceWarning):
        result = inference.marginals(trap.evidence, time_limit=time_limit)
    seconds = time.process_time() - began
    return {"family": family, **scores_of(trap, result), "CPU seconds": seconds}


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    """The mean of each family's models, except that misled variables are added up."""
    families = rows.groupby("family", sort=False)
    return families.mean().assign(misled=families.misled.sum())


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.traps", description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--count", type=int, default=4, help="models of each family")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--time-limit", type=float)
    options = parser.parse_args(arguments)
    pgmgnn.GNNInference(pgmgnn.ising_model("complete", 30, seed=0)).marginals()  # loads kernels
    rows = [
        measure(family, trap, options.time_limit)
        for family in options.families
        for trap in drawn(family, options.count, options.seed)
    ]
    print(as_markdown(summary(pd.DataFrame(rows)), digits=3))


if __name__ == "__main__":
    main()

"""Error in the marginals and in log Z, how well the bars cover it, and time, by family.

Error is the Hellinger distance, averaged over a model's unobserved variables and then over a
family's models. The overall figure is the mean of the families. Time is in CPU seconds.
"""

import argparse
import itertools
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

import pgmgnn
from benchmarks import suites
from benchmarks.reproduction import markdown_table
from pgmgnn.engines.adapter import Adapter
from pgmgnn.engines.results import mean_hellinger
from pgmgnn.methods.sampling.method import GeneralSolver
from pgmgnn.methods.sampling.run import Effort
from pgmgnn.planning.strategy import Strategy

Engines = dict[str, Callable[[Any], Any]]


def without_network(model: Any) -> Adapter:
    """The default pipeline, in which BP's beliefs stand in for the network's."""
    return Adapter(model, Strategy("sampler", (GeneralSolver(Effort()),)))


ENGINES: Engines = {
    "gnn": pgmgnn.GNNInference,
    "chains": without_network,
    "bp": pgmgnn.LoopyBPInference,
    "bp-damped": lambda model: pgmgnn.LoopyBPInference(model, damping=0.9, max_iterations=3000),
    "trw": pgmgnn.TRWInference,
    "auto": pgmgnn.AutoInference,
    "exact": pgmgnn.ExactInference,
}
_FIXED_WORK = {"bp", "bp-damped", "trw"}
_PAIRS_KEPT = 200  # of a bar and its miss, from each model


def measure(
    problems: Iterable[suites.Problem], engines: Engines, seeds: int = 1, **limits: float | None
) -> pd.DataFrame:
    """One row for each model and engine that could answer it, under these limits of `marginals`."""
    for build in engines.values():
        build(pgmgnn.ising_model("complete", 18, seed=0)).marginals()  # Loading is not timed.
    rows = []
    for problem in tqdm(problems, unit=" models", leave=False, disable=None):
        for (name, build), seed in itertools.product(engines.items(), range(seeds)):
            if seed and name in _FIXED_WORK:
                continue
            inference = build(problem.model)
            began = time.process_time()
            try:
                result = inference.marginals(problem.evidence, seed=seed, **limits)
            except pgmgnn.TooLargeError:
                continue
            seconds = time.process_time() - began
            about = {"family": problem.family, "model": problem.name, "engine": name}
            timing = {"time limit": limits.get("time_limit"), "seconds": seconds}
            rows.append(about | timing | scores_of(problem, result, limits.get("max_error")))
    return pd.DataFrame(rows)


def scores_of(
    problem: suites.Problem, result: pgmgnn.Marginals, max_error: float | None = None
) -> dict[str, Any]:
    truth = problem.marginals
    unobserved = truth.keys() - problem.evidence.keys()
    uniform = {variable: np.full(len(p), 1 / len(p)) for variable, p in truth.items()}
    misses = np.array([np.abs(result[v] - truth[v]).max() for v in unobserved])
    scores = {
        "exact": result.exact,
        "converged": result.converged,
        "error": mean_hellinger(result, truth, problem.evidence),
        "uniform": mean_hellinger(uniform, truth, problem.evidence),
        "log Z": abs(result.log_z - problem.log_z),
    }
    if result.error is None:
        return scores
    bars = np.array([result.error[v] for v in unobserved])
    if max_error is not None:
        scores |= {"reached": bars.max() <= max_error, "met": np.mean(misses <= max_error)}
    if not result.exact:
        # A variable that zeros settle would be covered for nothing.
        covered = (misses <= bars)[bars > 0].mean()
        scores |= {"covered": covered, "miss": misses.mean(), "bar": bars.mean()}
        some = np.random.default_rng(0).choice(np.flatnonzero(bars), _PAIRS_KEPT)
        scores |= {"log Z bar": result.log_z_error, "pairs": np.c_[bars, misses][some].tolist()}
    return scores


def by_family(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    table = rows.pivot_table(column, "family", "engine", sort=False)
    table.loc["**overall**"] = table.mean()
    return table


def as_markdown(table: pd.DataFrame, digits: int) -> str:
    rows = [
        [str(name), *(f"{value:.{digits}f}" for value in row)] for name, row in table.iterrows()
    ]
    return markdown_table([table.index.name or "", *table.columns], rows)


def report(rows: pd.DataFrame) -> None:
    for column, digits in (("error", 4), ("log Z", 2), ("seconds", 2), ("covered", 2)):
        if column in rows and rows[column].notna().any():
            print(f"\n{column}\n\n{as_markdown(by_family(rows, column), digits)}")
    if "bar" in rows:
        print(
            f"\nbar over miss\n\n{as_markdown(by_family(rows, 'bar') / by_family(rows, 'miss'), 1)}"
        )
    print()
    for name, own in rows.groupby("engine", sort=False):
        line = f"{name}: {len(own)} answers, {own.exact.sum()} exact, "
        line += f"{(own.error > own.uniform).sum()} worse than uniform, worst {own.error.max():.4f}"
        if len(known := own.filter(["log Z", "log Z bar"]).dropna()) and "log Z bar" in known:
            line += f"; log Z covered on {(known['log Z'] <= known['log Z bar']).mean():.0%}"
        if "reached" in own:
            reached = own[own.reached.astype(bool)]
            line += f"; accuracy reached on {len(reached)}, in a median of "
            line += f"{reached.seconds.median():.2f} s, and met by {reached.met.mean():.1%}"
        print(line)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.marginals", description=__doc__)
    parser.add_argument(
        "suite",
        help="networks, generated, left-out, glasses, or a folder of UAI models and answers",
    )
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=["gnn", "bp"])
    parser.add_argument(
        "--time-limits", nargs="+", type=float, default=[], help="also run at these"
    )
    parser.add_argument("--max-error", type=float, help="ask for this, within each time limit")
    parser.add_argument("--only", nargs="+", default=[""], help="models whose names start so")
    parser.add_argument("--count", type=int, default=6, help="of each family, where they are drawn")
    parser.add_argument("--seeds", type=int, default=1, help="runs of each model with no limit")
    parser.add_argument("--json", type=Path, help="where to keep the rows, for benchmarks.figures")
    options = parser.parse_args(arguments)
    problems = suites.named(options.suite, options.count)
    problems = [problem for problem in problems if problem.name.startswith(tuple(options.only))]

    tables = []
    warnings.simplefilter("ignore", pgmgnn.ConvergenceWarning)
    warnings.simplefilter("ignore", pgmgnn.AccuracyWarning)
    fixed_work = [] if options.max_error and options.time_limits else [None]
    for limit in [*fixed_work, *options.time_limits]:
        names = [name for name in options.engines if limit is None or name not in _FIXED_WORK]
        engines = {name: ENGINES[name] for name in names}
        seeds = options.seeds if limit is None else 1
        tables.append(
            measure(problems, engines, seeds, time_limit=limit, max_error=options.max_error)
        )
        print(f"\n## time_limit={limit}")
        report(tables[-1])
        if options.json:
            pd.concat(tables).to_json(options.json, orient="records")


if __name__ == "__main__":
    main()

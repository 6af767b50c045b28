"""The shipped gated network alone, with `replicas=0`: its error beside BP's, and its speed."""

import argparse
import time
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np

import pgmgnn
from benchmarks import marginals, suites
from benchmarks.families import ordered_potts

ENGINES = {"bp": pgmgnn.LoopyBPInference, "gated": partial(pgmgnn.GNNInference, replicas=0)}


def accuracy(suite: str, count: int) -> None:
    rows = marginals.measure(suites.named(suite, count), ENGINES)
    table = rows.pivot_table("error", "family", "engine")
    table["covered"] = rows[rows["engine"] == "gated"].groupby("family")["covered"].mean()
    table.loc["mean"] = table.mean()
    table["times below BP"] = table["bp"] / table["gated"]
    print(marginals.as_markdown(table, 4), flush=True)


def speed(count: int) -> None:
    random = np.random.default_rng(0)
    models = [ordered_potts(random, 8) for _ in range(count)]
    for name, build in ENGINES.items():
        engine = build(models[0])
        engine.marginals()  # Loading is not timed.
        wall = time.perf_counter()
        processor = time.process_time()
        engine.batch_marginals(models=models)
        print(
            f"{name}: {(time.perf_counter() - wall) / count * 1000:.1f} ms for each Potts model of "
            f"8x8, and {(time.process_time() - processor) / count * 1000:.1f} ms of processor time"
        )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.alone", description=__doc__)
    parser.add_argument("suites", nargs="*", help="left-out, generated, or a folder of UAI files")
    parser.add_argument("--count", type=int, default=12, help="models of each generated family")
    parser.add_argument("--batch", type=int, default=1000, help="Potts models to time, or 0")
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore", pgmgnn.ConvergenceWarning)
    for suite in options.suites:
        accuracy(suite, options.count)
    if options.batch:
        speed(options.batch)


if __name__ == "__main__":
    main()

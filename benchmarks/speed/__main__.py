"""Run pgmgnn and its peers in turn, in separate processes on the same cores, and print ratios."""

import argparse
import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import pgmgnn
from benchmarks.reproduction import markdown_table

Timing = dict[str, float]
Row = tuple[str, Timing, str, Timing]  # the work, our timing, the peer, and its timing

_HEADER = ["work", "peer", "ratio", "warm s", "first s", "peak GB", "answers differ by"]
_LIKE_PGMAX = {"max_iterations": 100, "tolerance": 0}
_EXACT_MODELS = "CSP_11 DBN_11 Grids_11 ObjectDetection_11 Pedigree_11 Promedus_11 Segmentation_11"


def run(*job: Any, python: str = sys.executable) -> Timing:
    command = [python, "-m", "benchmarks.speed.jobs", json.dumps(job, default=str)]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def grids(options: argparse.Namespace) -> Iterator[Row]:
    for side, states in ((200, 2), (100, 8)):
        grid = f"{side}x{side} grid, {states} states"
        peer = run("pgmax_grid", side, states, python=options.peers)
        ours = run("our_grid", "LoopyBPInference", side, states, _LIKE_PGMAX)
        yield f"100 BP iterations, {grid}", ours, "PGMax", peer
        ours = run("our_grid", "GNNInference", side, states, {})
        yield f"`GNNInference`, {grid}", ours, "PGMax, 100 iterations", peer


def small(_: argparse.Namespace) -> Iterator[Row]:
    peer = run("small_grid", "pgmpy")
    for engine in ("GNNInference", "AutoInference"):
        ours = run("small_grid", engine)
        yield f"`{engine}`, 10x10 pgmpy grid", ours, "pgmpy, per variable", peer


def rows(_: argparse.Namespace) -> Iterator[Row]:
    count, sampled = 10_000, 30
    peer = run("alarm_rows", "pgmpy", sampled)
    peer |= {key: peer[key] * count / sampled for key in ("first", "warm")}
    ours = run("alarm_rows", "AutoInference", count)
    work = f"`predict_probability`, alarm, {count:,} rows"
    yield work, ours, f"pgmpy, scaled from {sampled} rows", peer


def exact(options: argparse.Namespace) -> Iterator[Row]:
    for name in _EXACT_MODELS.split():
        path = options.uai / "mar" / f"{name}.uai"
        factors, tables = pgmgnn.read_uai(path).factors, {}
        for scope, table in factors.tables():  # pyAgrum takes one factor per set of variables
            key, weights = tuple(sorted(scope.tolist())), np.exp(table).transpose(scope.argsort())
            tables[key] = (weights * tables.get(key, 1)).tolist()
        with tempfile.NamedTemporaryFile() as file:
            pickle.dump(
                (factors.cardinalities.tolist(), tables, pgmgnn.read_evidence(f"{path}.evid")), file
            )
            file.flush()
            try:
                peer = run("pyagrum_exact", file.name, python=options.peers)
            except subprocess.CalledProcessError:
                print(f"pyAgrum did not solve {name}", file=sys.stderr)
                continue
        yield f"`ExactInference`, {name}", run("our_exact", path), "pyAgrum", peer


def scale(_: argparse.Namespace) -> Iterator[Row]:
    large, tenth = (run("our_grid", "GNNInference", side, 2, {}) for side in (1000, 316))
    yield "`GNNInference`, 316x316 grid", tenth, "the same, 1000x1000", large | {"answer": np.nan}


def files(options: argparse.Namespace) -> Iterator[Row]:
    for name in ("map/ProteinFolding_17.uai", "mar/relational_1.uai"):
        path = options.uai / name
        work = f"`read_uai`, {path.stem}, {path.stat().st_size / 1e6:.1f} MB"
        ours, peer = run("reading", "ours", path), run("reading", "split", path)
        yield work, ours, "`split` and `float`", peer


def format_row(work: str, ours: Timing, name: str, peer: Timing) -> list[str]:
    def both(key: str, unit: float = 1) -> str:
        return f"{ours[key] / unit:.3g} / {peer[key] / unit:.3g}"

    gap = abs(ours["answer"] - peer["answer"])
    ratio = f"{peer['warm'] / ours['warm']:.3g}x"
    difference = "" if np.isnan(gap) else f"{gap:.0e}"
    return [work, name, ratio, both("warm"), both("first"), both("peak", 1e9), difference]


def main(arguments: Sequence[str] | None = None) -> None:
    groups = {group.__name__: group for group in (grids, small, rows, exact, scale, files)}
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--peers", default="runs/peers/bin/python", help="a Python with peers.txt")
    parser.add_argument("--uai", type=Path, help="the UAI 2014 folder, for `exact` and `files`")
    parser.add_argument(
        "--only", nargs="+", choices=[*groups, "bandwidth"], default=[*groups, "bandwidth"]
    )
    options = parser.parse_args(arguments)
    print(f"Each pair is ours / the peer's.\n\n{markdown_table(_HEADER, [])}")
    for name, group in groups.items():
        if name in options.only and (options.uai or group not in (exact, files)):
            for row in group(options):
                print(f"| {' | '.join(format_row(*row))} |", flush=True)
    if "bandwidth" in options.only:
        copy, sweep = (run("streaming", kind)["answer"] for kind in ("copy", "sweep"))
        print(f"\nA large copy moves {copy:.1f} GB/s, and BP on a 1000x1000 grid {sweep:.1f} GB/s.")


if __name__ == "__main__":
    main()

"""Run pgmgnn and its peers in turn, in separate processes on the same cores, and print ratios."""

import argparse
import gzip
import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import pgmgnn
from benchmarks.reproduction import markdown_table
from benchmarks.speed import jobs
from benchmarks.suites import bundled_path

Timing = dict[str, float]
Row = tuple[str, Timing, str, Timing]  # the work, our timing, the peer, and its timing

_HEADER = [
    "work",
    "peer",
    "ratio",
    "warm s",
    "first s",
    "peak GB",
    "of that, in the job",
    "relative gap in the answers",
]
_LIKE_PGMAX = {"max_iterations": 100, "tolerance": 0}


def run(*job: Any, python: str = sys.executable, timeout: float | None = None) -> Timing:
    command = [python, "-m", "benchmarks.speed.jobs", json.dumps(job, default=str)]
    output = subprocess.run(
        command, stdout=subprocess.PIPE, text=True, check=True, timeout=timeout
    ).stdout
    return json.loads(output.splitlines()[-1])


def in_this_process(*job: Any) -> Timing:
    """For many short jobs, each of which would spend longer on imports. Memory is not measured."""
    return jobs.measure(*job) | {"peak": np.nan, "growth": np.nan}


def grids(options: argparse.Namespace) -> Iterator[Row]:
    for side, states in ((200, 2), (100, 8)):
        grid = f"{side}x{side} grid, {states} states"
        peer = run("pgmax_grid", side, states, python=options.peers)
        ours = run("our_grid", "LoopyBPInference", side, states, _LIKE_PGMAX)
        yield f"100 BP iterations, {grid}", ours, "PGMax", peer


def small(_: argparse.Namespace) -> Iterator[Row]:
    ours, peer = run("small_grid", "AutoInference"), run("small_grid", "pgmpy")
    yield "`AutoInference`, 10x10 pgmpy grid", ours, "pgmpy, per variable", peer


def exact(options: argparse.Namespace) -> Iterator[Row]:
    ratios = []
    for path in sorted(options.uai.glob("mar/*.uai")):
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
                peer = run(
                    "pyagrum_exact", file.name, python=options.peers, timeout=options.patience
                )
                if np.isnan(peer["answer"]):
                    raise OverflowError
                ours = in_this_process("our_exact", path)
            except (subprocess.SubprocessError, OverflowError, pgmgnn.TooLargeError):
                print(f"{path.stem} was not solved by both", file=sys.stderr)
                continue
        ratios.append(peer["warm"] / ours["warm"])
        yield f"`ExactInference`, {path.stem}", ours, "pyAgrum", peer
    print(f"geometric mean over {len(ratios)} models: {geometric_mean(ratios):.3g}x")


def stereo(options: argparse.Namespace) -> Iterator[Row]:
    for shape in (200, 200, 48), (250, 371, 32):
        scene, peer = (
            "{}x{}, {} labels".format(*shape),
            run("pymaxflow_stereo", *shape, python=options.peers),
        )
        tasks = {"mpe": "`AutoInference.mpe`", "bp": "100 BP iterations"}
        for task in tasks if shape[2] == 48 else ["mpe"]:
            yield (
                f"{tasks[task]}, {scene}",
                run("our_stereo", task, *shape),
                "alpha-expansion",
                peer,
            )


def glass(options: argparse.Namespace) -> Iterator[Row]:
    ours = run("our_glass", 36)
    for rank in 8, 16:
        peer = run("quimb_glass", 36, rank, python=options.peers)
        yield "all marginals of a 36x36 spin glass", ours, f"quimb's log Z at rank {rank}", peer


def hmm(options: argparse.Namespace) -> Iterator[Row]:
    for task in "smoothing", "best path":
        peer = run("hmmlearn_hmm", task, 100, 5000, python=options.peers)
        yield (
            f"HMM, 100 states, 5,000 steps, {task}",
            run("our_hmm", task, 100, 5000),
            "hmmlearn",
            peer,
        )


def repeats(options: argparse.Namespace) -> Iterator[Row]:
    """Ten leaves and five targets, chosen at random; the leaves' states are drawn from the network.

    pyAgrum has an engine for each target. Their costs differ so much that one alone would be luck.
    """
    for name in "alarm", "hepar2", "munin", "munin2":
        model, random = pgmgnn.read_model(bundled_path(name)), np.random.default_rng(0)
        leaves = model.to_pgmpy(directed=True).get_leaves()
        inner = [one for one in model.variables if one not in leaves]
        singly = [[target] for target in random.choice(inner, 5, replace=False).tolist()]
        draws = pgmgnn.ExactInference(model).sample(50)[random.choice(leaves, 10, replace=False)]
        with tempfile.TemporaryDirectory() as folder:
            for targets, count in (singly, 50), ([None], 3 if name.startswith("munin") else 30):
                job = unpacked(name, folder), draws.head(count).to_dict("records"), targets
                kind = "one target" if targets is singly else "all marginals"
                work = f"{count * len(targets)} queries on {name}, {kind}"
                peer = run("pyagrum_repeats", *job, python=options.peers)
                yield work, in_this_process("our_repeats", *job), "pyAgrum", peer


def unpacked(name: str, folder: str) -> str:
    (path := Path(folder, f"{name}.bif")).write_bytes(
        gzip.decompress(bundled_path(name).read_bytes())
    )
    return str(path)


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

    gap = (ours["answer"] - peer["answer"]) / (abs(peer["answer"]) or 1)
    ratio = f"{peer['warm'] / ours['warm']:.3g}x"
    difference = "" if np.isnan(gap) else f"{gap:+.0e}"
    return [
        work,
        name,
        ratio,
        both("warm"),
        both("first"),
        both("peak", 1e9),
        both("growth", 1e9),
        difference,
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    groups = {
        group.__name__: group
        for group in (repeats, grids, small, exact, scale, files, stereo, glass, hmm)
    }
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--peers", default="runs/peers/bin/python", help="a Python with peers.txt")
    parser.add_argument("--uai", type=Path, help="the UAI 2014 folder, for `exact` and `files`")
    parser.add_argument("--patience", type=float, default=60, help="seconds for pyAgrum on a model")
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
        copy = run("streaming", "copy")
        sweeps = run("streaming", "sweep")
        print(
            f"\nA large copy moves {copy['answer']:.1f} GB/s, and BP on a 1000x1000 grid "
            f"{sweeps['answer']:.1f} GB/s, in {jobs.STREAMED_SWEEPS / sweeps['warm']:.0f} sweeps "
            "a second."
        )


if __name__ == "__main__":
    main()

"""The time for many rows, in a frame and through `pgmgnn predict`.

    python -m benchmarks.frames [--rows SHARE] [JOB ...]

Each job prints its own time beside a peer's from the same run. `--rows 0.1` takes a tenth of the
rows.
"""

import argparse
import gzip
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.suites import bundled_path
from pgmgnn import (
    AccuracyWarning,
    AutoInference,
    FactorModel,
    NoisyOr,
    read_model,
)

PEER_ROWS = 10


def timed(call):
    """Wall-clock seconds, CPU seconds, and the result."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = call()
    return time.perf_counter() - wall, time.process_time() - cpu, result


def show(work, call, rows):
    wall, cpu, result = timed(call)
    print(f"{work}: {wall:.3g} s ({cpu:.3g} s of CPU), {1e3 * wall / rows:.3g} ms a row")
    return wall / rows, result


def with_gaps(frame, share, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def layered_noisy_or(layers, parents=5, seed=0):
    """Causes with priors of 2 to 20%, and noisy-OR children of parents in the layer above."""
    random = np.random.default_rng(seed)
    scopes = [[cause] for cause in range(layers[0])]
    tables = [np.log([1 - p, p]) for p in random.uniform(0.02, 0.2, layers[0])]
    first = np.cumsum([0, *layers])
    for above, start, stop in zip(first, first[1:], first[2:], strict=False):
        for child in range(start, stop):
            scopes.append([*random.choice(range(above, start), parents, replace=False), child])
            tables.append(NoisyOr(random.uniform(0.2, 0.9, parents), leak=0.01))
    model = FactorModel.from_factors([2] * first[-1], scopes, tables)
    return replace(model, child=np.arange(first[-1]))


def andes(share):
    import pyagrum

    infer = AutoInference(read_model(bundled_path("andes")))
    target = "GOAL_48"
    frame = with_gaps(infer.sample(int(50_000 * share)), 0.2).drop(columns=target)
    infer.predict_probability(frame[:20], variables=[target])
    ours, found = show(
        "andes, one target",
        lambda: infer.predict_probability(frame, variables=[target]),
        len(frame),
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "andes.bif")
        path.write_bytes(gzip.decompress(bundled_path("andes").read_bytes()))
        peer = pyagrum.LazyPropagation(pyagrum.loadBN(str(path)))
    peer.addTarget(target)

    def loop():
        for _, row in frame[: 10 * PEER_ROWS].iterrows():
            peer.setEvidence(row.dropna().to_dict())
            yield peer.posterior(target).toarray()

    theirs, answers = show("  pyAgrum's loop", lambda: list(loop()), 10 * PEER_ROWS)
    gap = np.abs(np.array(answers) - found[: len(answers)].to_numpy()).max()
    print(f"  {theirs / ours:.0f} times as fast, and the answers differ by at most {gap:.1g}")


def alarm(share):
    infer = AutoInference(read_model(bundled_path("alarm")))
    frame = with_gaps(infer.sample(int(10_000 * share)), 0.5)
    infer.predict_probability(frame[:20])
    ours, _ = show("alarm, all variables", lambda: infer.predict_probability(frame), len(frame))
    queries = [row.dropna().to_dict() for _, row in frame[:PEER_ROWS].iterrows()]
    infer.marginals(queries[0])
    apart, _ = show("  one query a row", lambda: list(map(infer.marginals, queries)), PEER_ROWS)
    print(f"  {apart / ours:.0f} times as fast")


def layered(share):
    model = layered_noisy_or([80, 80, 200])
    infer, targets = AutoInference(model), list(range(5))
    frame = infer.sample(int(2000 * share))[list(range(160, 360))]
    asked = {"variables": targets, "max_error": 0.03, "error": True}
    infer.predict_probability(frame[:20], **asked)
    ours, found = show(
        "layered noisy-OR", lambda: infer.predict_probability(frame, **asked), len(frame)
    )
    queries = frame[:PEER_ROWS].to_dict("records")
    infer.marginals(queries[0])
    apart, results = show(
        "  one query a row", lambda: list(map(infer.marginals, queries)), PEER_ROWS
    )
    sampled = np.array([[result[target][1] for target in targets] for result in results])
    misses = np.abs(found[[f"{target}_1" for target in targets]][:PEER_ROWS].to_numpy() - sampled)
    errors = found[[f"{target}_error" for target in targets]].to_numpy()
    print(
        f"  {apart / ours:.0f} times as fast; {(errors <= 0.03).mean():.1%} reach 0.03; "
        f"{(misses <= 0.03).mean():.0%} are within it of the sampler, and "
        f"{(misses <= errors[:PEER_ROWS]).mean():.0%} within their own error"
    )


def command(share, copies=10):
    """The file holds copies of a long frame. Equal rows are merged only within a short block."""
    path = bundled_path("alarm")
    model = read_model(path)
    leaves = sorted(model.to_pgmpy(directed=True).get_leaves())[:10]
    frame = with_gaps(AutoInference(model).sample(int(1_000_000 * share))[leaves], 0.2)
    header, rows = frame.to_csv(index_label="id").split("\n", 1)
    options = "--keep id --target HYPOVOLEMIA --probabilities --output out.csv"
    line = [sys.executable, "-m", "pgmgnn", "predict", path, "rows.csv", *options.split()]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rows.csv").write_text(f"{header}\n{rows * copies}")
        seconds = timed(lambda: subprocess.run(line, cwd=folder, check=True))[0]
        reading = timed(lambda: pd.read_csv(Path(folder, "rows.csv")))[0]
    each = 1e6 * seconds / (copies * len(frame))
    print(f"pgmgnn predict: {seconds:.3g} s, {each:.2g} microseconds a row")
    print(f"  {seconds / reading:.1f} times as long as pandas takes to read the file")


JOBS = {job.__name__: job for job in (andes, alarm, layered, command)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)}; by default all")
    parser.add_argument("--rows", type=float, default=1.0, help="the share of the rows to take")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", AccuracyWarning)
    for name in arguments.jobs or JOBS:
        JOBS[name](arguments.rows)

"""Each public call on a small input and on a large one, beside an earlier release.

Each side runs in a process of its own, and the two take turns, so that a slow spell of the machine
falls on both. A time is the best of a few warm calls, by the wall clock.
"""

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import networkx as nx
import numpy as np
import pandas as pd
import torch
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DynamicBayesianNetwork

import pgmgnn
from pgmgnn import AutoInference, FactorModel, GNNInference, LoopyBPInference, Potts

_TURNS = 3
_SECONDS = 0.4  # after which a call is not repeated
_MOST_REPEATS = 20


def field(graph: nx.Graph, states: int) -> FactorModel:
    random = np.random.default_rng(7)
    edges = np.array(nx.convert_node_labels_to_integers(graph).edges)
    tables = random.normal(0, 0.6, (len(edges), states, states))
    return FactorModel.pairwise(random.normal(size=(len(graph), states)), edges, tables)


def weather() -> DynamicBayesianNetwork:
    network = DynamicBayesianNetwork([(("x", 0), ("y", 0)), (("x", 0), ("x", 1))])
    table = np.random.default_rng(7).dirichlet(np.ones(6), 6).T
    network.add_cpds(
        TabularCPD(("x", 0), 6, table[:, :1]),
        TabularCPD(("x", 1), 6, table, [("x", 0)], [6]),
        TabularCPD(("y", 0), 6, table, [("x", 0)], [6]),
    )
    return network


def calls(scale: int, folder: Path) -> dict[str, Callable[[], object]]:
    """Every input grows in proportion to `scale`."""
    random = np.random.default_rng(7)
    narrow = field(nx.grid_2d_graph(5, 8 * scale), 3)
    wide = field(nx.random_regular_graph(5, 100 * scale, seed=7), 3)
    small = [field(nx.random_regular_graph(4, 30, seed), 3) for seed in range(2 * scale)]
    path = Path(str(files("pgmpy") / "utils/example_models/insurance.bif.gz"))
    network = pgmgnn.read_model(path)
    infer = AutoInference(network)
    rows = infer.sample(300 * scale).iloc[:, ::2]
    rows = rows.mask(random.random(rows.shape) < 0.3)
    target = network.variables[1]
    markov = narrow.to_pgmpy()
    seen = random.integers(6, size=50 * scale).tolist()
    unary = torch.tensor(random.normal(size=(40 * scale, 3)), requires_grad=True)
    chain = list(nx.ladder_graph(20 * scale).edges)
    pgmgnn.write_uai(narrow, folder / "narrow.uai")
    rows.to_csv(folder / "rows.csv", index_label="id")

    def command(*words: object) -> Callable[[], object]:
        line = [sys.executable, "-m", "pgmgnn", *map(str, words), "--output", "out.csv"]
        return lambda: subprocess.run(line, cwd=folder, check=True, capture_output=True)

    def follow() -> object:
        stream = AutoInference(weather()).stream()
        return [stream.update({"y": one}) for one in seen]

    def gradient() -> None:
        AutoInference(FactorModel.pairwise(unary, chain, Potts(1))).log_partition().backward()

    return {
        "an engine from pgmpy's model": lambda: AutoInference(markov),
        "exact `marginals`": lambda: AutoInference(narrow).marginals({0: 1}),
        "exact `query`": lambda: AutoInference(narrow).query([3, 17], {0: 1}),
        "exact `mpe`": lambda: AutoInference(narrow).mpe({0: 1}),
        "exact `sample`": lambda: AutoInference(narrow).sample(500),
        "exact `top_k`": lambda: AutoInference(narrow).top_k(5),
        "`marginal_map`": lambda: AutoInference(narrow).marginal_map([3, 4, 9]),
        "`information_gain`": lambda: AutoInference(narrow).information_gain(3),
        "`log_partition` and its gradient": gradient,
        "sampled `marginals`": lambda: GNNInference(wide).marginals(),
        "searched `mpe`": lambda: AutoInference(wide).mpe(),
        "BP": lambda: LoopyBPInference(wide).marginals(),
        "the network alone": lambda: GNNInference(wide, replicas=0).marginals(),
        "its batch": lambda: GNNInference(wide, replicas=0).batch_marginals(models=small),
        "`to_pyg`": lambda: pgmgnn.to_pyg(wide, "state"),
        "`make_dataset`": lambda: pgmgnn.make_dataset(small),
        "`predict`": lambda: infer.predict(rows),
        "`predict_probability`": lambda: infer.predict_probability(rows, variables=[target]),
        "`log_likelihood`": lambda: infer.log_likelihood(rows),
        "`learn_parameters`": lambda: pgmgnn.learn_parameters(narrow, samples(narrow)),
        "`stream`": follow,
        "`read_model`": lambda: pgmgnn.read_model(folder / "narrow.uai"),
        "`pgmgnn solve`": command("solve", "narrow.uai"),
        "`pgmgnn predict`": command(
            "predict", path, "rows.csv", "--keep", "id", "--target", target
        ),
    }


def samples(model: FactorModel) -> pd.DataFrame:
    return pd.DataFrame(np.random.default_rng(7).integers(3, size=(300, len(model.variables))))


def best_time(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    while sum(times) < _SECONDS and len(times) < _MOST_REPEATS:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def measure(scale: int) -> dict[str, float]:
    warnings.simplefilter("ignore")
    with TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        return {name: best_time(call) for name, call in calls(scale, Path(folder)).items()}


def measured_in(tree: Path, scale: int) -> dict[str, float]:
    """This file imports no other benchmark, so it runs on any release's package."""
    line = [sys.executable, "-P", __file__, "--measure", str(scale)]
    settings = os.environ | {"PYTHONPATH": str(tree.resolve())}
    return json.loads(subprocess.run(line, env=settings, check=True, stdout=subprocess.PIPE).stdout)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.calls", description=__doc__)
    parser.add_argument("--release", default="7b5e229", help="a commit to measure beside this one")
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 30])
    parser.add_argument("--measure", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.measure:
        print(json.dumps(measure(options.measure)))
        return
    release = Path("runs", f"release-{options.release}")
    if not release.exists():
        release.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", options.release, "pgmgnn"])
        subprocess.run(["tar", "-xC", release], input=archive, check=True)
    columns = {}
    for scale in options.scales:
        turns = [[measured_in(tree, scale) for tree in (Path(), release)] for _ in range(_TURNS)]
        ours, theirs = (pd.DataFrame(side).min() for side in zip(*turns, strict=True))
        columns |= {
            f"ms at scale {scale}": 1000 * ours,
            f"over the release's, {scale}": ours / theirs,
        }
    print(pd.DataFrame(columns).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()

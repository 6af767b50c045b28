"""Compressed elimination on lattices and meshes, whose variables and states are shuffled.

A narrow model's truth is from exact elimination, which is kept from the engine. A wide model's is
from a higher rank with other random numbers. *Worst* is the largest miss of any variable in the
family. A variable is *covered* if it misses by no more than its bar, and *misled* if it misses by
more than both 0.05 and five times that.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator, Sequence

import networkx as nx
import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.spatial import Delaunay

import pgmgnn
from benchmarks.scenes import grid_edges, photograph
from pgmgnn import AutoInference, ExactInference, FactorModel, Potts
from pgmgnn.engines.adapter import Adapter
from pgmgnn.planning.strategy import Strategy
from pgmgnn.training.generators.draft import edges_of


def without_elimination(model: FactorModel) -> Adapter:
    """`AutoInference`, had the model been too wide to be exact."""
    methods = AutoInference(model)._strategy.methods
    return Adapter(model, Strategy("auto", methods[2:]))


def shuffled(unary: np.ndarray, edges: np.ndarray, couplings: np.ndarray, random: Generator):
    """A Potts model with these couplings, renumbered at random."""
    size, states = unary.shape
    place = random.permutation(size)
    labels = random.permuted(np.tile(np.arange(states), (size, 1)), axis=1)
    tables = labels[edges[:, 0], :, None] == labels[edges[:, 1], None, :]
    unary = np.take_along_axis(unary, labels, axis=1)[place.argsort()]
    return FactorModel.pairwise(unary, place[edges], tables * couplings[:, None, None])


def mesh_edges(size: int, random: Generator) -> np.ndarray:
    triangles = Delaunay(random.random((size, 2))).simplices
    return np.unique(np.sort(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)


def king_edges(rows: int, columns: int) -> np.ndarray:
    return edges_of(nx.strong_product(nx.path_graph(rows), nx.path_graph(columns)))


def field(edges: np.ndarray, states: int, random: Generator) -> FactorModel:
    """Half of these are glasses, and the others are attractive and near to ordering."""
    size = edges.max() + 1
    couplings = random.normal(0, random.uniform(0.8, 2), len(edges))
    if random.random() < 0.5:
        couplings = random.uniform(0.5, 1.5, len(edges)) * np.log1p(states**0.5) * 2 * size
        couplings /= len(edges)
    return shuffled(random.normal(0, 0.4, (size, states)), edges, couplings, random)


def pulled_apart(rows: int, columns: int, random: Generator) -> FactorModel:
    """A stiff grid whose bands pull opposite ways. Each is too weak to pay for its walls."""
    coupling = random.uniform(3, 12)
    bands = int(random.integers(2, 5))
    band = np.tile(np.arange(columns) * bands // columns, rows)
    pulls = random.uniform(0.6, 0.95, bands) * coupling * rows * (-1) ** np.arange(bands)
    pulls[1:-1] *= 2
    pulls -= (pulls.sum() + random.normal(0, 2)) / bands
    unary = np.outer((pulls / np.bincount(band))[band], [0, 1])
    edges = grid_edges(rows, columns)
    return shuffled(unary, edges, np.full(len(edges), coupling), random)


Draw = Callable[[Generator], FactorModel]
NARROW: dict[str, Draw] = {
    "grid, 16x60": lambda random: field(grid_edges(16, 60), 2, random),
    "mesh of 300": lambda random: field(mesh_edges(300, random), 2, random),
    "eight neighbours, 15x60": lambda random: field(king_edges(15, 60), 2, random),
    "four labels, 8x100": lambda random: field(grid_edges(8, 100), 4, random),
    "pulled apart, 16x48": lambda random: pulled_apart(16, 48, random),
}
WIDE: dict[str, Draw] = {
    "mesh of 1,000": lambda random: field(mesh_edges(1000, random), 2, random),
    "eight neighbours, 32x32": lambda random: field(king_edges(32, 32), 2, random),
    "four labels, 32x32": lambda random: field(grid_edges(32, 32), 4, random),
}


def scores(model: FactorModel, is_narrow: bool) -> dict[str, float]:
    began = time.perf_counter()
    result = (without_elimination if is_narrow else AutoInference)(model).marginals()
    seconds = time.perf_counter() - began
    bars = np.array(list(result.error.values()))
    if is_narrow:
        truth = ExactInference(model).marginals()
    else:
        truth = AutoInference(model).marginals(max_error=min(bars.max(), 1e-4) / 10, seed=1)
    misses = abs(result.to_numpy() - truth.to_numpy()).max(axis=1)
    return {
        "compressed": result.method == "compressed",
        "miss": misses.mean(),
        "worst": misses.max(),
        "bar": bars.mean(),
        "covered": np.mean(misses <= bars),
        "misled": np.sum(misses > np.maximum(0.05, 5 * bars)),
        "log Z miss": abs(result.log_z - truth.log_z),
        "seconds": seconds,
    }


def on_families(families: dict[str, Draw], count: int, seed: int) -> pd.DataFrame:
    rows = [
        {"family": name} | scores(draw(np.random.default_rng([seed, index])), name in NARROW)
        for name, draw in families.items()
        for index in range(count)
    ]
    groups = pd.DataFrame(rows).groupby("family", sort=False)
    return groups.mean().assign(worst=groups.worst.max(), misled=groups.misled.sum())


def on_photographs() -> Iterator[str]:
    for side, labels in (128, 5), (162, 2), (512, 2):
        model = FactorModel.pairwise(photograph(side, labels), grid_edges(side, side), Potts(1.2))
        began = time.perf_counter()
        result = AutoInference(model).marginals(max_error=0.001)
        seconds = time.perf_counter() - began
        error = max(result.error.values())
        yield f"{side}x{side}, {labels} labels: {result.method}, {error:.1e} in {seconds:.1f} s"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.lattices", description=__doc__)
    parser.add_argument("part", choices=["narrow", "wide", "photographs"])
    parser.add_argument("--count", type=int, default=6, help="models of each family")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore", pgmgnn.AccuracyWarning)
    AutoInference(pgmgnn.ising_model("grid", 900, seed=0)).marginals()  # Loading is not timed.
    if options.part == "photographs":
        print(*on_photographs(), sep="\n")
        return
    table = on_families(NARROW if options.part == "narrow" else WIDE, options.count, options.seed)
    print(table.to_string(float_format="{:.2g}".format))


if __name__ == "__main__":
    main()

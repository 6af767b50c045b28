"""`pgmgnn.nn.VMPNN` fitted to families of three states."""

import time
from collections.abc import Callable
from functools import partial

import networkx as nx
import numpy as np
from numpy.random import Generator

import pgmgnn
from benchmarks.modes.measures import Methods, Row, measure
from pgmgnn import FactorModel
from pgmgnn.nn import VMPNN
from pgmgnn.training.generators.draft import edges_of
from pgmgnn.training.generators.families import TEST, TRAINING
from pgmgnn.training.loop import seeded

_TRAINING_MODELS = 300
_TEST_MODELS = 50
_STEPS = 400
_ALONE = {"polish": False}


def _fields(random: Generator, size: int) -> np.ndarray:
    return random.normal(0, 0.2, (size, 3))


def random_grid(random: Generator) -> FactorModel:
    edges = edges_of(nx.grid_graph([8, 8]))
    return FactorModel.pairwise(_fields(random, 64), edges, random.normal(size=(len(edges), 3, 3)))


def soft_colouring(random: Generator) -> FactorModel:
    edges = edges_of(nx.random_regular_graph(6, 30, seed=int(random.integers(2**31))))
    clashes = random.uniform(0.5, 1.5, (len(edges), 1, 1))
    return FactorModel.pairwise(_fields(random, 30), edges, -clashes * np.eye(3))


def potts_glass(random: Generator) -> FactorModel:
    edges = edges_of(nx.grid_graph([10, 10]))
    couplings = random.normal(size=(len(edges), 1, 1))
    return FactorModel.pairwise(_fields(random, 100), edges, couplings * np.eye(3))


def triples(random: Generator) -> FactorModel:
    scopes = [random.choice(24, 3, replace=False) for _ in range(30)]
    tables = [*_fields(random, 24), *random.normal(size=(30, 3, 3, 3))]
    return FactorModel.from_factors([3] * 24, [*np.arange(24)[:, None], *scopes], tables)


# The network was designed on the first two, and not on the others.
FAMILIES = {
    "random tables, 8x8 grid": random_grid,
    "soft colouring, 30 variables of degree 6": soft_colouring,
    "Potts glass, 10x10 grid": potts_glass,
    "30 random tables on triples of 24 variables": triples,
}


def on_families() -> list[Row]:
    return [row | {"family": name} for name, draw in FAMILIES.items() for row in _fitted(draw)]


def _fitted(draw: Callable[[Generator], FactorModel]) -> list[Row]:
    random = np.random.default_rng([0, TRAINING])
    models = [draw(random) for _ in range(_TRAINING_MODELS)]
    with seeded(0):
        untrained = VMPNN()
        start = VMPNN()
    began = time.process_time()
    trained = pgmgnn.fit(models, "map", init=start, steps=_STEPS, show_progress=False)
    fit_seconds = time.process_time() - began
    chosen: Methods = {
        "exact": (pgmgnn.ExactInference, {}),
        "max-product": (pgmgnn.LoopyBPInference, _ALONE),
        "untrained": (partial(pgmgnn.VMPNNInference, network=untrained), _ALONE),
        "fitted": (partial(pgmgnn.VMPNNInference, network=trained), _ALONE),
        "`general-map`": (pgmgnn.VMPNNInference, _ALONE),
    }
    random = np.random.default_rng([0, TEST])
    return [
        row | {"fit_seconds": fit_seconds}
        for index in range(_TEST_MODELS)
        for row in measure(str(index), draw(random), {}, chosen)
    ]

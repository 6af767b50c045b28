"""Each function gives rows of a model, a method, and what it found."""

import json
import subprocess
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pgmgnn
from benchmarks.modes.large import LARGE
from pgmgnn.engines.named import Engine
from pgmgnn.methods.method import Ability
from pgmgnn.methods.search.method import AnytimeSolver
from pgmgnn.nn.annealed import AnnealedMaxProduct
from pgmgnn.nn.architectures import to_checkpoint
from pgmgnn.planning.strategy import Strategy
from pgmgnn.training.generators.families import TEST, TRAINING, triangular
from pgmgnn.training.loop import seeded

Row = dict[str, Any]
Methods = dict[str, tuple[Callable[..., Engine], dict[str, Any]]]

_PER_FAMILY, _FIT_SECONDS = 20, 300


class _NoNetwork:
    name = "off"
    abilities = Ability.PROPOSALS

    def propose(self, *_: Any) -> list:
        return []


def _network_off(model: Any) -> Engine:
    return Engine(model, Strategy("off", (AnytimeSolver(_NoNetwork),)))


def _untrained(model: Any) -> Engine:
    with seeded(0):
        return pgmgnn.VMPNNInference(model, checkpoint=to_checkpoint(AnnealedMaxProduct(), {}, 0))


_ALONE = {"polish": False}
_ON_AND_OFF: Methods = {
    "network on, 1 s": (pgmgnn.VMPNNInference, {"time_limit": 1}),
    "network off, 1 s": (_network_off, {"time_limit": 1}),
}
TIMED: Methods = {"`AutoInference`, 5 s": (pgmgnn.AutoInference, {"time_limit": 5})} | _ON_AND_OFF
FIXED: Methods = {
    "`VMPNNInference`, no limit": (pgmgnn.VMPNNInference, {}),
    "network, unpolished": (pgmgnn.VMPNNInference, _ALONE),
    "untrained network, unpolished": (_untrained, _ALONE),
    "max-product, unpolished": (pgmgnn.LoopyBPInference, _ALONE),
}


def uai_paths(folder: Path) -> list[Path]:
    patterns = "map/*.uai", "mar/Promedus_*.uai", "mar/linkage_*.uai"
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


def on_files(paths: list[Path], chosen: Methods) -> list[Row]:
    _warm_up()
    return [row for path in paths for row in measure(path.stem, *_read(path), chosen)]


def on_left_out() -> list[Row]:
    _warm_up()
    random = np.random.default_rng([0, TEST])
    return [
        row | {"family": family}
        for family, draw in LARGE.items()
        for index in range(_PER_FAMILY)
        for row in measure(f"{family} {index}", draw(random), {}, _ON_AND_OFF)
    ]


def toulbar2(paths: list[Path], python: str) -> list[Row]:
    """Its states are scored here, since it rounds its own costs."""

    def row(path: Path) -> Row:
        (model, evidence), found = _read(path), _peer(python, path, 5)
        factors, values = (
            model.factors.observing(list(evidence), list(evidence.values())),
            found["values"],
        )
        score = factors.log_score(np.array(values)) if values else -np.inf
        return found | {
            "model": path.stem,
            "method": "toulbar2, 5 s",
            "score": score,
            "values": None,
        }

    return list(map(row, paths))


def fitted() -> list[Row]:
    """Of the left-out families, the one where `general-map` is furthest from the exact answer."""
    training, test = (np.random.default_rng([0, stream]) for stream in (TRAINING, TEST))
    models = [triangular(training) for _ in range(300)]
    tuned = pgmgnn.fit(models, "map", time_limit=_FIT_SECONDS, show_progress=False)
    chosen: Methods = {
        "exact": (pgmgnn.ExactInference, {}),
        "max-product": (partial(pgmgnn.LoopyBPInference, max_iterations=200), _ALONE),
        "`general-map`": (pgmgnn.VMPNNInference, _ALONE),
        "tuned": (partial(pgmgnn.VMPNNInference, checkpoint=tuned), _ALONE),
    }
    return [row for index in range(50) for row in measure(str(index), triangular(test), {}, chosen)]


def measure(name: str, model: Any, evidence: Any, chosen: Methods) -> Iterator[Row]:
    """Run each method on one model."""
    for method, (build, options) in chosen.items():
        inference, began = build(model), time.perf_counter()
        try:
            with warnings.catch_warnings(action="ignore", category=pgmgnn.ConvergenceWarning):
                state = inference.mpe(evidence, **options)
            found = {"score": state.log_score, "bound": state.upper_bound, "proved": state.exact}
        except RuntimeError:
            found = {"score": -np.inf, "proved": False}
        yield {"model": name, "method": method, "seconds": time.perf_counter() - began} | found


def _warm_up() -> None:
    """Loading is not timed."""
    for structure, size in ("complete", 40), ("cycle", 4), ("grid", 16):
        model = pgmgnn.ising_model(structure, size, seed=0)
        list(measure("", model, {}, FIXED | {"": (pgmgnn.AutoInference, {"time_limit": 0.5})}))


def _read(path: Path) -> tuple[pgmgnn.FactorModel, dict]:
    return pgmgnn.read_uai(path), pgmgnn.read_evidence(f"{path}.evid")


def _peer(python: str, *arguments: object) -> Row:
    command = [python, str(Path(__file__).with_name("peers.py")), *map(str, arguments)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])

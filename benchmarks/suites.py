"""Test models with known marginals. None of them is used in training or to choose weights."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import networkx as nx
import numpy as np

from pgmgnn import (
    ExactInference,
    FactorModel,
    GNNInference,
    ImpossibleEvidenceError,
    TooLargeError,
    read_evidence,
    read_model,
    read_uai,
)
from pgmgnn.training.generators.draft import edges_of
from pgmgnn.training.generators.families import FAMILIES, LEFT_OUT, TEST
from pgmgnn.training.generators.fields import spin_model

# Those of pgmpy's networks that elimination solves, but not in one of the sampler's blocks.
NETWORKS = ("andes", "barley", "munin1", "water")
# Some families are nearly always solved exactly, so they give fewer models than were asked for.
_DRAWS_PER_MODEL = 20

Draw = Callable[[np.random.Generator], FactorModel]


@dataclass(frozen=True)
class Problem:
    family: str
    name: str
    model: FactorModel
    evidence: Mapping[Hashable, Hashable]
    marginals: Mapping[Hashable, np.ndarray]
    log_z: float  # NaN where it is not known


def named(suite: str, count: int) -> Iterator[Problem]:
    """`count` is the models of each family, where they are drawn."""
    drawn = {
        "networks": lambda: networks(count),
        "generated": lambda: generated(count, FAMILIES),
        "left-out": lambda: generated(count, LEFT_OUT),
        "glasses": lambda: generated(count, {"20x20 glass": strong_glass}, 2**33),
    }
    return drawn[suite]() if suite in drawn else uai(Path(suite))


def uai(folder: Path) -> Iterator[Problem]:
    """Each `NAME.uai` with its `.evid`, `.MAR` and any `.PR`, unless those cannot be right."""
    paths = sorted(folder.glob("*.uai"))
    if not paths:
        raise FileNotFoundError(f"{folder} holds no .uai file")
    for path in paths:
        model = read_uai(path)
        of_z = Path(f"{path}.PR")
        numbers = np.array(Path(f"{path}.MAR").read_text().split()[2:], float)
        rows = np.split(numbers, np.cumsum(model.factors.cardinalities + 1)[:-1])
        log_z = float(of_z.read_text().split()[1]) * np.log(10) if of_z.exists() else np.nan
        if log_z > np.log(model.factors.cardinalities).sum() + model.factors.table_maxima().sum():
            continue
        marginals = {variable: row[1:] for variable, row in enumerate(rows)}
        family = path.stem.rpartition("_")[0]
        yield Problem(family, path.stem, model, read_evidence(f"{path}.evid"), marginals, log_z)


def bundled_path(name: str) -> Path:
    return Path(str(files("pgmpy") / "utils" / "example_models" / f"{name}.bif.gz"))


def networks(samples: int) -> Iterator[Problem]:
    """Real Bayesian networks from pgmpy's wheel, with their leaves observed from a sample."""
    for name in NETWORKS:
        model = read_model(bundled_path(name))
        leaves = model.to_pgmpy(directed=True).get_leaves()
        rows = ExactInference(model).sample(samples)[leaves]
        for index, evidence in enumerate(rows.to_dict("records")):
            yield solved(name, f"{name}-{index}", model, evidence)


def generated(
    per_family: int, families: Mapping[str, Draw], memory_limit: float = 2**28
) -> Iterator[Problem]:
    """New models that can be solved exactly, but that `GNNInference` has to sample."""
    for family, draw in families.items():
        random = np.random.default_rng([0, TEST])
        made = 0
        for _ in range(_DRAWS_PER_MODEL * per_family):
            if made == per_family:
                break
            model = draw(random)
            try:
                if not GNNInference(model, replicas=1).marginals().exact:
                    yield solved(family, f"{family}-{made}", model, {}, memory_limit)
                    made += 1
            except (ImpossibleEvidenceError, TooLargeError):
                continue


def strong_glass(random: np.random.Generator) -> FactorModel:
    edges = edges_of(nx.grid_graph([20, 20]))
    return spin_model(random.uniform(-1, 1, 400), edges, random.uniform(-15, 15, len(edges)))


def solved(
    family: str,
    name: str,
    model: FactorModel,
    evidence: Mapping[Hashable, Hashable],
    memory_limit: float = 2**32,
) -> Problem:
    exact = ExactInference(model, memory_limit=memory_limit).marginals(evidence)
    return Problem(family, name, model, evidence, exact, exact.log_z)

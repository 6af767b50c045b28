"""The methods that Cui et al. compare, and how each is scored."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

import pgmgnn
from pgmgnn.convert.ising_graphs import VariableGraph
from pgmgnn.model.arrays import Ints
from pgmgnn.model.ising import Ising
from pgmgnn.nn.architectures import to_network
from pgmgnn.nn.papers.gated import GatedNetwork
from pgmgnn.nn.papers.ising import IsingNetwork
from pgmgnn.nn.papers.vmpnn import VMPNN
from pgmgnn.training.generators.draft import STRUCTURES
from pgmgnn.training.generators.ising import CUI, IsingSet, Split, from_ising, generator
from pgmgnn.training.loop import Schedule, seeded, train
from pgmgnn.training.muon import Muon
from pgmgnn.training.recipes import vmpnn
from pgmgnn.training.recipes.gated import Labelled, supervised
from pgmgnn.training.recipes.run import Run

Result = dict[str, dict[str, list[float]]]  # by size, by measure, by structure
State = Mapping[int, int]

ITERATIONS = 200
NODE_GNN_STEPS = 2500  # about the time that V-MPNN trains for


@dataclass(frozen=True)
class Plan:
    sizes: tuple[int, ...] = (9, 15)
    test_models: int = 200  # of each structure and size
    scale: float = 1.0  # the share of each network's training steps


QUICK = Plan((9,), test_models=1, scale=0.002)


def max_product(ising: Ising, polish: bool = False) -> State:
    return pgmgnn.LoopyBPInference(from_ising(ising), max_iterations=ITERATIONS).mpe(polish=polish)


def trw(ising: Ising) -> State:
    weight = (len(ising.bias) - 1) / len(ising.pairs)
    engine = pgmgnn.TRWInference(from_ising(ising), max_iterations=ITERATIONS, factor_weight=weight)
    return engine.mpe(polish=False)


def mplp(ising: Ising) -> State:
    return pgmgnn.MPLPInference(from_ising(ising), max_iterations=ITERATIONS).mpe(polish=False)


def default_vmpnn(ising: Ising) -> State:
    return pgmgnn.VMPNNInference(from_ising(ising)).map_query(show_progress=False)


ENGINES: dict[str, Callable[[Ising], State]] = {
    "max-product": max_product,
    "TRW": trw,
    "MPLP": mplp,
    "max-product, polished": lambda ising: max_product(ising, polish=True),
    "`VMPNNInference(model).map_query()`": default_vmpnn,
}


def engine_result(plan: Plan, solve: Callable[[Ising], State]) -> Result:
    def measure(models: IsingSet) -> dict[str, float]:
        states = [[state[i] for i in range(models.n)] for state in map(solve, models)]
        return quality(models, np.array(states))

    with warnings.catch_warnings(action="ignore", category=pgmgnn.ConvergenceWarning):
        return _on_test_models(plan, measure)


def node_gnn(plan: Plan, run: Run) -> Result:
    """The variable-mapped GRU network, trained on the MAP states of V-MPNN's training models."""

    def labelled(split: Split, index: int) -> Labelled:
        models = vmpnn.draw(run.seed, split, index)
        return Labelled.of(models, models.modes())

    with seeded(run.seed):
        network = GatedNetwork()
    validation = [labelled(Split.VALIDATION, index) for index in range(run.scaled(30))]
    objective = supervised(network, lambda step: labelled(Split.TRAINING, step), validation)
    schedule = Schedule(run.scaled(NODE_GNN_STEPS), 4e-3, validations=5, optimizer=Muon)
    train(network, objective, schedule, run.file("node-gnn.ckpt"), run.show_progress)
    return _on_test_models(plan, lambda models: quality(models, _decode(network, models)))


def shipped_vmpnn(plan: Plan) -> Result:
    return _vmpnn_result(plan, to_network(pgmgnn.Checkpoint.load("ising-vmpnn")))


def ablated_vmpnn(plan: Plan, run: Run, loss: vmpnn.Loss | None) -> Result:
    network = vmpnn.pretrain(run)
    if loss is not None:
        vmpnn.minimise(loss, network, run)
    return _vmpnn_result(plan, network)


def quality(models: IsingSet, states: Ints) -> dict[str, float]:
    best = models.modes()
    return {
        "accuracy": (states == best).mean(),
        "exact match": (states == best).all(axis=1).mean(),
        "score gap": (models.log_scores(best) - models.log_scores(states)).mean(),
    }


def _vmpnn_result(plan: Plan, network: VMPNN) -> Result:
    @torch.no_grad()
    def measure(models: IsingSet) -> dict[str, float]:
        graph = VariableGraph.of(models.joined())
        beliefs = vmpnn.Loss(pairs="messages").beliefs(graph, network.pass_messages(graph)[-1])
        disagreement = beliefs.disagreement(graph).mean().item()
        return quality(models, _decode(network, models)) | {"disagreement": disagreement}

    return _on_test_models(plan, measure)


def _decode(network: IsingNetwork, models: IsingSet) -> Ints:
    return (network.log_odds(models.joined()) > 0).astype(np.int64).reshape(len(models), -1)


def _on_test_models(plan: Plan, measure: Callable[[IsingSet], dict[str, float]]) -> Result:
    result = {}
    for n in plan.sizes:
        rows = [measure(models) for models in _test_models(n, plan.test_models)]
        result[str(n)] = {name: [row[name] for row in rows] for name in rows[0]}
    return result


@cache
def _test_models(n: int, count: int) -> list[IsingSet]:
    return [
        IsingSet.draw([structure] * count, n, CUI, generator(0, Split.TEST, index, n))
        for index, structure in enumerate(STRUCTURES)
    ]

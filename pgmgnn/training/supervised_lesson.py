"""Teaching from labels: a user's own module, one of `pgmgnn.nn`, or an `ising-*` network."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from pgmgnn.convert.ising_graphs import variable_graph
from pgmgnn.convert.state_graph import state_graph
from pgmgnn.methods.learned.module import batch_for, evaluating, state_logits
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.factors import Factors
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.nn.base import IMPOSSIBLE_LOGIT, with_settled_states
from pgmgnn.nn.compiled.unrolling import unroll
from pgmgnn.nn.estimator import Grouping
from pgmgnn.nn.gated_gnn import GatedGNN, Problem
from pgmgnn.nn.papers.ising import IsingNetwork
from pgmgnn.training.estimator_objective import divergence_loss
from pgmgnn.training.job import Job, Lesson, Score, baselines
from pgmgnn.training.labelling import labelled_examples
from pgmgnn.training.loop import Objective

Input = TypeVar("Input")

LEARNING_RATE = 4e-3
_SLOTS_PER_BATCH = 3000
_LEAST_BATCH_SIZE, _MOST_BATCH_SIZE = 2, 32


def supervised_lesson(job: Job, module: nn.Module) -> Lesson:
    labelled = labelled_examples(job)
    slots = np.mean([example.factors.num_slots for example in labelled.training])
    size = int(np.clip(_SLOTS_PER_BATCH / slots, _LEAST_BATCH_SIZE, _MOST_BATCH_SIZE))
    reader = _reader(module)

    def answer(batch: list[Factors]) -> list[Floats]:
        answers = []
        with torch.no_grad(), evaluating(module):
            for first in range(0, len(batch), size):
                cases = [_Case.of(reader, factors) for factors in batch[first : first + size]]
                probabilities = _log_beliefs(reader, cases)[0].exp().double().numpy(force=True)
                ends = np.cumsum([len(case.is_possible) for case in cases])
                answers += np.split(probabilities, ends[:-1])
        return answers

    cases = [_Case.of(reader, example.factors) for example in labelled.training]

    def loss(chosen: list[int], _: int) -> Tensor:
        log_beliefs, grouping = _log_beliefs(reader, [cases[index] for index in chosen])
        examples = [labelled.training[index] for index in chosen]
        labels = log_beliefs.new_tensor(np.concatenate([example.labels for example in examples]))
        if job.task == "map":
            return grouping.sum_states(-labels * log_beliefs).mean()
        noise = labels.new_tensor([example.noise for example in examples])
        return divergence_loss(grouping, log_beliefs, labels, noise).mean()

    def batch(step: int) -> list[int]:
        return np.random.default_rng([seed, step]).integers(len(cases), size=size).tolist()

    seed = job.budget.seed
    score = partial(Score.of, answer, labelled.held_back)
    before = score()
    rivals = baselines(job, labelled.held_back) if job.task == "marginals" else {}
    objective = Objective(batch, loss, lambda: score().error)
    schedule = job.schedule(LEARNING_RATE, before.total_seconds)
    return Lesson(objective, schedule, "Hellinger error", before, score, rivals)


class _Reader(NamedTuple, Generic[Input]):
    """How a module reads models. Each kind is given what an engine would give it."""

    prepare: Callable[[Factors], Input]
    logits: Callable[[list[Input]], Tensor]


class _Case(NamedTuple, Generic[Input]):
    inputs: Input
    cardinalities: Tensor
    is_possible: Tensor  # (states,)

    @staticmethod
    def of(reader: _Reader[Input], factors: Factors) -> "_Case[Input]":
        arrays = factors.cardinalities, prune(factors).possible
        return _Case(reader.prepare(factors), *map(torch.from_numpy, arrays))


def _log_beliefs(reader: _Reader[Input], cases: Sequence[_Case[Input]]) -> tuple[Tensor, Grouping]:
    sizes = [case.cardinalities for case in cases]
    output = reader.logits([case.inputs for case in cases])
    logits = state_logits(output, torch.cat(sizes).numpy())
    is_possible = torch.cat([case.is_possible for case in cases]).to(logits.device)
    logits = logits.clamp(min=IMPOSSIBLE_LOGIT).where(is_possible, 2 * IMPOSSIBLE_LOGIT)
    grouping = Grouping.of([own.to(logits.device) for own in sizes])
    return grouping.log_softmax(logits), grouping


def _reader(module: nn.Module) -> _Reader:
    if type(module) is GatedGNN:
        return _Reader(partial(_gated_input, module), partial(_gated_logits, module))
    if isinstance(module, IsingNetwork):
        return _Reader(variable_graph, partial(_ising_logits, module))
    return _Reader(state_graph, lambda graphs: module(batch_for(module, graphs)))


def _gated_input(network: GatedGNN, factors: Factors) -> tuple[Problem, Ints]:
    pruning = prune(factors)
    return Problem.of(pruning.factors, network.control.weight), pruning.state_target


def _gated_logits(network: GatedGNN, inputs: list[tuple[Problem, Ints]]) -> Tensor:
    """Give what the network's `forward` would, by its compiled steps."""
    problems, targets = zip(*inputs, strict=True)
    logits = network.read(*unroll(network, problems))
    parts = logits.split([len(problem.unary) for problem in problems])
    return torch.cat(list(map(with_settled_states, parts, targets)))


def _ising_logits(network: IsingNetwork, graphs: list[Data]) -> Tensor:
    log_odds = network(Batch.from_data_list(graphs).to(network.device))
    return torch.stack([torch.zeros_like(log_odds), log_odds], dim=1)

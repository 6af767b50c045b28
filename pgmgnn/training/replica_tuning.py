"""Tuning a stored replica network: its examples, and how its predictions are scored."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from pgmgnn.io.pyg.factor_graph import listed_entries
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.model.factors import Factors
from pgmgnn.networks.general.replicas.inputs import ReplicaInput, replica_input
from pgmgnn.networks.general.replicas.network import Prediction, ReplicaNetwork
from pgmgnn.propagation.update import sum_entries, sum_states
from pgmgnn.runtime.segments import segment_mean, segment_sum
from pgmgnn.simplify.balancing import balance
from pgmgnn.training.batches import drawn_batch, in_batches
from pgmgnn.training.examples import LABEL_MEMORY
from pgmgnn.training.objective import Objective
from pgmgnn.training.pieces import Piece
from pgmgnn.training.tuning import Tuning

# Hellinger distance has a kink at zero; this rounds it off below 3e-4.
_SMOOTHING = 1e-7


class Labelled(ReplicaInput):
    true_states: Tensor  # (states,)
    true_entries: Tensor  # (entries,)
    true_log_z: Tensor  # (models,) less the constant


def labelled(core: Factors, replicas: int, memory_limit: float = LABEL_MEMORY) -> Labelled:
    exact, log_z = ExactSolver(memory_limit).beliefs(core)
    graph = Labelled(**replica_input(balance(core), replicas).to_dict())
    graph.true_states = torch.from_numpy(exact.states).float()
    graph.true_entries = torch.from_numpy(exact.entries[listed_entries(core)]).float()
    graph.true_log_z = torch.tensor([log_z - core.constant], dtype=torch.float64)
    return graph


def marginal_objective(
    network: ReplicaNetwork,
    training: Sequence[Labelled],
    validation: Sequence[Labelled],
    seed: int,
) -> Objective:
    held_back = in_batches(validation, network.device)

    def validation_error() -> float:
        errors = [
            relative_errors(batch, marginal_errors(batch, network(batch).state_log_beliefs))
            for batch in held_back
        ]
        return torch.cat(errors).mean().item()

    return Objective(
        batch=partial(drawn_batch, training, seed),
        loss=lambda batch, _: marginal_loss(batch, network(batch)),
        validation_error=validation_error,
    )


def marginal_errors(batch: Labelled, state_log_beliefs: Tensor) -> Tensor:
    """Each model's mean Hellinger distance over its variables."""
    gaps = sum_states(batch, ((state_log_beliefs / 2).exp() - batch.true_states.sqrt()) ** 2)
    return segment_mean((gaps / 2 + _SMOOTHING).sqrt(), _variable_model(batch), batch.num_graphs)


def bp_errors(batch: Labelled) -> Tensor:
    return marginal_errors(batch, batch.state_proposals[:, 0].log())


def relative_errors(batch: Labelled, errors: Tensor) -> Tensor:
    """Error past BP's counts double, and models that BP nearly solves count for more."""
    baseline = bp_errors(batch)
    return (errors + (errors - baseline).relu()) / (baseline + 0.01).sqrt()


def marginal_loss(batch: Labelled, prediction: Prediction) -> Tensor:
    size, variable_model = batch.num_graphs, _variable_model(batch)
    errors = marginal_errors(batch, prediction.state_log_beliefs)

    # The eliminated variables are recovered from the factors' beliefs, so those matter too.
    gaps = ((prediction.entry_log_beliefs / 2).exp() - batch.true_entries.sqrt()) ** 2
    factor_errors = (sum_entries(batch, gaps) / 2 + _SMOOTHING).sqrt()[batch.edge_factor]
    factor_errors = segment_mean(factor_errors, variable_model[batch.edge_variable], size)

    # Unscored, the network's own beliefs drift far off wherever the mixture passes them over.
    unmixed_errors = marginal_errors(batch, prediction.unmixed_log_beliefs)

    # Hellinger distance has no gradient at a confident mistake, and cross-entropy does.
    surprise = -batch.true_states * (prediction.state_log_beliefs.exp() + 1e-6).log()
    divergence = sum_states(batch, surprise - torch.special.entr(batch.true_states))
    divergence = segment_mean(divergence, variable_model, size)

    log_z_errors = log_z_errors_of(batch, prediction.part_log_z).abs().log1p()
    return (
        relative_errors(batch, errors)
        + (0.4 * factor_errors + 0.25 * unmixed_errors) / (bp_errors(batch) + 0.01).sqrt()
        + 0.1 * divergence
        + 0.05 * log_z_errors
    ).mean()


def log_z_errors_of(batch: Labelled, part_log_z: Tensor) -> Tensor:
    part_model = batch.part_size_batch
    return segment_sum(part_log_z, part_model, batch.num_graphs) - batch.true_log_z


def _variable_model(batch: Labelled) -> Tensor:
    return batch.part_size_batch[batch.variable_part]


def _example(piece: Piece) -> Labelled:
    return labelled(piece.factors, piece.replicas)


def _errors(network: ReplicaNetwork, batch: Labelled) -> tuple[float, float]:
    own = marginal_errors(batch, network(batch).state_log_beliefs)
    return own.sum().item(), bp_errors(batch).sum().item()


TUNING = Tuning("marginals", "Hellinger error", Labelled, _example, marginal_objective, _errors)

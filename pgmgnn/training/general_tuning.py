"""How the general network's predictions are scored against exact answers."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from pgmgnn.networks.general.estimates import BP
from pgmgnn.networks.general.features import model_of, per_variable, statistics
from pgmgnn.networks.general.network import GeneralNetwork, Prediction
from pgmgnn.runtime.segments import segment_max, segment_mean
from pgmgnn.training.batches import drawn_batch, in_batches
from pgmgnn.training.objective import Objective
from pgmgnn.training.sampled import Sampled

# A little above the nine in ten that is promised, since new families are covered less well.
_COVERAGE = 0.945
_SMOOTHING = 1e-9  # Hellinger distance has a kink at zero


def general_objective(
    network: GeneralNetwork, training: Sequence[Sampled], validation: Sequence[Sampled], seed: int
) -> Objective:
    held_back = in_batches(validation, network.device)

    def validation_error() -> float:
        return torch.cat([losses(batch, network(batch)) for batch in held_back]).mean().item()

    return Objective(
        batch=partial(drawn_batch, training, seed),
        loss=lambda batch, _: losses(batch, network(batch)).mean(),
        validation_error=validation_error,
    )


def losses(batch: Sampled, prediction: Prediction) -> Tensor:
    """One for each model. Its error is measured against the sampler's, so easy ones count too."""
    errors = hellinger_errors(batch, prediction.probabilities)
    of_sampler = hellinger_errors(batch, statistics(batch).mean)
    harm = (errors - torch.minimum(of_sampler, bp_errors(batch))).relu()
    of_uniform = hellinger_errors(batch, 1 / batch.structure[batch.state_variable, 0])
    harm = harm / 4 + 3 * (errors - 0.85 * of_uniform).relu()
    # Hellinger distance has no gradient at a confident mistake, and cross-entropy does.
    surprise = per_variable(batch, -batch.true_states * (prediction.probabilities + 1e-9).log())
    accuracy = 2 * (errors + harm) / (of_sampler + 0.001) ** 0.5 + _model_means(batch, surprise) / 8
    accuracy = accuracy + 0.15 * (errors + 1e-4).log()

    bars = _quantile_loss(prediction.error, misses(batch, prediction).detach(), floor=1e-4)
    log_z_miss = (prediction.log_z - batch.true_log_z).abs()
    log_z_bar = _quantile_loss(prediction.log_z_error, log_z_miss.detach(), floor=1e-3)
    return accuracy + _model_means(batch, bars) + 0.1 * (log_z_miss + 0.3).log() + log_z_bar / 4


def hellinger_errors(batch: Sampled, probabilities: Tensor) -> Tensor:
    """Each model's mean over its variables."""
    gaps = per_variable(batch, ((probabilities + 1e-20).sqrt() - batch.true_states.sqrt()) ** 2)
    return _model_means(batch, (gaps / 2 + _SMOOTHING).sqrt())


def bp_errors(batch: Sampled) -> Tensor:
    return hellinger_errors(batch, batch.sources[:, BP])


def misses(batch: Sampled, prediction: Prediction) -> Tensor:
    """For each variable, what its error is to bound."""
    gaps = (prediction.probabilities - batch.true_states).abs()
    return segment_max(gaps, batch.state_variable, batch.num_nodes)


def _quantile_loss(bound: Tensor, miss: Tensor, floor: float) -> Tensor:
    """The pinball loss. On logs its best answer is the same quantile, and every scale counts."""
    excess = (miss + floor).log() - (bound + floor).log()
    return torch.maximum(_COVERAGE * excess, (_COVERAGE - 1) * excess)


def _model_means(batch: Sampled, values: Tensor) -> Tensor:
    return segment_mean(values, model_of(batch), len(batch.runs))

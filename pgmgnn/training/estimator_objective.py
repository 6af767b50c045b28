"""How the gated estimator is scored against labels, and how its error bars are calibrated."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pgmgnn.methods.learned.gated import Core, GatedMethod, largest_per_variable
from pgmgnn.nn.estimator import Estimator, Grouping, Inputs, Opinion, Prediction
from pgmgnn.training.labels import Labelled
from pgmgnn.training.loop import Objective

_QUANTILE = 0.9
_FLOOR = 1e-5  # Errors that are smaller than this all count as the same on a log scale.
_EASY_ERROR = 0.03  # A model on which BP does better than this counts no more than one at this.
_PULL_TO_EVEN = 1e-3
_BATCH_SIZE = 16  # for looking at examples without learning from them
# The familiar signatures reach past those seen by this share of their range, and by this much more.
_MARGIN, _LEAST_MARGIN = 0.15, 0.05


class Example(NamedTuple):
    """A labelled model's core, ready for the network."""

    inputs: Inputs
    labels: Tensor  # (states,)
    noise: float
    bp_error: float
    opinion: Opinion | None = None  # It is kept here while only the judge learns.

    @staticmethod
    def of(labelled: Labelled, network: Estimator) -> "Example | None":
        """Give None for a model without a core, from which there is nothing to learn."""
        if (core := Core.of(labelled.factors, network)) is None:
            return None
        of_core = Labelled(core.reduction.core, labelled.labels[core.reduction.core_states()])
        return Example(
            core.inputs(network.device),
            torch.tensor(of_core.labels, dtype=torch.float32, device=network.device),
            labelled.noise,
            of_core.error_of(core.modes.first.states),
        )


def estimator_objective(
    network: Estimator,
    training: Sequence[Example],
    validation: Sequence[Example],
    batch_size: int,
    seed: int,
    is_one_family: bool,
) -> Objective:
    """Build the objective. Over many families, a model's error counts relative to BP's on it."""
    usual_error = float(np.mean([example.bp_error for example in training]))

    def scales(examples: Sequence[Example]) -> Tensor:
        errors = [usual_error if is_one_family else example.bp_error for example in examples]
        return examples[0].labels.new_tensor(errors) + _EASY_ERROR

    def batch(step: int) -> list[int]:
        return np.random.default_rng([seed, step]).integers(len(training), size=batch_size).tolist()

    def loss(chosen: list[int], _: int) -> Tensor:
        examples = [training[index] for index in chosen]
        return _losses(examples, _predict(network, examples), scales(examples)).mean()

    def validation_error() -> float:
        errors = [_both_errors(some, _predict(network, some)) for some in _in_batches(validation)]
        return (torch.cat(errors) / scales(validation)).mean().item()

    return Objective(batch, loss, validation_error)


@torch.no_grad()
def with_opinions(network: Estimator, examples: Sequence[Example]) -> list[Example]:
    """Run the `GatedGNN` once on each example. Training on the result changes only the judge."""
    return [example._replace(opinion=network.opinion([example.inputs])) for example in examples]


def divergence_loss(
    grouping: Grouping, log_beliefs: Tensor, labels: Tensor, noise: Tensor
) -> Tensor:
    """Give each model the mean over its variables of sqrt(KL / 4 + noise^2).

    Near the truth, the root of KL / 4 is the Hellinger distance. Unlike that distance, it has a
    gradient at a confident mistake. Within the labels' noise the loss is nearly linear in KL, whose
    least expected value is at the labels' mean. It also counts a noisy model for less.
    """
    divergence = grouping.sum_states(labels.xlogy(labels) - labels * log_beliefs)
    floor = noise[grouping.variable_model] ** 2 + 1e-6
    return grouping.model_means((divergence.relu() / 4 + floor).sqrt())


def _losses(examples: Sequence[Example], prediction: Prediction, scales: Tensor) -> Tensor:
    """Give one loss for each model."""
    grouping = prediction.grouping
    labels = torch.cat([example.labels for example in examples])
    noise = labels.new_tensor([example.noise for example in examples])
    own = divergence_loss(grouping, prediction.own_log_beliefs, labels, noise)

    # On a log scale, the judge is also held to BP's accuracy where that is very high.
    errors = _errors(examples, prediction)
    bp_errors = labels.new_tensor([example.bp_error for example in examples])
    log_ratio = (errors + _FLOOR).log() - (bp_errors + _FLOOR).log()
    judged = errors / scales + (log_ratio + 2 * log_ratio.relu()) / 10
    # A source whose weight fell to nothing would get no gradient, and could never come back.
    judged = judged - _PULL_TO_EVEN * grouping.model_means(prediction.log_weights.sum(dim=1))

    # This is the pinball loss. On logs its best answer is the same quantile, and all scales count.
    needed = _needed_doubt(grouping, prediction.probabilities.detach(), labels)
    excess = (needed + _FLOOR).log() - (prediction.doubt + _FLOOR).log()
    bars = grouping.model_means(torch.maximum(_QUANTILE * excess, (_QUANTILE - 1) * excess))
    return own / scales + (judged + bars) / 4


def _errors(examples: Sequence[Example], prediction: Prediction) -> Tensor:
    labels = torch.cat([example.labels for example in examples])
    grouping = prediction.grouping
    return grouping.model_means(grouping.hellinger(prediction.probabilities, labels))


def _both_errors(examples: Sequence[Example], prediction: Prediction) -> Tensor:
    """Average the errors before and after the judge, who may lag behind a better network."""
    unjudged = prediction._replace(probabilities=prediction.own_log_beliefs.exp())
    return (_errors(examples, unjudged) + _errors(examples, prediction)) / 2


def _needed_doubt(grouping: Grouping, probabilities: Tensor, labels: Tensor) -> Tensor:
    """Invert `error_bars`: give each variable the least doubt whose bar holds."""
    miss = grouping.max_states((probabilities - labels).abs())
    variance = grouping.max_states((probabilities * (1 - probabilities)).abs())
    return (variance + miss).sqrt() - variance.sqrt()


@torch.no_grad()
def calibrate(
    network: Estimator, seen: Sequence[Example], held_back: Sequence[Labelled], coverage: float
) -> None:
    """Note which models are familiar, and scale the bars until this share of them holds.

    The scale is found by split conformal prediction, on models that training did not see. Each
    model has the same weight, whatever its size.
    """
    signatures = torch.cat([_predict(network, some).signature for some in _in_batches(seen)])
    least, greatest = signatures.aminmax(dim=0)
    margin = _MARGIN * (greatest - least) + _LEAST_MARGIN
    network.familiar.copy_(torch.stack([least - margin, greatest + margin]))

    ratios = []
    for labelled in held_back:
        factors = labelled.factors
        if (core := Core.of(factors, network)) is not None:
            (answer,) = GatedMethod(network).answers([core])
            states = answer.beliefs.states
            miss = largest_per_variable(factors, np.abs(states - labelled.labels))
            variance = largest_per_variable(factors, np.abs(states * (1 - states)))
            needed = np.sqrt(variance + miss) - np.sqrt(variance)
            ratios.append((needed / (answer.doubt + 1e-30))[factors.state_start[:-1]])
    weights = np.concatenate([np.full(len(own), 1 / len(own)) for own in ratios])
    scale = np.quantile(np.concatenate(ratios), coverage, weights=weights, method="inverted_cdf")
    network.calibration.fill_(min(float(scale), 1e30))


def _predict(network: Estimator, examples: Sequence[Example]) -> Prediction:
    batch = [example.inputs for example in examples]
    opinions = [example.opinion for example in examples if example.opinion is not None]
    if not opinions:
        return network(batch)
    return network.judged(batch, Opinion._make(map(torch.cat, zip(*opinions, strict=True))))


def _in_batches(examples: Sequence[Example]) -> list[Sequence[Example]]:
    return [examples[first : first + _BATCH_SIZE] for first in range(0, len(examples), _BATCH_SIZE)]

"""Limits on the general network's prediction that hold whatever its weights are."""

import torch

from pgmgnn.networks.general.estimates import Estimates
from pgmgnn.networks.general.features import Statistics
from pgmgnn.networks.general.network import Prediction


def guarded(prediction: Prediction, graph: Estimates, own: Statistics) -> Prediction:
    frozen = (4 * own.between.square().sum() / (own.variance.sum() + 1e-3)).clamp(max=1)
    return prediction._replace(error=torch.maximum(prediction.error, 0.6 * frozen**2))

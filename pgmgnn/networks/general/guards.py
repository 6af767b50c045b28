"""Limits on the general network's prediction that hold whatever its weights are."""

import torch
from torch import Tensor

from pgmgnn.networks.general.estimates import BP, HALVES, Estimates
from pgmgnn.networks.general.features import Statistics, distance
from pgmgnn.networks.general.network import Prediction
from pgmgnn.runtime.segments import segment_max, segment_sum
from pgmgnn.sampling.ensemble import RUNS

# Of the halves' disagreement, the share that lies along one direction: the network is followed in
# full below the first, and not at all above the second.
_SCATTERED = 0.5
_COLLECTIVE = 0.85
# Standard errors. One such direction decides every variable's bar at once, and four runs measure
# it poorly: this is Student's 95% point for three degrees of freedom.
_FEW_RUNS = 3.2
_ENOUGH_SWEEPS = 400  # Past this, the plain mean leaves the network less and less to gain.
# BP is plausible if its squared distance from the mean is within this many squared standard errors.
_PLAUSIBLE = 2.0
# Nine times in ten, n independent samples miss no event with a chance above 2.3 / n.
_UNSEEN = 2.3
# Shares of the variance that lies between runs.
_MIXING = 0.05
_FROZEN = 0.25
_SMOOTHING_STEPS = 2
_LEAST_VARIANCE = 2e-3


def guarded(prediction: Prediction, graph: Estimates, own: Statistics) -> Prediction:
    """The prediction for one sampled model, held near the runs, and with floors on its bars."""
    proposed = prediction.probabilities
    collective = _collective(graph, own)
    probabilities = own.mean.double().lerp(proposed, _trust(graph, own, collective))
    moved = segment_max((probabilities - proposed).abs(), graph.state_variable, graph.num_nodes)
    error = torch.maximum(prediction.error.hypot(moved), _unseen(graph, own))
    few_samples = max(collective, min(float(_frozen(own)) / _FROZEN, 1.0))
    error = torch.maximum(error, _FEW_RUNS * few_samples * own.between)
    # The mean is in float32, and may have zeros at states that are possible.
    probabilities = probabilities + 1e-9 * proposed
    totals = segment_sum(probabilities, graph.state_variable, graph.num_nodes)
    return prediction._replace(
        probabilities=probabilities / totals[graph.state_variable], error=error
    )


def _collective(graph: Estimates, own: Statistics) -> float:
    """From 0, where the runs differ in many independent ways, to 1, where they differ in one."""
    deviations = (graph.sources[:, HALVES] - own.mean[:, None]).double()
    spectrum = torch.linalg.eigvalsh((deviations.T @ deviations).cpu())
    leading = spectrum[-1] / spectrum.sum().clamp(min=1e-30)
    return float(((leading - _SCATTERED) / (_COLLECTIVE - _SCATTERED)).clamp(0, 1))


def _trust(graph: Estimates, own: Statistics, collective: float) -> float:
    """How far to follow the network from the runs' mean, from 0 to 1.

    It gains by many small bets, on regions in which the runs differ independently. Where they all
    differ in one way, as over the weights of two modes, it would stake the answer on one guess.
    It also gains where BP is as near to the mean as the runs' noise can tell.
    """
    unsettled = _ENOUGH_SWEEPS / float(own.sweeps[0])
    from_bp = distance(graph, own.mean, graph.sources[:, BP]).square().sum()
    near_bp = float(_PLAUSIBLE * own.between.square().sum() / from_bp) ** 2
    return min(1.0, max((1 - collective) * min(unsettled, 1.0), near_bp))


def _frozen(own: Statistics) -> Tensor:
    """The share of the model's variance that lies between runs."""
    return RUNS * own.between.square().sum() / (own.variance.sum() + _LEAST_VARIANCE)


def _unseen(graph: Estimates, own: Statistics) -> Tensor:
    """For each variable, the chance of a state that no run need have met.

    Runs that never leave their modes are one sample each, and then all the variance lies between
    them. Its share there gives the number of independent samples. A variable on which frozen runs
    happen to agree takes that number from its neighbours, and from the whole model.
    """
    between = RUNS * own.between.square()
    variance = own.variance
    sender, receiver = graph.edge_index
    both = torch.stack([between, variance], dim=1)
    for _ in range(_SMOOTHING_STEPS):
        near = segment_sum(graph.edge_weight[:, None] * both[sender], receiver, graph.num_nodes)
        both = (both + near) / 2
    nearby = both[:, 0] / (both[:, 1] + _LEAST_VARIANCE)
    # A few variables give a noisy share, so theirs counts only where it is large.
    frozen = torch.maximum(_frozen(own), nearby.square()).clamp(max=1)
    # Runs that mix have met the rare states in their conditionals, without drawing them.
    unseen = _UNSEEN * frozen / RUNS * (frozen / _MIXING).clamp(max=1)
    # Runs that are wholly frozen are not even fair samples, so they rule nothing out.
    return torch.maximum(unseen, frozen.square())

"""What the general network reads from the estimates. Nothing depends on the order of the states.

A distance between two marginals is Euclidean over the root of 2, which for a binary variable is the
difference of the probabilities.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pgmgnn.networks.general.estimates import ANNEALED, BP, HALVES, WARM, Estimates
from pgmgnn.runtime.segments import segment_mean, segment_sum
from pgmgnn.sampling.ensemble import RUNS
from pgmgnn.sampling.run import Diagnostics

VARIABLE_FEATURES = 26
MODEL_FEATURES = 21
SOURCE_FEATURES = 7
LOG_Z_SOURCES = 6


class Statistics(NamedTuple):
    """Of each variable."""

    mean: Tensor  # (states,) of all halves: the sampler's own estimate
    between: Tensor  # its standard error, from the spread between runs
    within: Tensor  # and from that between each run's halves
    variance: Tensor  # of the variable itself
    sweeps: Tensor  # 1 and the sweeps that count in a run


def model_of(graph: Estimates) -> Tensor:
    """For each variable, its model's place in the batch."""
    return graph.batch if "batch" in graph else graph.edge_index.new_zeros(graph.num_nodes)


def per_variable(graph: Estimates, of_states: Tensor) -> Tensor:
    return segment_sum(of_states, graph.state_variable, graph.num_nodes)


def distance(graph: Estimates, a: Tensor, b: Tensor) -> Tensor:
    return (per_variable(graph, (a - b) ** 2) / 2 + 1e-14).sqrt()


def run_diagnostics(graph: Estimates) -> Diagnostics[Tensor]:
    """With a (models, RUNS) tensor in each field."""
    return Diagnostics(*graph.runs.unbind(dim=2))


def statistics(graph: Estimates) -> Statistics:
    early, late = graph.sources[:, HALVES].unflatten(1, (RUNS, 2)).unbind(dim=2)
    runs = (early + late) / 2
    mean = runs.mean(dim=1)
    between = distance(graph, runs, mean[:, None]).square().sum(dim=1) / (RUNS * (RUNS - 1))
    within = distance(graph, early, late).square().sum(dim=1) / (2 * RUNS) ** 2
    sweeps = 1 + run_diagnostics(graph).sweeps.mean(dim=1).float()[model_of(graph)]
    return Statistics(mean, between.sqrt(), within.sqrt(), _variance(graph, mean), sweeps)


def chains_agree(own: Statistics) -> bool:
    """Each variable has an R-hat (Gelman and Rubin) under 1.1, and most are far below that."""
    between_runs = RUNS * own.between**2
    return bool((between_runs < 0.17 * own.variance + 1e-3).all() and own.between.mean() < 0.015)


def variable_features(graph: Estimates, own: Statistics) -> Tensor:
    sources = graph.sources
    mean = own.mean
    bp = sources[:, BP]
    annealed = sources[:, ANNEALED]
    warm = sources[:, WARM].mean(dim=1)
    early, late = sources[:, HALVES].unflatten(1, (RUNS, 2)).mean(dim=1).unbind(dim=1)
    uniform = 1 / graph.structure[graph.state_variable, 0]
    pairs = [(mean, bp), (mean, annealed), (mean, warm), (early, late), (bp, annealed), (bp, warm)]
    gaps = torch.stack([distance(graph, *pair) for pair in pairs], dim=1)
    of_bp = _variance(graph, bp)
    noise = (own.between + own.within) / 2
    amounts = [
        *(own.between, own.within, own.variance.sqrt(), of_bp.sqrt()),
        *(distance(graph, mean, uniform), distance(graph, bp, uniform), gaps[:, 0]),
    ]
    ratios = [
        _log_ratio(own.between, own.within),
        _log_ratio(noise, (own.variance / own.sweeps).sqrt()),
        _log_ratio(own.variance, of_bp),
        _log_ratio(own.variance, _variance(graph, warm)),
    ]
    columns = [
        _log_scale(torch.stack(amounts, dim=1)),
        torch.stack(ratios, dim=1),
        _log_ratio(gaps, noise[:, None]),
        4 * torch.stack([own.variance, of_bp, 2 * noise, gaps[:, 0] / 2], dim=1),
        _squash(graph.region_score.mean(dim=1, keepdim=True)),
        _squash(graph.structure) - 1,
    ]
    return torch.cat(columns, dim=1)


def source_features(graph: Estimates, own: Statistics) -> Tensor:
    """(variables, columns of `sources`, SOURCE_FEATURES). Scores are 0 but for halves and warm."""

    def of_halves(values: Tensor) -> Tensor:
        of_runs = values.unflatten(1, (RUNS, 2)).mean(dim=2)
        return torch.cat([values, of_runs, values.new_zeros(len(values), 2)], dim=1)

    model = model_of(graph)
    runs = run_diagnostics(graph)
    behind = of_halves(graph.region_score)
    noise = (own.between + own.within)[:, None] / 2
    log_z_lead = _squash(runs.log_z - runs.log_z.mean(dim=1, keepdim=True)).float()
    columns = [
        _log_ratio(distance(graph, graph.sources, own.mean[:, None]), noise),
        _log_ratio(_variance(graph, graph.sources), own.variance[:, None]),
        _squash(behind),
        _squash(behind - graph.region_score.mean(dim=1, keepdim=True)),
        _squash(of_halves(graph.half_score))[model],
        of_halves(log_z_lead.repeat_interleave(2, dim=1))[model],
        of_halves((runs.reach > 0).float().repeat_interleave(2, dim=1))[model],
    ]
    return torch.stack(columns, dim=2)


def log_z_sources(graph: Estimates) -> Tensor:
    """(models, LOG_Z_SOURCES). The first is the sampler's own."""
    runs = run_diagnostics(graph)
    pooled = runs.annealed_log_z.logsumexp(dim=1) - torch.tensor(RUNS).log()
    sampled = torch.stack([runs.log_z.mean(dim=1), runs.log_z.amax(dim=1), pooled], dim=1)
    return torch.cat([sampled, graph.bethe_log_z], dim=1)


def model_features(graph: Estimates) -> Tensor:
    runs = run_diagnostics(graph)
    log_z = log_z_sources(graph)
    size = model_of(graph).bincount()
    of_runs = [
        runs.sweeps.log1p() / 4 - 1,
        (runs.sweeps == 0).double(),
        runs.possible,
        (runs.possible == 0).double(),
        _squash(runs.weight_spread),
        runs.stuck,
        (runs.reach > 0).double(),
        runs.reach,
        runs.rejection,
    ]
    of_model = [
        runs.stuck.amax(dim=1),
        _squash(10 * runs.log_z.std(dim=1)),
        _squash(graph.half_score.mean(dim=1)),
        _log_scale(graph.effort[:, 0]),
        graph.effort[:, 1],
        (size.clamp(max=3000) / 100).log() / 2,  # larger models are not told apart
        _squash(segment_mean(graph.structure[:, 3], model_of(graph), len(size))) - 1,
    ]
    columns = [torch.stack(of_runs, dim=2).mean(dim=1), torch.stack(of_model, dim=1)]
    return torch.cat([*columns, _squash(3 * (log_z[:, 1:] - log_z[:, :1]))], dim=1).float()


def _variance(graph: Estimates, marginals: Tensor) -> Tensor:
    return per_variable(graph, marginals * (1 - marginals)).clamp(min=0) / 2


def _squash(values: Tensor) -> Tensor:
    """Linear near 0, logarithmic further out, and bounded, so that no model is far out of range."""
    return values.asinh().clamp(-6, 6) / 2


def _log_scale(amounts: Tensor) -> Tensor:
    return (amounts + 1e-5).log() / 4 + 1.5


def _log_ratio(a: Tensor, b: Tensor) -> Tensor:
    return ((a + 1e-5) / (b + 1e-5)).log().clamp(-6, 6) / 2

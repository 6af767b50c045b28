"""Everything that BP and the sampler say of one model: the general network's input."""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.special import entr
from torch import Tensor
from torch_geometric.data import Data

from pgmgnn.elimination.reduction import Reduction
from pgmgnn.model.arrays import Floats, owners, starts
from pgmgnn.model.expectations import expected_log_values
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.model.union_find import components
from pgmgnn.networks.general.findings import Findings
from pgmgnn.sampling.ensemble import RUNS
from pgmgnn.sampling.run import Diagnostics, mean

# The columns of `Estimates.sources`.
HALVES = slice(2 * RUNS)
WARM = slice(2 * RUNS, 3 * RUNS)
ANNEALED = 3 * RUNS
BP = 3 * RUNS + 1

# Halves whose marginals of a variable have this standard deviation dispute it.
_DISPUTED = 0.03


class Estimates(Data):
    """A graph with a node for each variable. Without runs, BP's beliefs stand in for theirs."""

    edge_index: Tensor  # (2, links) variables that share a factor
    edge_weight: Tensor  # (links,) how strongly; those into a variable sum to 1
    structure: Tensor  # (variables, 4) states, factors, their summed strength and steepness
    state_variable: Tensor  # (states,)
    sources: Tensor  # (states, BP + 1) probabilities
    # (variables, 2 * RUNS) each half's expected log score, in the disputed region round a variable
    region_score: Tensor
    half_score: Tensor  # (1, 2 * RUNS) and in the whole model
    runs: Tensor  # (1, RUNS, fields of Diagnostics)
    bethe_log_z: Tensor  # (1, 3) at BP's beliefs, at the sampler's, and at the best half's
    effort: Tensor  # (1, 2) BP's residual, and the share of variables that a block frees

    def __inc__(self, key: str, value: Tensor, *args: object, **kwargs: object) -> int:
        return self.num_nodes if key in ("edge_index", "state_variable") else 0


def estimates(factors: Factors, reduction: Reduction, findings: Findings) -> Estimates:
    """The findings, carried back from the core of `factors` to all its variables."""
    runs = findings.runs
    bp = findings.bp
    sources = np.repeat(reduction.expand(bp.beliefs).states.astype(np.float32)[:, None], BP + 1, 1)
    region_score = np.zeros((factors.num_variables, 2 * RUNS))
    half_score = np.zeros(2 * RUNS)
    bethe = [bp.log_z] * 3
    diagnostics = [Diagnostics(0, 0, 0, 0, 0, 0, bp.log_z, bp.log_z)] * RUNS
    if runs:
        halves = [half for run in runs for half in run.halves]
        scores = []
        for column, half in enumerate(halves):
            expanded = reduction.expand(half)
            sources[:, column] = expanded.states
            if not factors.is_shared:  # or else its factors have no beliefs of their own
                scores.append(expected_log_values(factors, expanded))
        others = [*(run.warm for run in runs), mean([run.annealed for run in runs])]
        for column, other in enumerate(others, len(halves)):
            sources[:, column] = reduction.expand(other).states
        if scores:
            region_score = _region_scores(factors, sources[:, HALVES], scores)
            half_score = np.sum(scores, axis=1)
            bethe[1] = _bethe_log_z(reduction.core, mean(halves))
            bethe[2] = max(_bethe_log_z(reduction.core, half) for half in halves)
        diagnostics = [run.diagnostics for run in runs]

    return Estimates(
        num_nodes=factors.num_variables,
        **_graph(factors),
        state_variable=torch.from_numpy(owners(factors.state_start)),
        sources=torch.from_numpy(sources),
        region_score=_behind_best(region_score),
        half_score=_behind_best(half_score[None]),
        runs=torch.tensor([diagnostics], dtype=torch.float64),
        bethe_log_z=torch.tensor([bethe], dtype=torch.float64),
        effort=torch.tensor([[min(bp.residual, 100), findings.freed]], dtype=torch.float32),
    )


def _graph(factors: Factors) -> dict[str, Tensor]:
    spread = np.minimum(factors.spreads()[: factors.num_factors], 1e3)
    strength = np.maximum(np.tanh(spread / 4), factors.has_zero()) + 1e-3
    factor = owners(factors.edge_start)
    size = factors.num_variables
    incidence = csr_array((np.sqrt(strength)[factor], factors.edge_variable, factors.edge_start))
    links = (incidence.T @ incidence).tocoo()
    weights = links.data * (links.row != links.col)
    weights /= np.bincount(links.row, weights)[links.row]
    sums = [
        np.bincount(factors.edge_variable, values[factor], size)
        for values in (np.ones_like(spread), strength, spread)
    ]
    return {
        "edge_index": torch.from_numpy(np.stack([links.col, links.row], dtype=np.int64)),
        "edge_weight": torch.from_numpy(weights).float(),
        "structure": torch.from_numpy(np.stack([factors.cardinalities, *sums], axis=1)).float(),
    }


def _region_scores(factors: Factors, halves: np.ndarray, scores: list[Floats]) -> Floats:
    """Where runs are stuck in different modes, the one that scores more there is likelier right."""
    variance = np.add.reduceat(halves.var(axis=1), factors.state_start[:-1])
    disputed = variance > 2 * _DISPUTED**2
    inside = disputed[factors.edge_variable]
    edge_start = starts(np.add.reduceat(inside, factors.edge_start[:-1]))
    parts = components(factors.num_variables, edge_start, factors.edge_variable[inside])
    region = np.where(disputed, 1 + parts, 0)
    of_factors = np.maximum.reduceat(region[factors.edge_variable], factors.edge_start[:-1])
    of_terms = np.concatenate([of_factors, region])
    sums = np.stack([np.bincount(of_terms, own) for own in scores], axis=1, dtype=float)
    sums[0] = 0
    return sums[region]


def _bethe_log_z(factors: Factors, beliefs: Beliefs) -> float:
    degrees = np.bincount(factors.edge_variable, minlength=factors.num_variables)
    overcounted = (degrees - 1) @ np.add.reduceat(entr(beliefs.states), factors.state_start[:-1])
    entropy = entr(beliefs.entries).sum() - overcounted
    return float(factors.constant + expected_log_values(factors, beliefs).sum() + entropy)


def _behind_best(scores: Floats) -> Tensor:
    return torch.from_numpy(np.minimum(scores.max(axis=1, keepdims=True) - scores, 1e6)).float()

"""The general network: from what BP and the sampler found, each marginal and its error.

For each variable it mixes the sources and sharpens the result. The answer is then drawn back to
within a few standard errors of the sampler's own, so it converges whatever the weights are.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from pgmgnn.networks.general import features
from pgmgnn.networks.general.estimates import ANNEALED, BP, Estimates
from pgmgnn.networks.general.features import Statistics, distance, model_of, per_variable
from pgmgnn.networks.network import BLOCK_SIZE, Network
from pgmgnn.runtime.segments import segment_max, segment_mean
from pgmgnn.sampling.ensemble import RUNS

# Early halves, late halves, warm chains, annealed chains and BP. Runs are interchangeable.
_KINDS = [0, 1] * RUNS + [2] * RUNS + [3, 4]
_START_LOGITS = [0.0, 0.0, -2.0, -2.0, -2.0]
_REACH = 6.0  # standard errors
_ERROR_SCALES = 8
_SOURCE_WIDTH = 16
_MESSAGE_WIDTH = 8
_LEAST_ERROR = 2e-6  # the sampler works in float32
_TINY = 1e-30  # so that no possible state gets 0, and gradients stay within float32


class Prediction(NamedTuple):
    probabilities: Tensor  # (states,)
    error: Tensor  # (variables,)
    log_z: Tensor  # (models,)
    log_z_error: Tensor  # (models,)


class Exchange(MessagePassing):
    """h_i += U(h_i, sum over neighbours j of w_ij M h_j, the mean over the model of G h)."""

    def __init__(self, width: int) -> None:
        super().__init__(aggr="sum")
        self.send = nn.Linear(width, 2 * _MESSAGE_WIDTH)
        self.change = _mlp(width + 2 * _MESSAGE_WIDTH, width, width)

    def forward(self, hidden: Tensor, graph: Estimates) -> Tensor:
        to_neighbours, to_all = self.send(hidden).chunk(2, dim=1)
        near = self.propagate(
            graph.edge_index, sent=to_neighbours.contiguous(), weight=graph.edge_weight
        )
        return hidden + _read(
            self.change, hidden, near, _model_mean(graph, to_all)[model_of(graph)]
        )

    def message(self, sent_j: Tensor, weight: Tensor) -> Tensor:
        return weight[:, None] * sent_j


class GeneralNetwork(Network):
    def __init__(self, width: int = 48, steps: int = 3) -> None:
        super().__init__(width=width, steps=steps)
        if steps not in range(1001):
            raise ValueError(f"steps must be an integer from 0 to 1000, not {steps!r}")
        self.describe = _mlp(features.VARIABLE_FEATURES + features.MODEL_FEATURES, width, width)
        self.exchanges = nn.ModuleList(Exchange(width) for _ in range(steps))
        self.question = _mlp(width, width, 2 * _SOURCE_WIDTH)
        self.source = nn.Linear(features.SOURCE_FEATURES, _SOURCE_WIDTH, bias=False)
        self.kind = nn.Parameter(torch.randn(len(_START_LOGITS), _SOURCE_WIDTH))
        self.kind_logit = nn.Parameter(torch.tensor(_START_LOGITS))
        self.adjust = _mlp(width, width, 4)
        self.error = _mlp(width + 3, width, _ERROR_SCALES)
        self.log_z = _mlp(width + features.MODEL_FEATURES, width, 2 * features.LOG_Z_SOURCES + 2)
        for head in (self.question, self.adjust, self.error, self.log_z):
            for weight in head[-1].parameters():
                nn.init.zeros_(weight)

    def forward(self, graph: Estimates) -> Prediction:
        own = features.statistics(graph)
        of_models = features.model_features(graph)
        described = features.variable_features(graph, own), of_models[model_of(graph)]
        hidden = _read(self.describe, *described)
        for exchange in self.exchanges:
            hidden = exchange(hidden, graph)
        probabilities = _within_reach(graph, own, self._mix(graph, own, hidden))
        error = self._error(graph, own, hidden, probabilities.detach().float())
        summary = torch.cat([_model_mean(graph, hidden), of_models], dim=1)
        return Prediction(probabilities, error, *self._log_z(graph, summary))

    def _mix(self, graph: Estimates, own: Statistics, hidden: Tensor) -> Tensor:
        variable = graph.state_variable
        mixed = graph.sources[:, BP]
        if (own.sweeps > 1).any():  # or else all the sources are BP's
            weights = _by_rows(self._weigh, hidden, features.source_features(graph, own))
            mixed = (graph.sources * weights[variable]).sum(dim=1)
        with_chains, without = _read(self.adjust, hidden).chunk(2, dim=1)
        hedge, sharpness = with_chains.where(own.sweeps[:, None] > 1, without).unbind(dim=1)
        # The uniform distribution gets a share only where the sampler is in doubt.
        hedge = (hedge - 3).sigmoid() * (4 * own.between + 1 / own.sweeps).clamp(max=1)
        sharpened = (mixed.double() + _TINY) ** (sharpness.tanh() / 2).exp()[variable] + _TINY
        sharpened = sharpened / per_variable(graph, sharpened)[variable]
        return sharpened.lerp(1 / graph.structure[variable, 0].double(), hedge[variable].double())

    def _weigh(self, hidden: Tensor, sources: Tensor) -> Tensor:
        context, query = self.question(hidden)[:, None].chunk(2, dim=2)
        keys = (self.source(sources) + self.kind[_KINDS] + context).relu()
        return (self.kind_logit[_KINDS] + (keys * query).sum(dim=2)).softmax(dim=1)

    def _error(self, graph: Estimates, own: Statistics, hidden: Tensor, answer: Tensor) -> Tensor:
        """A positive mix of amounts that shrink as the chains mix, and of the distance to BP."""
        others = torch.stack([own.mean, graph.sources[:, ANNEALED], graph.sources[:, BP]], dim=1)
        moved = distance(graph, answer[:, None], others)
        noise = own.between + own.within
        of_chains = [
            *(own.between, own.within, _model_mean(graph, noise)[model_of(graph)] / 10),
            *((own.variance / own.sweeps).sqrt() / 10, 0.1 / own.sweeps),
        ]
        scales = torch.cat([torch.stack(of_chains, dim=1), moved / 4], dim=1)
        relative = ((moved + 1e-5) / (noise[:, None] + 1e-5)).log().clamp(-6, 6) / 2
        error = (_multipliers(_read(self.error, hidden, relative)) * scales).sum(dim=1)
        least = own.between + moved[:, 0] / 2 + _LEAST_ERROR
        most = segment_max(torch.maximum(answer, 1 - answer), graph.state_variable, len(error))
        return most * ((error + least) / most).tanh()

    def _log_z(self, graph: Estimates, summary: Tensor) -> tuple[Tensor, Tensor]:
        sources = features.log_z_sources(graph)
        runs = features.run_diagnostics(graph)
        logits, for_error = self.log_z(summary).double().tensor_split([sources.shape[1]], dim=1)
        size = model_of(graph).bincount()
        sweeps = 1 + runs.sweeps.mean(dim=1)
        spread = runs.log_z.std(dim=1)
        offsets = sources - sources[:, :1]
        # Annealing falls short of log Z by about the variance of its log weights, in the part of
        # the path that the ladder does not span.
        shortfall = (runs.weight_spread**2 * (1.02 - runs.reach)).mean(dim=1)
        reach = _REACH / 2 * spread + shortfall + size / sweeps / 2
        shift = _bounded((logits.softmax(dim=1) * offsets).sum(dim=1), reach)
        gaps = (offsets - shift.detach()[:, None]).abs() / 8
        scales = torch.cat([gaps, spread[:, None], (size / sweeps / 100)[:, None]], dim=1)
        return sources[:, 0] + shift, (_multipliers(for_error) * scales).sum(dim=1) + 1e-4


def _within_reach(graph: Estimates, own: Statistics, mixed: Tensor) -> Tensor:
    # Chains that agree can still be stuck together, but only a gap to BP is a sign of that.
    from_bp = distance(graph, own.mean, graph.sources[:, BP]).minimum(10 / own.sweeps)
    reach = _REACH * torch.maximum(own.between, own.within) + from_bp.where(own.sweeps > 1, 1.0)
    mean = own.mean.double()
    share = _bounded(moved := distance(graph, mixed, mean), reach) / moved
    answer = mean.lerp(mixed, share[graph.state_variable]) + _TINY
    return answer / per_variable(graph, answer)[graph.state_variable]


def _bounded(values: Tensor, limit: Tensor) -> Tensor:
    return values * (1 + (values / limit) ** 4) ** -0.25


def _multipliers(logits: Tensor) -> Tensor:
    return (7 * (logits / 7).tanh()).exp()


def _model_mean(graph: Estimates, values: Tensor) -> Tensor:
    return segment_mean(values, model_of(graph), len(graph.runs))


def _read(layers: nn.Module, *inputs: Tensor) -> Tensor:
    return _by_rows(lambda *rows: layers(torch.cat(rows, dim=1)), *inputs)


def _by_rows(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """In pieces that stay in cache."""
    pieces = zip(*(tensor.split(BLOCK_SIZE) for tensor in tensors), strict=True)
    return torch.cat([function(*piece) for piece in pieces])


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))

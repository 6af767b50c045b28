"""The architecture `annealed-map`: a recurrent graph network that steers max-product.

Each round, every variable of every run is given a weight rho, a damping and a bias b. A few sweeps
then follow, with

    total(x_v)     = unary(x_v) + sum over f of message_fv(x_v)
    cavity_fv(x_v) = rho_v * total(x_v) + b(x_v) - message_fv(x_v)

Below 1, rho is tree-reweighting's, which keeps a variable undecided. The bias is a mix of its old
value, the totals, the mean field and noise, so that a variable can be committed, or shaken.

It steers sixteen runs at once (see `pgmgnn.nn.annealed`), each with slightly different
weights. That makes their states differ, so that merging them gains, and it is also how the network
learns: it moves towards the weights of the runs that end with the least free energy.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pgmgnn.methods.propagation.lane_contraction import LaneRows
from pgmgnn.methods.propagation.steered import (
    Steering,
    expected_tables,
    peaked,
    sum_rows,
    sweep_steered,
)
from pgmgnn.model.arrays import Floats, owners, starts
from pgmgnn.model.factors import Factors
from pgmgnn.nn.architectures import Network
from pgmgnn.runtime.simd import LANES
from pgmgnn.runtime.tensors import segment_mean
from pgmgnn.runtime.threads import stop_if_cancelled

STATIC_FEATURES = 6
_TYPICAL_SPREAD = 2.0
_FAINTEST = 1e-3
_STEEPEST = 1e6  # more would overflow single precision

FEATURES = 9
CONTROLS = 7
_LOWEST_LOG = -20.0  # keeps products of beliefs clear of subnormal numbers, which are slow
_LARGEST_BIAS = 1e12
_FIRST_NOISE = 0.5  # in the messages, so that runs set out for different basins

Jitter = Mapping[nn.Parameter, Tensor]  # what each run adds to a weight: (LANES, *its shape)

_JITTER = 0.1
_SEEN = FEATURES + STATIC_FEATURES + 2  # with the progress, and a constant 1
_SHARED_WIDTH = 4


class AnnealingInput(NamedTuple):
    """A model with a penalty for each zero. Its names are those of PyG's `FactorData`.

    It is no PyG graph itself, since a query should not wait seconds for PyG to be imported.
    """

    features: Tensor  # (variables, STATIC_FEATURES)
    cardinality: Tensor  # (variables,)
    arity: Tensor  # (factors,)
    unary: Tensor  # (states,)
    log_table: Tensor  # (entries,)
    state_variable: Tensor
    edge_variable: Tensor
    edge_factor: Tensor
    slot_state: Tensor

    def to(self, device: torch.device) -> "AnnealingInput":
        return AnnealingInput(*(tensor.to(device) for tensor in self))


def magnitude(values: np.ndarray) -> np.ndarray:
    return np.log(values + _FAINTEST) / 4


def typical_scale(factors: Factors) -> float:
    """The best state does not depend on the scale of the logs, so the network sees just one."""
    spreads = factors.spreads()
    for own in (spreads[: factors.num_factors], spreads):
        if (own > 1e-9).any():
            return float(np.median(own[own > 1e-9])) / _TYPICAL_SPREAD
    return 1.0


def annealing_input(factors: Factors) -> AnnealingInput:
    """Each table and unary peaks at 0, so that minus a state's score is its energy."""
    factors = factors.scaled(typical_scale(factors))
    spreads = factors.spreads().clip(max=_STEEPEST)
    state_variable = owners(factors.state_start)
    edge_factor = owners(factors.edge_start)
    penalty = 2 * max(spreads.max(), 2 * _TYPICAL_SPREAD)
    table = factors.log_table - factors.table_maxima()[factors.entry_factors()]
    peaks = np.maximum.reduceat(factors.unary, factors.state_start[:-1])
    degrees = np.bincount(factors.edge_variable, minlength=factors.num_variables).clip(min=1)

    def mean_of(of_factors: np.ndarray) -> Floats:
        sums = np.bincount(factors.edge_variable, of_factors[edge_factor], factors.num_variables)
        return sums / degrees

    features = [
        np.log(factors.cardinalities) / 2 - 0.5,
        np.log(degrees) / 2 - 0.8,
        magnitude(spreads[factors.num_factors :]),
        magnitude(mean_of(spreads)),
        mean_of(np.log2(factors.arities) - 1),
        mean_of(factors.has_zero()),
    ]
    arrays = {
        "features": np.stack(features, axis=1).astype(np.float32),
        "cardinality": factors.cardinalities,
        "arity": factors.arities,
        "unary": (factors.unary - peaks[state_variable]).clip(min=-penalty).astype(np.float32),
        "log_table": table.clip(min=-penalty).astype(np.float32),
        "state_variable": state_variable,
        "edge_variable": factors.edge_variable.copy(),
        "edge_factor": edge_factor,
        "slot_state": factors.slot_states(),
    }
    return AnnealingInput(**{key: torch.from_numpy(array) for key, array in arrays.items()})


class Runs:
    """Arrays are (states, LANES) or (slots, LANES), and stay on the CPU wherever the graph is."""

    def __init__(self, graph: AnnealingInput, random: np.random.Generator) -> None:
        def array(key: str) -> np.ndarray:
            return getattr(graph, key).cpu().numpy()

        self.random = random
        self.state_variable = array("state_variable")
        self.slot_state = array("slot_state")
        cardinalities = array("cardinality")
        edge_variable = array("edge_variable")
        edge_start = starts(array("arity"))
        sizes = cardinalities[edge_variable]
        entry_start = starts(np.multiply.reduceat(sizes, edge_start[:-1]))
        structure = edge_start, edge_variable, entry_start
        self.factors = Factors(
            starts(cardinalities), array("unary"), *structure, array("log_table")
        )
        self.slot_start = starts(sizes)

        self.messages = _FIRST_NOISE * self._noise(len(self.slot_state))
        self.totals = self._with_unaries(self.messages)
        self.bias, self.logits, self.beliefs = np.zeros((3, *self.totals.shape), np.float32)
        self.evidence = self.field = peaked(self.factors.state_start, self.totals)[0]
        self.features = np.zeros((FEATURES, len(cardinalities), LANES), np.float32)

    def advance(self, outputs: np.ndarray, progress: float, sweeps: int) -> None:
        """One round. `outputs` is (CONTROLS, variables, LANES), between -1 and 1.

        Zeros give a plain schedule, from reweighted to reinforced max-product.
        """
        controls = [
            (0.7 + 0.3 * progress) * np.exp(outputs[0]),
            0.6 + 0.4 * outputs[1],
            1 / (1 + np.exp(-1.4 - 4 * outputs[2])),
            0.4 * progress + outputs[3],
            outputs[4],
            0.1 * (1 - progress) * np.exp(5 * outputs[5]),
            np.exp(3 * outputs[6] + 3 * progress - 0.5),
        ]
        of_states = np.stack(controls).take(self.state_variable, axis=1)
        rho, step, memory, reinforcement, mean_field, noise, sharpness = of_states
        bias = memory * self.bias + reinforcement * self.evidence + mean_field * self.field
        self.bias = (bias + noise * self._noise(len(bias))).clip(-_LARGEST_BIAS, _LARGEST_BIAS)
        self._sweep(Steering(rho, self.bias, step), sweeps, sharpness)

    def max_product(self, sweeps: int) -> None:
        """Damped max-product with no steering, to compare with."""
        ones = np.ones_like(self.totals)
        self._sweep(Steering(ones, 0 * ones, np.full_like(ones, 0.5)), sweeps, 1e3 * ones)

    def energies(self) -> LaneRows:
        """(variables, LANES): each variable's share of U, the mean energy under the beliefs."""
        factors = self.factors
        arities = np.repeat(factors.arities, np.diff(self.slot_start[factors.edge_start]))
        return -self._mean(self._with_unaries(self._expected() / arities[:, None].astype("f4")))

    def entropies(self) -> LaneRows:
        return -self._mean(np.log(self.beliefs))

    def _sweep(self, steering: Steering, sweeps: int, sharpness: LaneRows) -> None:
        layout = self.factors, self.slot_start, self.slot_state
        for _ in range(sweeps):
            stop_if_cancelled()
            sweep_steered(*layout, steering, self.messages, self.totals)
        self._observe(steering.rho * self.totals + steering.bias, sharpness)

    def _observe(self, logits: LaneRows, sharpness: LaneRows) -> None:
        """No feature depends on the order of a variable's states."""
        state_start = self.factors.state_start
        old_evidence = self.evidence
        old_beliefs = self.beliefs
        self.logits, logit_margins = peaked(state_start, logits)
        weights = np.exp(np.maximum(sharpness * self.logits, _LOWEST_LOG))
        self.beliefs = weights / self._sum(weights).take(self.state_variable, axis=0)
        self.evidence, evidence_margins = peaked(state_start, self.totals)
        self.field, field_margins = peaked(state_start, self._with_unaries(self._expected()))
        losses = [-self._mean(scores) for scores in (self.evidence, self.field, old_evidence)]
        sizes = np.stack([logit_margins, evidence_margins, field_margins, *losses])
        agreements = np.stack([self._mean(self.beliefs), self._mean(old_beliefs)])
        ratio = magnitude(evidence_margins) - magnitude(logit_margins)
        self.features = np.concatenate(
            [magnitude(sizes), 2 * agreements - 1, np.tanh(4 * ratio)[None]]
        )

    def _noise(self, rows: int) -> LaneRows:
        """Neighbouring runs share theirs, so that training can compare them closely."""
        return self.random.standard_normal((rows, LANES // 2), np.float32).repeat(2, axis=1)

    def _expected(self) -> LaneRows:
        slots = self.beliefs.take(self.slot_state, axis=0)
        return expected_tables(self.factors, self.slot_start, slots)

    def _with_unaries(self, slots: LaneRows) -> LaneRows:
        unary: np.ndarray = self.factors.unary
        return unary[:, None] + sum_rows(slots, self.slot_state, len(unary))

    def _mean(self, states: LaneRows) -> LaneRows:
        return self._sum(self.beliefs * states)

    def _sum(self, states: LaneRows) -> LaneRows:
        return sum_rows(states, self.state_variable, self.factors.num_variables)


class Exchange(nn.Module):
    """h_v <- tanh(W [h_v, x_v, mean over v's factors of the mean over their variables of U h_u]).

    Tensors are (LANES, variables, channels).
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.share = _weights(width, _SHARED_WIDTH)
        self.read = _weights(width + _SEEN + _SHARED_WIDTH, width)

    def forward(
        self, hidden: Tensor, seen: Tensor, graph: AnnealingInput, jitter: Jitter
    ) -> Tensor:
        shared = (hidden @ (self.share + jitter[self.share])).transpose(0, 1).flatten(1)
        from_variables = shared.index_select(0, graph.edge_variable)
        of_factors = segment_mean(from_variables, graph.edge_factor, len(graph.arity))
        from_factors = of_factors.index_select(0, graph.edge_factor)
        around = segment_mean(from_factors, graph.edge_variable, len(shared))
        inputs = [hidden, seen, around.view(len(shared), LANES, -1).transpose(0, 1)]
        return (torch.cat(inputs, dim=2) @ (self.read + jitter[self.read])).tanh()


class AnnealedMaxProduct(Network):
    """`entropy_weight` holds the paper's Phi, which only training uses."""

    def __init__(self, width: int = 12, rounds: int = 12, sweeps: int = 4) -> None:
        super().__init__(width=width, rounds=rounds, sweeps=sweeps)
        self.width = width
        self.rounds = rounds
        self.sweeps = sweeps
        self.exchange = Exchange(width)
        self.control = nn.Parameter(torch.zeros(width + _SEEN, CONTROLS))
        self.entropy_weight = nn.Parameter(torch.zeros(STATIC_FEATURES))

    def jitter(self, random: np.random.Generator) -> Jitter:
        """Neighbouring runs get opposite changes."""

        def draw(weight: Tensor) -> Tensor:
            half = torch.from_numpy(random.normal(0, _JITTER, (LANES // 2, *weight.shape))).to(
                weight
            )
            return torch.stack([half, -half], dim=1).flatten(0, 1)

        return {weight: draw(weight) for weight in (*self.exchange.parameters(), self.control)}

    @torch.no_grad()
    def forward(self, graph: AnnealingInput, jitter: Jitter, random: np.random.Generator) -> Runs:
        """The runs at their end."""
        runs = Runs(graph, random)
        hidden = graph.features.new_zeros(LANES, len(graph.features), self.width)
        seen = hidden.new_ones(*hidden.shape[:2], _SEEN)
        seen[..., FEATURES:-2] = graph.features
        for progress in np.linspace(0, 1, self.rounds).tolist():
            seen[..., :FEATURES] = torch.from_numpy(runs.features).permute(2, 1, 0)
            seen[..., -2] = 2 * progress - 1
            hidden = self.exchange(hidden, seen, graph, jitter)
            outputs = torch.cat([hidden, seen], dim=2) @ (self.control + jitter[self.control])
            outputs = (outputs / 2).tanh().permute(2, 1, 0).contiguous()
            runs.advance(outputs.cpu().numpy(), progress, self.sweeps)
        return runs


def _weights(inputs: int, outputs: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(inputs, outputs) / inputs**0.5)

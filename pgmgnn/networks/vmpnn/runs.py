"""Sixteen runs of max-product that a network steers, and what it sees of them.

Each round, every variable of every run is given a weight rho, a damping and a bias b. A few sweeps
then follow, with

    total(x_v)     = unary(x_v) + sum over f of message_fv(x_v)
    cavity_fv(x_v) = rho_v * total(x_v) + b(x_v) - message_fv(x_v)

Below 1, rho is tree-reweighting's, which keeps a variable undecided. The bias is a mix of its old
value, the totals, the mean field and noise, so that a variable can be committed, or shaken.
"""

import numpy as np

from pgmgnn.model.arrays import starts
from pgmgnn.model.factors import Factors
from pgmgnn.networks.vmpnn.inputs import AnnealingInput, magnitude
from pgmgnn.propagation.lane_contraction import LaneRows
from pgmgnn.propagation.steered import (
    Steering,
    expected_tables,
    peaked,
    sum_rows,
    sweep_steered,
)
from pgmgnn.runtime.simd import LANES
from pgmgnn.runtime.threads import stop_if_cancelled

FEATURES = 9
CONTROLS = 7
_LOWEST_LOG = -20.0  # keeps products of beliefs clear of subnormal numbers, which are slow
_LARGEST_BIAS = 1e12
_FIRST_NOISE = 0.5  # in the messages, so that runs set out for different basins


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

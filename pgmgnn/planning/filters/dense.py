"""A narrow dynamic network as one hidden Markov model, whose steps take microseconds.

A *leaf* has no child, and no parent in the step before. The other variables are the *core*, and
their joint state is the model's hidden state. The interface varies slowest in it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.methods.method import MarginalEstimate
from pgmgnn.model.arrays import Flags, Floats, Ints, starts
from pgmgnn.model.domain import Sets
from pgmgnn.model.dynamic import Template
from pgmgnn.model.rows import GAP
from pgmgnn.runtime.compiled import inlined, kernel

# These entries follow those of the network's tables.
_LOG_ONE = -2
_LOG_ZERO = -1

# It works with probabilities, which is several times faster than logs. A state that underflows
# can matter only if a step's total is as small as this, or a backward value as large as 1 over it.
_UNSAFE = 1e-200
_FINDINGS_BETWEEN_SCALINGS = 8


class HiddenMarkovModel(NamedTuple):
    """The same arrays hold log probabilities, probabilities or expected counts."""

    start: Floats  # (hidden states,)
    move: Floats  # (interface states, hidden states)
    # (2, states, hidden states) that of each state of each variable, in the first step and later
    emit: Floats


@dataclass(frozen=True, eq=False)
class DenseLayout:
    """Which entries of the network's tables multiply to each number of the hidden Markov model."""

    start: Ints  # (core variables, hidden states)
    move: Ints  # (core variables, interface states, hidden states)
    emit: Ints  # (2, states, hidden states)
    state_start: Ints

    @staticmethod
    def size_of(template: Template) -> int:
        """How many numbers the hidden Markov model has."""
        sizes = template.domain.cardinalities
        hidden_states = math.prod(sizes[_core(template)].tolist())
        return hidden_states * (
            math.prod(sizes[template.interface].tolist()) + 2 * int(sizes.sum())
        )

    @staticmethod
    def of(template: Template) -> "DenseLayout":
        factors = template.two_slices.factors
        width = template.width
        sizes = template.domain.cardinalities
        is_core = _core(template)
        interface = np.flatnonzero(template.interface)
        core = np.concatenate([interface, np.flatnonzero(is_core & ~template.interface)])
        now = _joint_states(sizes, core)
        before = _joint_states(sizes, interface)
        strides = factors.edge_strides()
        first_entries = factors.first_entries

        def entries(cpd: int) -> Ints:
            """A CPD's entry at each interface state and hidden state, with any leaf at 0."""
            found = np.full((1, now.shape[1]), first_entries[cpd])
            for edge in range(factors.edge_start[cpd], factors.edge_start[cpd + 1]):
                member = factors.edge_variable[edge]
                is_before = member < width <= cpd
                values = before[member, :, None] if is_before else now[member % width]
                found = found + strides[edge] * values
            return found

        start = np.empty((len(core), now.shape[1]), np.int64)
        move = np.empty((len(core), before.shape[1], now.shape[1]), np.int64)
        for row, variable in enumerate(core):
            start[row] = entries(variable)[0]
            move[row] = entries(width + variable)

        state_start = starts(sizes)
        emit = np.empty((2, state_start[-1], now.shape[1]), np.int64)
        for variable in range(width):
            own = slice(state_start[variable], state_start[variable + 1])
            values = np.arange(sizes[variable])[:, None]
            if is_core[variable]:
                emit[:, own] = np.where(values == now[variable], _LOG_ONE, _LOG_ZERO)
                continue
            for step, cpd in enumerate([variable, width + variable]):
                emit[step, own] = entries(cpd) + values * strides[factors.edge_start[cpd]]
        return DenseLayout(start, move, emit, state_start)

    def filled(self, log_table: Floats) -> HiddenMarkovModel:
        """The log probabilities, from the network's tables."""
        values = np.append(log_table, [0.0, -np.inf])
        start = values[self.start].sum(axis=0)
        move = values[self.move].sum(axis=0)
        return HiddenMarkovModel(start, move, values[self.emit])

    def pooled(self, counts: HiddenMarkovModel, num_entries: int) -> Floats:
        """The counts of the network's entries, from those of the hidden Markov model."""
        total = np.zeros(num_entries + 2)
        for entries, own in zip((self.start, self.move, self.emit), counts, strict=True):
            weights = np.broadcast_to(own, entries.shape)
            total += np.bincount(entries.ravel() % len(total), weights.ravel(), len(total))
        return total[:num_entries]


class DenseFilter(NamedTuple):
    """The forward algorithm. It works in logs, so no state is ever lost to underflow."""

    logs: HiddenMarkovModel
    emit: Floats  # as probabilities
    state_start: list[int]
    belief: Floats | None = None  # (interface states,) in logs

    @staticmethod
    def of(template: Template) -> "DenseFilter":
        layout = DenseLayout.of(template)
        logs = layout.filled(template.two_slices.factors.log_table)
        return DenseFilter(logs, np.exp(logs.emit), layout.state_start.tolist())

    def step(self, findings: Ints, sets: Sets) -> tuple["DenseFilter", MarginalEstimate]:
        logs, emit, state_start, belief = self
        if belief is None:
            kind = 0
            scores = logs.start
        else:
            kind = 1
            scores = np.logaddexp.reduce(belief[:, None] + logs.move, axis=0)
        seen = [
            (variable, value) for variable, value in enumerate(findings.tolist()) if value != GAP
        ]
        for variable, value in seen:
            scores = scores + logs.emit[kind, state_start[variable] + value]
        narrowed = []
        for variable, is_allowed in sets.items():
            states = state_start[variable] + np.flatnonzero(is_allowed)
            chance = np.logaddexp.reduce(logs.emit[kind, states])
            narrowed.append((variable, states, chance))
            scores = scores + chance
        log_z = float(np.logaddexp.reduce(scores))
        if log_z == -math.inf:
            raise ImpossibleEvidenceError
        scores = scores - log_z

        probabilities = emit[kind] @ np.exp(scores)
        for variable, value in seen:
            probabilities[state_start[variable] : state_start[variable + 1]] = 0.0
            probabilities[state_start[variable] + value] = 1.0
        for variable, states, chance in narrowed:
            probabilities[state_start[variable] : state_start[variable + 1]] = 0.0
            given_set = logs.emit[kind, states] - np.nan_to_num(chance, neginf=0.0)
            probabilities[states] = np.exp(given_set + scores).sum(axis=1)
        belief = np.logaddexp.reduce(scores.reshape(len(logs.move), -1), axis=1)
        no_error = np.zeros(len(probabilities))
        estimate = MarginalEstimate(probabilities, log_z, True, True, "exact", no_error, 0.0)
        return DenseFilter(logs, emit, state_start, belief), estimate


def _core(template: Template) -> Flags:
    factors = template.two_slices.factors
    width = template.width
    is_core = np.zeros(width, bool)
    is_core[np.delete(factors.edge_variable, factors.edge_start[:-1]) % width] = True
    lowest_members = np.minimum.reduceat(factors.edge_variable, factors.edge_start[:-1])
    return is_core | (lowest_members[width:] < width)


def _joint_states(sizes: Ints, variables: Ints) -> Ints:
    """Each variable's value in each joint state of these. The other variables have the value 0."""
    joint = np.arange(sizes[variables].prod())
    values = np.zeros((len(sizes), len(joint)), np.int64)
    for variable in variables[::-1]:
        joint, values[variable] = np.divmod(joint, sizes[variable])
    return values


@kernel
def add_expected_counts(
    model: HiddenMarkovModel, states: Ints, spans: Ints, weights: Floats, counts: HiddenMarkovModel
) -> float:
    """Add some runs' counts, and return their log-likelihood. NaN says that it cannot be trusted.

    `states` is (steps, variables): the index of each observed state, or GAP. `spans` has each
    run's first step and its end, and `weights` how much it counts. `counts.move` is still to be
    multiplied by `model.move`.
    """
    num_interface, num_hidden = model.move.shape
    longest = 0
    for run in range(len(spans)):
        longest = max(longest, spans[run, 1] - spans[run, 0])
    filtered = np.empty((longest, num_hidden))
    gains = np.empty((longest, num_hidden))
    beliefs = np.empty((longest, num_interface))
    log_likelihood = 0.0
    for run in range(len(spans)):
        own = states[spans[run, 0] : spans[run, 1]]
        log_likelihood += weights[run] * _forward(model, own, filtered, gains, beliefs)
        if np.isnan(log_likelihood):
            return np.nan
        if not _backward(model, own, weights[run], filtered, gains, beliefs, counts):
            return np.nan
    return log_likelihood


@inlined
def _forward(
    model: HiddenMarkovModel, states: Ints, filtered: Floats, gains: Floats, beliefs: Floats
) -> float:
    """A gain is the ratio of a hidden state's filtered probability to its predicted one."""
    start, move, emit = model
    num_interface, num_hidden = move.shape
    each = num_hidden // num_interface
    log_likelihood = 0.0
    for step in range(len(states)):
        for hidden in range(num_hidden):
            filtered[step, hidden] = 0.0 if step else start[hidden]
            gains[step, hidden] = 1.0
        if step:
            for before in range(num_interface):
                weight = beliefs[step - 1, before]
                for hidden in range(num_hidden):
                    filtered[step, hidden] += weight * move[before, hidden]

        for variable in range(states.shape[1]):
            state = states[step, variable]
            if state != GAP:
                for hidden in range(num_hidden):
                    gains[step, hidden] *= emit[min(step, 1), state, hidden]
            if (states.shape[1] - 1 - variable) % _FINDINGS_BETWEEN_SCALINGS == 0:
                total = 0.0
                for hidden in range(num_hidden):
                    total += filtered[step, hidden] * gains[step, hidden]
                if not total > _UNSAFE:
                    return np.nan
                log_likelihood += np.log(total)
                scale = 1 / total
                for hidden in range(num_hidden):
                    gains[step, hidden] *= scale

        for now in range(num_interface):
            total = 0.0
            for hidden in range(now * each, (now + 1) * each):
                filtered[step, np.uint64(hidden)] *= gains[step, np.uint64(hidden)]
                total += filtered[step, np.uint64(hidden)]
            beliefs[step, now] = total
    return log_likelihood


@inlined
def _backward(
    model: HiddenMarkovModel,
    states: Ints,
    run_weight: float,
    filtered: Floats,
    gains: Floats,
    beliefs: Floats,
    counts: HiddenMarkovModel,
) -> bool:
    move = model.move
    start_counts, move_counts, emit_counts = counts
    num_interface, num_hidden = move.shape
    each = num_hidden // num_interface
    backward = np.full(num_interface, run_weight)
    for step in range(len(states) - 1, -1, -1):
        # From here on `filtered` is smoothed, and a gain is its ratio to the prediction.
        for now in range(num_interface):
            for hidden in range(now * each, (now + 1) * each):
                filtered[step, np.uint64(hidden)] *= backward[now]
                gains[step, np.uint64(hidden)] *= backward[now]
        for variable in range(states.shape[1]):
            state = states[step, variable]
            if state != GAP:
                for hidden in range(num_hidden):
                    emit_counts[min(step, 1), state, hidden] += filtered[step, hidden]
        if not step:
            break
        for before in range(num_interface):
            weight = beliefs[step - 1, before]
            total = 0.0
            for hidden in range(num_hidden):
                move_counts[before, hidden] += weight * gains[step, hidden]
                total += move[before, hidden] * gains[step, hidden]
            if not total < 1 / _UNSAFE:
                return False
            backward[before] = total
    for hidden in range(num_hidden):
        start_counts[hidden] += filtered[0, hidden]
    return True

"""The forward-backward algorithm on the dense form of a network, for its expected counts."""

import numpy as np

from pgmgnn.filtering.dense import HiddenMarkovModel
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.rows import GAP
from pgmgnn.runtime.compiled import inlined, kernel

# It works with probabilities, which is several times faster than logs. A state that underflows
# can matter only if a step's total is as small as this, or a backward value as large as 1 over it.
_UNSAFE = 1e-200
_FINDINGS_BETWEEN_SCALINGS = 8


@kernel
def add_expected_counts(
    model: HiddenMarkovModel, states: Ints, spans: Ints, counts: HiddenMarkovModel
) -> float:
    """Add some runs' counts, and return their log-likelihood. NaN says that it cannot be trusted.

    `states` is (steps, variables): the index of each observed state, or GAP. `spans` has each
    run's first step and its end. `counts.move` is still to be multiplied by `model.move`.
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
        log_likelihood += _forward(model, own, filtered, gains, beliefs)
        if np.isnan(log_likelihood) or not _backward(model, own, filtered, gains, beliefs, counts):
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
    filtered: Floats,
    gains: Floats,
    beliefs: Floats,
    counts: HiddenMarkovModel,
) -> bool:
    move = model.move
    start_counts, move_counts, emit_counts = counts
    num_interface, num_hidden = move.shape
    each = num_hidden // num_interface
    backward = np.ones(num_interface)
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

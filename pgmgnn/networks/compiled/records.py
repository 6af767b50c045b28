"""The arrays that the compiled steps read and write."""

from typing import NamedTuple

import numpy as np

from pgmgnn.networks.compiled.layers import Indices, Linear, Singles
from pgmgnn.propagation.gating import LOOP_KINDS
from pgmgnn.runtime.compiled import kernel
from pgmgnn.runtime.simd import LANES


class Arrays(NamedTuple):
    """The fields of a `Problem`, of its `Layout` and of its `Loops`."""

    num_variables: int
    num_edges: int
    state_variable: Indices
    slot_state: Indices
    slot_edge: Indices
    cell_slot: Indices
    pair_receiver: Indices
    pair_sender: Indices
    pair_reverse: Indices
    term_cell: Indices
    term_pair: Indices
    matrices: Indices
    slots: Indices
    lengths: Indices
    values: Singles
    unary: Singles
    log_size: Singles
    strength: Singles


class Weights(NamedTuple):
    project: Linear
    mix: Linear
    control: Linear
    gates: Linear
    recurrent: Linear


class Step(NamedTuple):
    """What a step leaves: first the fields of a `Memory`, then what its gradient needs.

    A *tape* is a `Step` whose arrays have a first axis more, with a row for each of several steps.
    """

    messages: Singles
    cavities: Singles
    log_beliefs: Singles
    received: Singles
    hidden: Singles
    beliefs: Singles
    plain: Singles
    plain_shares: Singles  # BP's messages as probabilities
    conditionals: Singles
    loops: Singles
    slot_inputs: Singles  # a vector of what the senders sent, and one of features
    controls: Singles
    state_inputs: Singles  # a vector each for m_i, its expectation and the features
    gates: Singles
    recurrent: Singles


def new_tape(model: Arrays, state_size: int, rows: int) -> Step:
    """Make a tape whose first row is the start."""
    slots = len(model.slot_state)
    states = len(model.unary)
    shapes = {
        "messages": (slots,),
        "cavities": (slots,),
        "log_beliefs": (states,),
        "received": (slots, LANES),
        "hidden": (states, state_size),
        "beliefs": (states,),
        "plain": (slots,),
        "plain_shares": (slots,),
        "conditionals": (len(model.pair_sender),),
        "loops": (LOOP_KINDS, slots + 1),
        "slot_inputs": (slots, 2 * LANES),
        "controls": (slots, LANES),
        "state_inputs": (states, 3 * LANES),
        "gates": (states, 3 * state_size),
        "recurrent": (states, 3 * state_size),
    }
    tape = Step(**{name: np.empty((rows, *shape), np.float32) for name, shape in shapes.items()})
    tape.messages[0] = 0
    tape.cavities[0] = (model.unary + model.log_size)[model.slot_state]
    tape.log_beliefs[0] = model.unary
    tape.received[0] = 0
    tape.hidden[0] = 0
    return tape


@kernel
def row_of(tape: Step, step: int) -> Step:
    """Look up what this many steps have left. A tape of two rows keeps only the last two."""
    at = step % len(tape.messages)
    return Step(
        tape.messages[at],
        tape.cavities[at],
        tape.log_beliefs[at],
        tape.received[at],
        tape.hidden[at],
        tape.beliefs[at],
        tape.plain[at],
        tape.plain_shares[at],
        tape.conditionals[at],
        tape.loops[at],
        tape.slot_inputs[at],
        tape.controls[at],
        tape.state_inputs[at],
        tape.gates[at],
        tape.recurrent[at],
    )

"""Growing a state outward from one variable, each new value given those that are already set.

With the tables alone, the first value spreads as far as the couplings carry it, which is how the
search for modes starts. With BP's messages standing in for the variables that are not yet set, the
same walk draws from BP's approximation.
"""

import numpy as np

from pgmgnn.methods.propagation.wiring import Wiring, total_messages
from pgmgnn.model.arrays import Floats, Ints, grouped, owners
from pgmgnn.runtime.compiled import kernel
from pgmgnn.runtime.elementary import exp_of_negative
from pgmgnn.runtime.streams import Streams, new_streams, uniform

_UNSET = -1
_ZERO_PENALTY = 1e4  # nats


class Growth:
    def __init__(self, wiring: Wiring) -> None:
        factors = wiring.factors
        self._wiring = wiring
        self._incidence = (
            *grouped(factors.edge_variable, factors.num_variables),
            owners(factors.edge_start),
        )
        self._first_entry = factors.first_entries

    def from_seed(
        self, root: int, value: int, effects: Floats, noise: float, random: np.random.Generator
    ) -> Ints:
        """A state with this value at the root. Only interactions count, so that it can spread.

        `effects` are the tables' main effects, and `noise` is the temperature of each draw.
        """
        logits = np.zeros(len(self._wiring.factors.unary))
        return self._grow(root, value, logits, effects, noise, random)

    def from_messages(
        self, wiring: Wiring, messages: Floats, random: np.random.Generator, noise: float = 1.0
    ) -> Ints:
        """A draw that follows these messages and that wiring's unaries. It may not be possible."""
        logits = total_messages(wiring, messages)
        root = int(random.integers(self._wiring.factors.num_variables))
        return self._grow(root, _UNSET, logits, messages, noise, random)

    def _grow(
        self,
        root: int,
        value: int,
        logits: Floats,
        messages: Floats,
        noise: float,
        random: np.random.Generator,
    ) -> Ints:
        values = np.full(self._wiring.factors.num_variables, _UNSET)
        values[root] = value
        streams = new_streams(random, 1)
        model = self._wiring, self._first_entry, *self._incidence
        _grow(*model, root, logits, messages, noise, streams, values)
        return values


@kernel
def _grow(
    wiring: Wiring,
    first_entry: Ints,
    incident_start: Ints,
    incident: Ints,
    edge_factor: Ints,
    root: int,
    logits: Floats,
    messages: Floats,
    noise: float,
    streams: Streams,
    values: Ints,
) -> None:
    """Set the variables breadth first. A factor's last one sees its table, and not its message."""
    factors = wiring.factors
    size = len(values)
    queue = np.empty(size, np.int64)
    is_queued = np.zeros(size, np.bool_)
    queued = 0
    entry = first_entry.copy()  # with the variables that are not set at value 0
    edges_set = np.zeros(len(first_entry), np.int64)
    for done in range(size):
        if done == queued:  # This is the start of a connected part.
            while is_queued[root]:
                root = (root + 1) % size
            queue[queued] = root
            is_queued[root] = True
            queued += 1
        variable = queue[done]
        own = logits[factors.state_start[variable] : factors.state_start[variable + 1]]
        edges = incident[incident_start[variable] : incident_start[variable + 1]]

        for edge in edges:
            factor = edge_factor[edge]
            scope = factors.edge_variable[
                factors.edge_start[factor] : factors.edge_start[factor + 1]
            ]
            if edges_set[factor] == len(scope) - 1:
                scale = factors.scale[factor] if len(factors.scale) else 1.0
                for value in range(len(own)):
                    term = factors.log_table[entry[factor] + value * wiring.edge_stride[edge]]
                    own[value] += scale * term if term > -np.inf else -_ZERO_PENALTY
                    own[value] -= messages[wiring.slot_start[edge] + value]
            for other in scope:
                if not is_queued[other]:
                    queue[queued] = other
                    is_queued[other] = True
                    queued += 1

        if values[variable] == _UNSET:
            values[variable] = _draw(own, noise, streams)
        for edge in edges:
            entry[edge_factor[edge]] += values[variable] * wiring.edge_stride[edge]
            edges_set[edge_factor[edge]] += 1


@kernel
def _draw(logits: Floats, temperature: float, streams: Streams) -> int:
    """This overwrites `logits`."""
    peak = -np.inf
    for logit in logits:
        peak = max(peak, logit)
    total = 0.0
    for value in range(len(logits)):
        total += exp_of_negative((logits[value] - peak) / temperature)
        logits[value] = total
    reach = uniform(streams, 0) * total
    value = 0
    while value < len(logits) - 1 and logits[value] <= reach:
        value += 1
    return value

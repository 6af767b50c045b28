"""Simulated annealing, one variable at a time, on a model with no zeros."""

from typing import NamedTuple

import numpy as np

from pgmgnn.model.arrays import Floats, Ints, grouped, owners
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.compiled import kernel

# A move this many temperatures downhill is not worth drawing a random number for.
_HOPELESS = 12.0


class Chain(NamedTuple):
    """A state, and the score of each single change to it, kept up to date so that a try is O(1)."""

    factors: Factors
    edge_factor: Ints
    edge_stride: Ints
    incident_start: Ints
    incident: Ints  # edges
    values: Ints  # (variables,)
    entries: Ints  # (factors,) the entry that `values` selects
    fields: Floats  # (states,) the score, less a constant per variable, with that variable set so


def start_chain(factors: Factors, values: Ints) -> Chain:
    chain = Chain(
        factors,
        owners(factors.edge_start),
        factors.edge_strides(),
        *grouped(factors.edge_variable, factors.num_variables),
        values.copy(),
        factors.selected_entries(values),
        factors.unary.copy(),
    )
    _fill_fields(chain)
    return chain


def move_costs(chain: Chain) -> Floats:
    """How much each single change would alter the score, leaving out those that would not."""
    state_start = chain.factors.state_start
    costs = np.abs(
        chain.fields[state_start[:-1] + chain.values][owners(state_start)] - chain.fields
    )
    return costs[costs > 1e-9]


@kernel
def _fill_fields(chain: Chain) -> None:
    factors = chain.factors
    for edge, variable in enumerate(factors.edge_variable):
        first = factors.state_start[variable]
        stride = chain.edge_stride[edge]
        entry = chain.entries[chain.edge_factor[edge]] - chain.values[variable] * stride
        for value in range(factors.state_start[variable + 1] - first):
            chain.fields[first + value] += factors.log_table[entry + value * stride]


@kernel
def anneal(chain: Chain, temperatures: Floats, random: np.random.Generator) -> None:
    """One Metropolis sweep over all states at each temperature."""
    factors = chain.factors
    values = chain.values
    fields = chain.fields
    state_start = factors.state_start
    table = factors.log_table
    for temperature in temperatures:
        for variable in range(len(values)):
            first = state_start[variable]
            held = chosen = first + values[variable]
            for state in range(first, state_start[variable + 1]):
                loss = fields[chosen] - fields[state]
                if state == held or loss > _HOPELESS * temperature:
                    continue
                if loss < 0 or loss < temperature * random.standard_exponential():
                    chosen = state
            if chosen == held:
                continue

            values[variable] = chosen - first
            for index in range(chain.incident_start[variable], chain.incident_start[variable + 1]):
                edge = chain.incident[index]
                factor = chain.edge_factor[edge]
                jump = (chosen - held) * chain.edge_stride[edge]
                for other in range(factors.edge_start[factor], factors.edge_start[factor + 1]):
                    if other != edge:
                        neighbour = factors.edge_variable[other]
                        stride = chain.edge_stride[other]
                        entry = chain.entries[factor] - values[neighbour] * stride
                        for state in range(state_start[neighbour], state_start[neighbour + 1]):
                            fields[state] += table[entry + jump] - table[entry]
                            entry += stride
                chain.entries[factor] += jump

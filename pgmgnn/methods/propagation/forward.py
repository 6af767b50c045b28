"""Belief propagation to a Bayesian network's barren variables, which takes one pass.

They send nothing back, so each belief is its CPD, averaged over its parents' beliefs.
"""

import numpy as np

from pgmgnn.model.arrays import Flags, Floats, Ints, owners
from pgmgnn.model.cells import advance, entries_of, scope_of
from pgmgnn.model.dag import Dag
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.compiled import kernel


def propagate_forward(factors: Factors, dag: Dag, variables: Flags, beliefs: Floats) -> Floats:
    """`beliefs`, which hold those of their other parents, with these variables' filled in."""
    beliefs = np.where(variables[owners(factors.state_start)], 0.0, beliefs)
    _propagate(factors, dag.order[variables[dag.variables_by_depth]], dag.child, beliefs)
    return beliefs


@kernel
def _propagate(factors: Factors, cpds: Ints, child: Ints, beliefs: Floats) -> None:
    for cpd in cpds:
        scope = scope_of(factors, cpd)
        total = 0.0
        states = factors.state_start[scope]
        for entry in entries_of(factors, cpd):
            weight = np.exp(factors.log_table[entry])
            own = 0
            for axis, state in enumerate(states):
                if scope[axis] == child[cpd]:
                    own = state
                else:
                    weight *= beliefs[state]
            beliefs[own] += weight
            total += weight
            advance(states, scope, factors.state_start)
        # Rounding would otherwise multiply along every path from a root.
        for state in range(factors.state_start[child[cpd]], factors.state_start[child[cpd] + 1]):
            beliefs[state] /= total

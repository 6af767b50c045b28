"""A Markov network and a factor graph, with pgmgnn's engines beside pgmpy's."""

import itertools

import numpy as np
import pandas as pd
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.inference import BeliefPropagation, VariableElimination
from pgmpy.models import DiscreteMarkovNetwork, FactorGraph

from pgmgnn import ExactInference, GNNInference, LoopyBPInference

# Five friends tend to vote alike, and two of them have leanings of their own.
friends = ["Ana", "Bo", "Cy", "Di", "Ed"]
votes = {friend: ["no", "yes"] for friend in friends}
pairs = list(itertools.combinations(friends, 2))
factors = [DiscreteFactor(pair, [2, 2], [2.2, 1, 1, 2.2], votes) for pair in pairs]
factors += [
    DiscreteFactor(["Ana"], [2], [1, 3], votes),
    DiscreteFactor(["Bo"], [2], [1.5, 1], votes),
]

network = DiscreteMarkovNetwork(pairs)
network.add_factors(*factors)
graph = FactorGraph()
graph.add_edges_from((friend, factor) for factor in factors for friend in factor.variables)
graph.add_factors(*factors)

engines = {
    "pgmpy VariableElimination": VariableElimination(network),
    "pgmpy BeliefPropagation": BeliefPropagation(network),
    "ExactInference": ExactInference(network),
    "GNNInference": GNNInference(network),
    "GNNInference, factor graph": GNNInference(graph),
    "LoopyBPInference": LoopyBPInference(network),
}
table = {}
for name, engine in engines.items():
    tables = [engine.query([friend], show_progress=False).values for friend in friends]
    table[name] = [yes / (no + yes) for no, yes in tables]
table = pd.DataFrame(table, friends).T
print("P(yes)", np.round(table, 3), sep="\n")

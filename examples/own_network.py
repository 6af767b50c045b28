"""Train a network of stock PyG layers, and query it as a pgmpy engine.

Usage: own_network.py [EPOCHS]
"""

import sys

import numpy as np
import torch
from torch import nn
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GINEConv
from torch_geometric.utils import softmax

from pgmgnn import ExactInference, GNNInference, ising_model, make_dataset

epochs = int(sys.argv[1]) if len(sys.argv) > 1 else 40
random = np.random.default_rng(0)
torch.manual_seed(0)

# Each example is a pgmpy Markov network with two findings.
models = [ising_model("grid", 9, seed=seed) for seed in range(300)]
findings = [{int(v): int(random.integers(2)) for v in random.choice(9, 2)} for _ in models]
dataset = make_dataset(models, findings)


class Network(nn.Module):
    """Any module will do that gives one logit for each state."""

    def __init__(self, width=32, depth=4):
        super().__init__()
        self.embed = nn.Linear(dataset.num_node_features, width)
        self.layers = nn.ModuleList(
            GINEConv(
                nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU()),
                edge_dim=dataset.num_edge_features,
            )
            for _ in range(depth)
        )
        self.read = nn.Linear(width, 1)

    def forward(self, graph):
        hidden = self.embed(graph.x)
        for layer in self.layers:
            hidden = hidden + layer(hidden, graph.edge_index, graph.edge_attr)
        return self.read(hidden[graph.is_state])[:, 0]


def mean_error(network):
    misses = []
    for seed in range(1000, 1020):
        model = ising_model("grid", 9, seed=seed)
        ours = GNNInference(model, network=network).marginals({4: 1})
        exact = ExactInference(model).marginals({4: 1})
        misses += [abs(ours[variable] - exact[variable]).max() for variable in exact]
    return np.mean(misses)


network = Network()
errors = {"untrained": mean_error(network)}
optimizer = torch.optim.Adam(network.parameters(), 5e-3)
for _ in range(epochs):
    for batch in DataLoader(dataset, batch_size=10, shuffle=True):
        beliefs = softmax(network(batch), batch.state_variable)
        loss = -(batch.y * (beliefs + 1e-9).log()).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
errors["trained"] = mean_error(network)
print(f"mean error on new models: {errors['untrained']:.3f} before, {errors['trained']:.3f} after")

model = ising_model("grid", 9, seed=2000)
print(GNNInference(model, network=network).query([5], evidence={4: 1}))
print(ExactInference(model).query([5], evidence={4: 1}))

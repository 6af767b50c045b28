"""Feed `to_pyg` graphs to a PyG model of your own, with exact marginals as labels."""

import torch
from torch_geometric.loader import DataLoader
from torch_geometric.nn import NNConv

from pgmgnn import ExactInference, ising_model, to_pyg

graphs = []
for seed in range(200):
    model = ising_model("cycle", 9, seed=seed)
    graph = to_pyg(model, mapping="variable")  # x holds b, and edge_attr starts with J
    graph.y = torch.tensor([p[1] for p in ExactInference(model).marginals().values()]).float()
    graphs.append(graph)

torch.manual_seed(0)
weigh_edge = torch.nn.Sequential(torch.nn.Linear(1, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
layer = NNConv(1, 1, weigh_edge)
optimizer = torch.optim.Adam(layer.parameters(), 0.03)
losses = []
for _ in range(15):
    for batch in DataLoader(graphs, batch_size=50):
        logits = layer(batch.x, batch.edge_index, batch.edge_attr[:, :1])[:, 0]
        loss = (logits.sigmoid() - batch.y).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
print(f"squared error: {losses[0]:.4f} at first, {losses[-1]:.4f} at the end")

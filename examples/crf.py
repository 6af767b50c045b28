"""Segment noisy shapes with a convolutional network under a grid CRF. Usage: crf.py [STEPS]"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn

from pgmgnn import AutoInference, FactorModel, Potts

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 300
side = 12
torch.manual_seed(0)
pixels = np.arange(side * side).reshape(side, side)
neighbours = np.r_[
    np.c_[pixels[:, :-1].ravel(), pixels[:, 1:].ravel()],
    np.c_[pixels[:-1].ravel(), pixels[1:].ravel()],
]


def example():
    """A noisy image of a disc, and each pixel's true label."""
    y, x = torch.from_numpy(np.indices((side, side))) - side * torch.rand(2, 1, 1)
    labels = (torch.hypot(y, x) < 6).long().ravel()
    return labels.view(1, side, side) + torch.randn(1, side, side), labels


class Segmenter(nn.Module):
    def __init__(self, smoothness):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 2, 1))
        self.smoothness = smoothness

    def forward(self, image):
        unary = self.layers(image).flatten(1).T
        return AutoInference(FactorModel.pairwise(unary, neighbours, Potts(self.smoothness)))


training = [example() for _ in range(steps)]
tests = [example() for _ in range(50)]
answers = {}
wrong = {}
for name, smoothness in ("network alone", 0.0), ("with the CRF", nn.Parameter(torch.tensor(0.0))):
    segmenter = Segmenter(smoothness)
    optimizer = torch.optim.Adam(segmenter.parameters(), 0.02)
    for image, labels in training:
        infer = segmenter(image)
        # This is minus the log probability of the true labels.
        loss = infer.log_partition() - infer.log_partition(dict(enumerate(labels.tolist())))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    answers[name] = [np.array(list(segmenter(x).marginals().values()))[:, 1] for x, _ in tests]
    wrong[name] = np.mean(np.round(answers[name]) != [labels.numpy() for _, labels in tests])
    print(f"{name}: {wrong[name]:.1%} of new pixels wrong")

rows = {"image": [x for x, _ in tests], "truth": [labels for _, labels in tests]} | answers
figure, axes = plt.subplots(4, 7, figsize=(8, 4.6), layout="constrained")
for row, (title, pictures) in zip(axes, rows.items(), strict=True):
    for ax, picture in zip(row, pictures, strict=False):
        ax.imshow(picture.reshape(side, side), cmap="gray")
        ax.set(xticks=[], yticks=[])
    row[0].set_ylabel(title)
figure.savefig("crf.png", dpi=100)

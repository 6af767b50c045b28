"""A small training run, for `torchrun` and for the single process that it must agree with."""

import sys

import torch

from pgmgnn import Checkpoint
from pgmgnn.nn.architectures import Network
from pgmgnn.training.loop import Objective, Schedule, train


class Line(Network):
    def __init__(self):
        super().__init__()
        self.slope = torch.nn.Parameter(torch.zeros(3))


def run(change=lambda objective: objective):
    network = Line()

    def batch(step):
        return torch.randn(4, 4, generator=torch.Generator().manual_seed(step))

    def loss(rows, step):
        return (rows[:, :3] @ network.slope - rows[:, 0] - rows[:, 3]).square().mean()

    def validation_error():
        return (network.slope[0].item() - 1) ** 2

    objective = change(Objective(batch, loss, validation_error))
    train(network, objective, Schedule(10, 0.01, validations=1), show_progress=False)
    return Checkpoint("line", {}, {}, 0, {"slope": network.slope.detach().numpy()})


if __name__ == "__main__":
    run().save(sys.argv[1])

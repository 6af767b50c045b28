"""What the papers' networks share: they read an Ising model, and give each spin's log odds."""

import itertools
import warnings

import numpy as np
from torch import nn

from pgmgnn.convert.factor_model import FactorModel
from pgmgnn.convert.ising_graphs import VariableGraph
from pgmgnn.model.arrays import Floats
from pgmgnn.model.ising import Ising, check_ising, to_ising
from pgmgnn.nn.architectures import Network, predicting


class IsingNetwork(Network):
    """`forward` takes a `VariableGraph` to the log odds of x_i = +1."""

    # Past these, a model is far from any that the recipes train on.
    coupling_limit = np.inf
    degree_limit = 24

    def check(self, model: FactorModel) -> None:
        check_ising(model)
        ising = to_ising(model.factors)
        for what, largest, limit in [
            ("a coupling of size", np.abs(ising.coupling).max(initial=0), self.coupling_limit),
            ("a variable of degree", ising.degrees.max(), self.degree_limit),
        ]:
            if largest > limit:
                warnings.warn(
                    f"the model has {what} {largest:.4g}, and past {limit:g} this network is far "
                    'outside its training; the checkpoints "general" and "general-map" cover more',
                    stacklevel=2,
                )

    def log_odds(self, ising: Ising) -> Floats:
        with predicting(2 * len(ising.coupling)):
            return self(VariableGraph.of(ising).to(self.device)).cpu().double().numpy()


def mlp(*sizes: int) -> nn.Sequential:
    """Linear layers from each size to the next, with ReLUs between."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])

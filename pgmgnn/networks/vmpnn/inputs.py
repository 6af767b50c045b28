"""What the architecture `annealed-map` reads."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pgmgnn.model.arrays import Floats, owners
from pgmgnn.model.factors import Factors

STATIC_FEATURES = 6
_TYPICAL_SPREAD = 2.0
_FAINTEST = 1e-3
_STEEPEST = 1e6  # more would overflow single precision


class AnnealingInput(NamedTuple):
    """A model with a penalty for each zero. Its names are those of PyG's `FactorData`.

    It is no PyG graph itself, since a query should not wait seconds for PyG to be imported.
    """

    features: Tensor  # (variables, STATIC_FEATURES)
    cardinality: Tensor  # (variables,)
    arity: Tensor  # (factors,)
    unary: Tensor  # (states,)
    log_table: Tensor  # (entries,)
    state_variable: Tensor
    edge_variable: Tensor
    edge_factor: Tensor
    slot_state: Tensor

    def to(self, device: torch.device) -> "AnnealingInput":
        return AnnealingInput(*(tensor.to(device) for tensor in self))


def magnitude(values: np.ndarray) -> np.ndarray:
    return np.log(values + _FAINTEST) / 4


def typical_scale(factors: Factors) -> float:
    """The best state does not depend on the scale of the logs, so the network sees just one."""
    spreads = factors.spreads()
    for own in (spreads[: factors.num_factors], spreads):
        if (own > 1e-9).any():
            return float(np.median(own[own > 1e-9])) / _TYPICAL_SPREAD
    return 1.0


def annealing_input(factors: Factors) -> AnnealingInput:
    """Each table and unary peaks at 0, so that minus a state's score is its energy."""
    factors = factors.scaled(typical_scale(factors))
    spreads = factors.spreads().clip(max=_STEEPEST)
    state_variable = owners(factors.state_start)
    edge_factor = owners(factors.edge_start)
    penalty = 2 * max(spreads.max(), 2 * _TYPICAL_SPREAD)
    table = factors.log_table - factors.table_maxima()[factors.entry_factors()]
    peaks = np.maximum.reduceat(factors.unary, factors.state_start[:-1])
    degrees = np.bincount(factors.edge_variable, minlength=factors.num_variables).clip(min=1)

    def mean_of(of_factors: np.ndarray) -> Floats:
        sums = np.bincount(factors.edge_variable, of_factors[edge_factor], factors.num_variables)
        return sums / degrees

    features = [
        np.log(factors.cardinalities) / 2 - 0.5,
        np.log(degrees) / 2 - 0.8,
        magnitude(spreads[factors.num_factors :]),
        magnitude(mean_of(spreads)),
        mean_of(np.log2(factors.arities) - 1),
        mean_of(factors.has_zero()),
    ]
    arrays = {
        "features": np.stack(features, axis=1).astype(np.float32),
        "cardinality": factors.cardinalities,
        "arity": factors.arities,
        "unary": (factors.unary - peaks[state_variable]).clip(min=-penalty).astype(np.float32),
        "log_table": table.clip(min=-penalty).astype(np.float32),
        "state_variable": state_variable,
        "edge_variable": factors.edge_variable.copy(),
        "edge_factor": edge_factor,
        "slot_state": factors.slot_states(),
    }
    return AnnealingInput(**{key: torch.from_numpy(array) for key, array in arrays.items()})

"""Any model as one flat PyG graph, with no padding, that batches like any other `Data`."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from pgmgnn.model.arrays import Flags, owners, ranges, starts
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.memory import require_memory

_BYTES_PER_ENTRY = 100
# For each index tensor, one with as many rows as the things that it points at.
_POINTS_AT = {
    "state_variable": "cardinality",
    "edge_variable": "cardinality",
    "edge_factor": "arity",
    "entry_factor": "arity",
    "slot_edge": "edge_variable",
    "slot_state": "unary",
    "cell_entry": "log_table",
    "cell_slot": "slot_edge",
}


class FactorData(Data):
    """A factor graph, with the tensors that `to_pyg` describes. Only non-zero entries are listed.

    A *slot* is an (edge, state) pair, and a *cell* an (entry, edge) pair. A name such as
    `cell_slot` reads "for each cell, its slot".
    """

    cardinality: Tensor  # (variables,)
    arity: Tensor  # (factors,)
    unary: Tensor  # (states,)
    is_listed: Tensor  # (entries, zeros included)
    log_table: Tensor  # (entries,)
    state_variable: Tensor
    edge_variable: Tensor
    edge_factor: Tensor
    entry_factor: Tensor
    slot_edge: Tensor
    slot_state: Tensor
    cell_entry: Tensor
    cell_slot: Tensor

    def __inc__(self, key: str, value: Tensor, *args: object, **kwargs: object) -> int:
        if key in _POINTS_AT:
            return len(self[_POINTS_AT[key]])
        return self.num_nodes if key == "edge_index" else 0

    def __cat_dim__(self, key: str, value: Tensor, *args: object, **kwargs: object) -> int:
        return 1 if key == "edge_index" else 0


def listed_entries(factors: Factors) -> Flags:
    return np.isfinite(factors.log_table)


def factor_graph(factors: Factors) -> FactorData:
    require_memory(_BYTES_PER_ENTRY * factors.num_entries, "a graph with every entry")
    factors = factors.unshared()
    cardinalities = factors.cardinalities
    arities = factors.arities
    slot_start = starts(cardinalities[factors.edge_variable])
    entries = np.flatnonzero(listed_entries(factors))
    entry_factor = factors.entry_factors()[entries]

    cell_entry = owners(starts(arities[entry_factor]))
    cell_edge = ranges(factors.edge_start[entry_factor], arities[entry_factor])
    cell_value = factors.values_at(entries[cell_entry], cell_edge)
    arrays = {
        "cardinality": cardinalities,
        "arity": arities,
        "unary": factors.unary.copy(),
        "state_variable": owners(factors.state_start),
        "edge_factor": owners(factors.edge_start),
        "edge_variable": factors.edge_variable.copy(),
        "slot_edge": owners(slot_start),
        "slot_state": factors.slot_states(),
        "is_listed": listed_entries(factors),
        "log_table": factors.log_table[entries],
        "entry_factor": entry_factor,
        "cell_entry": cell_entry,
        "cell_slot": slot_start[cell_edge] + cell_value,
    }
    tensors = {key: torch.from_numpy(array) for key, array in arrays.items()}
    return FactorData(num_nodes=factors.num_variables + factors.num_factors, **tensors)

"""Learned inference for pgmpy.

`__all__`, the command line and the checkpoint format are public. Every submodule is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pgmgnn.checkpoints.checkpoint import Checkpoint
    from pgmgnn.datasets.ising import ising_model
    from pgmgnn.errors import (
        ConvergenceWarning,
        ImpossibleEvidenceError,
        InvalidModelError,
        TooLargeError,
    )
    from pgmgnn.graph.mappings import to_pyg
    from pgmgnn.inference.engines import (
        AutoInference,
        ExactInference,
        GNNInference,
        LoopyBPInference,
        MPLPInference,
        TRWInference,
        VMPNNInference,
    )
    from pgmgnn.inference.results import Assignment, Marginals
    from pgmgnn.model import FactorModel
    from pgmgnn.training.fit import fit
    from pgmgnn.uai.reader import read_evidence, read_uai
    from pgmgnn.uai.writer import write_uai

__all__ = [
    "Assignment",
    "AutoInference",
    "Checkpoint",
    "ConvergenceWarning",
    "ExactInference",
    "FactorModel",
    "GNNInference",
    "ImpossibleEvidenceError",
    "InvalidModelError",
    "LoopyBPInference",
    "MPLPInference",
    "Marginals",
    "TRWInference",
    "TooLargeError",
    "VMPNNInference",
    "fit",
    "ising_model",
    "read_evidence",
    "read_uai",
    "to_pyg",
    "write_uai",
]

# pgmpy, torch and PyG take seconds to import, so a name loads its module on first use.
_HOMES = {
    "checkpoints.checkpoint": ["Checkpoint"],
    "datasets.ising": ["ising_model"],
    "errors": [name for name in __all__ if name.endswith(("Error", "Warning"))],
    "graph.mappings": ["to_pyg"],
    "inference.engines": [name for name in __all__ if name.endswith("Inference")],
    "inference.results": ["Assignment", "Marginals"],
    "model": ["FactorModel"],
    "training.fit": ["fit"],
    "uai.reader": ["read_evidence", "read_uai"],
    "uai.writer": ["write_uai"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

"""The one training loop: resumable, and it keeps the best validated weights."""

import importlib.util
from pathlib import Path

from torch.nn import Module

from pgmgnn.runtime.precision import single_precision
from pgmgnn.training.objective import Objective, Schedule


def require_lightning() -> None:
    """For callers to check before they spend minutes on labels."""
    if importlib.util.find_spec("pytorch_lightning") is None:
        raise ModuleNotFoundError(
            "training needs pytorch-lightning: install pgmgnn with its `train` extra"
        )
    # This takes seconds, which must pass before a caller works out how long it can train.
    importlib.import_module("pgmgnn.training.trainer")


@single_precision()
def train(
    network: Module,
    objective: Objective,
    schedule: Schedule,
    state_file: Path | None = None,
    show_progress: bool = True,
) -> float:
    """Leave `network` with the weights of least validation error, and return that error.

    The starting weights compete too. Progress goes to `state_file` at each validation and on
    SIGTERM, and a run that finds the file goes on from there. Under `torchrun`, the processes take
    turns at the batches and each step averages their gradients.
    """
    from pgmgnn.training.trainer import run_trainer  # Lightning is optional

    return run_trainer(network, objective, schedule, state_file, show_progress)

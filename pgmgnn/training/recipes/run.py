"""Which code trains each shipped checkpoint."""

import pkgutil
from dataclasses import dataclass, replace
from pathlib import Path

from pgmgnn.model.domain import suggest
from pgmgnn.nn.checkpoint import Checkpoint
from pgmgnn.runtime.devices import training_device
from pgmgnn.runtime.files import run_cache

# Each is a function from a `Run` to a `Checkpoint`. They are named, not imported, because
# listing the recipes should not load torch.
RECIPES = {
    "general": "pgmgnn.training.recipes.general:train_general",
    "general-map": "pgmgnn.training.recipes.general_map:train_general_map",
    "ising-variable-gru": "pgmgnn.training.recipes.gated:train_gated",
    "ising-variable-lstm": "pgmgnn.training.recipes.gated:train_gated",
    "ising-message-gru": "pgmgnn.training.recipes.gated:train_gated",
    "ising-message-lstm": "pgmgnn.training.recipes.gated:train_gated",
    "ising-message-attention": "pgmgnn.training.recipes.gated:train_gated",
    "ising-vmpnn": "pgmgnn.training.recipes.vmpnn:train_vmpnn",
}


@dataclass(frozen=True)
class Run:
    recipe: str
    folder: Path  # holds what an interrupted run needs to go on
    seed: int = 0
    scale: float = 1.0  # the share of the recipe's steps and data to use
    show_progress: bool = True
    device: str = "cpu"

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def file(self, name: str) -> Path:
        return run_cache(self.folder, self.recipe, f"seed{self.seed}-scale{self.scale:g}") / name


def run_recipe(run: Run) -> Checkpoint:
    if run.recipe not in RECIPES:
        raise ValueError(f"unknown recipe {run.recipe!r}; {suggest(run.recipe, list(RECIPES))}")
    from pgmgnn.runtime.tensors import single_precision  # torch takes seconds to import
    from pgmgnn.training.loop import require_lightning

    require_lightning()
    run = replace(run, device=training_device(run.device))
    with single_precision():
        return pkgutil.resolve_name(RECIPES[run.recipe])(run)

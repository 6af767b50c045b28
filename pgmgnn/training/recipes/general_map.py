"""The recipe of the `general-map` checkpoint. No step of it sees a MAP state."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from tqdm import trange

from pgmgnn.convert.factor_model import FactorModel
from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.methods.elimination.reduction import reduce
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.nn.annealed import AnnealedMaxProduct
from pgmgnn.nn.architectures import to_checkpoint
from pgmgnn.nn.checkpoint import Checkpoint
from pgmgnn.training.annealed_objective import (
    BATCH_SIZE,
    LEARNING_RATE,
    AnnealingGraph,
    annealed_objective,
    annealing_graph,
)
from pgmgnn.training.generators.families import FAMILIES, TRAINING, VALIDATION
from pgmgnn.training.generators.hard import OPTIMISATION
from pgmgnn.training.loop import Schedule, seeded, train
from pgmgnn.training.recipes.run import Run

STEPS = 16_000
TRAINING_MODELS, VALIDATION_MODELS = 100, 10  # of each family, for each time that it is listed
_GENERATORS = FAMILIES | OPTIMISATION
_FAMILIES = [*_GENERATORS, *OPTIMISATION, "torus", "segmentation", "diagnosis", "linkage"]
_MAX_ENTRIES = 12_000


def train_general_map(run: Run) -> Checkpoint:
    training = generate(run, TRAINING, run.scaled(TRAINING_MODELS))
    validation = generate(run, VALIDATION, run.scaled(VALIDATION_MODELS))
    with seeded(run.seed):
        network = AnnealedMaxProduct().to(run.device)
    schedule = Schedule(run.scaled(STEPS), LEARNING_RATE)
    objective = annealed_objective(network, training, validation, run.seed)
    energy = train(network, objective, schedule, run.file("annealed.ckpt"), run.show_progress)
    recipe = {
        "name": run.recipe,
        "families": list(_GENERATORS),
        "models": len(training),
        "steps": schedule.steps,
        "batch_size": BATCH_SIZE,
        "learning_rate": LEARNING_RATE,
        "validation_log_energy": energy,
    }
    return to_checkpoint(network, recipe, run.seed)


def generate(run: Run, stream: int, per_family: int) -> list[AnnealingGraph]:
    random = np.random.default_rng([run.seed, stream])
    return [
        _example(_GENERATORS[family], random)
        for _ in trange(per_family, desc="generating", disable=not run.show_progress)
        for family in _FAMILIES
    ]


def _example(draw: Callable[..., FactorModel], random: np.random.Generator) -> AnnealingGraph:
    while True:
        with suppress(ImpossibleEvidenceError):
            core = reduce(prune(draw(random).factors).factors, maximise=True).core
            if 0 < core.num_entries <= _MAX_ENTRIES:
                return annealing_graph(core)

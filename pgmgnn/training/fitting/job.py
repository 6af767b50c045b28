"""One call of `fit`, as every kind of tuning reads it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pgmgnn.model.arrays import Floats
from pgmgnn.model.factors import Factors
from pgmgnn.networks.checkpoint import Checkpoint
from pgmgnn.runtime.budget import Budget, now
from pgmgnn.training.dataset import Task
from pgmgnn.training.labels import Labelled
from pgmgnn.training.muon import Muon
from pgmgnn.training.objective import Schedule

_DEFAULT_STEPS = 800
_MOST_STEPS = 1_000_000  # With a time limit, this is only a ceiling.
_VALIDATIONS = 8
_SHARE_FOR_VALIDATION = 0.05  # of the time for training
_SPARE_SHARE = 0.02  # of the time limit, for what no estimate has foreseen


@dataclass(frozen=True)
class Job:
    models: Sequence[Factors]
    task: Task
    budget: Budget  # It began with the call, and holds the seed.
    time_limit: float  # infinite if there is none
    given_steps: int | None
    device: str
    folder: Path | None  # where progress is kept
    show_progress: bool

    @property
    def steps(self) -> int:
        return self.given_steps or (_MOST_STEPS if self.budget.is_timed else _DEFAULT_STEPS)

    @property
    def state_file(self) -> Path | None:
        return self.folder and self.folder / "state.ckpt"

    def recipe(self, start: Checkpoint, errors: dict[str, float]) -> dict[str, object]:
        """Say how a tuned checkpoint was made."""
        return {"name": "fit", "task": self.task, "held_back": errors, "init": dict(start.recipe)}

    def training_seconds(self, closing_seconds: float) -> float | None:
        """Give all the time that is left, but for what must follow the training."""
        if not self.budget.is_timed:
            return None
        reserve = closing_seconds + _SPARE_SHARE * self.time_limit
        return max(self.budget.remaining() - reserve, 0.1)

    def schedule(
        self, learning_rate: float, scoring_seconds: float = 0.0, closing_seconds: float = 0.0
    ) -> Schedule:
        """Plan the training. `scoring_seconds` is what one look at the held-back models takes."""
        # After the last step they are looked at once to choose the weights, and once to report.
        seconds = self.training_seconds(closing_seconds + 2 * scoring_seconds)
        validations = _VALIDATIONS
        if seconds is not None:
            affordable = _SHARE_FOR_VALIDATION * seconds / max(scoring_seconds, 1e-9)
            validations = int(np.clip(affordable, 1, _VALIDATIONS))
        return Schedule(self.steps, learning_rate, validations, seconds, Muon)


class Score(NamedTuple):
    """How one way of answering did on some held-back models."""

    error: float
    seconds: float  # for one model
    num_models: int

    @staticmethod
    def of(
        answer: Callable[[list[Factors]], Sequence[Floats]], examples: Sequence[Labelled]
    ) -> "Score":
        began = now()
        answers = answer([example.factors for example in examples])
        seconds = (now() - began) / len(examples)
        errors = [example.error_of(own) for example, own in zip(examples, answers, strict=True)]
        return Score(float(np.mean(errors)), seconds, len(examples))


def report(scores: dict[str, Score]) -> dict[str, float]:
    """Print the scores, which include "before" and "after", and give the errors for a recipe."""
    count = scores["before"].num_models
    errors = {
        name
        if score.num_models == count
        else f"{name} (on {score.num_models} of them)": score.error
        for name, score in scores.items()
    }
    print_errors(f"Hellinger error on {count} held-back examples", errors)
    times = [f"{name} {1000 * score.seconds:.1f} ms" for name, score in scores.items()]
    print(f"time for one model: {', '.join(times)}")
    return {name.lower(): score.error for name, score in scores.items()}


def print_errors(title: str, errors: dict[str, float]) -> None:
    figures = ", ".join(f"{name} {error:.4g}" for name, error in errors.items())
    is_better = errors["after"] < errors["before"]
    verdict = "" if is_better else "; no better, so the starting weights are returned"
    print(f"{title}: {figures}{verdict}")

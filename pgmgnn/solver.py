"""What an algorithm must offer to stand behind an engine.

A solver is given *pruned* models (see `pgmgnn.elimination.pruning`): the evidence is applied, there
is at least one variable, each has two or more states and finite unaries, each factor has two or
more variables, and each state has a non-zero entry in each of its factors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from pgmgnn.factors import Factors, Floats, Ints


@dataclass(frozen=True)
class MarginalEstimate:
    probabilities: Floats  # (states,)
    log_z: float | None = None
    exact: bool = False
    converged: bool = True


@dataclass(frozen=True)
class ModeEstimate:
    values: Ints  # (variables,)
    upper_bound: float | None = None
    exact: bool = False


@runtime_checkable
class MarginalSolver(Protocol):
    def marginals(self, batch: Sequence[Factors]) -> list[MarginalEstimate | None]:
        """One estimate per model, whatever else is in the batch; None where Z proves to be 0."""


@runtime_checkable
class ModeSolver(Protocol):
    def mode(self, factors: Factors) -> ModeEstimate:
        """The solver's own decoding, with no search after it.

        Raises `ImpossibleEvidenceError` where Z proves to be 0.
        """

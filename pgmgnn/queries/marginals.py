"""All marginals of each model in a batch."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from pgmgnn.elimination.pruning import Pruning, prune
from pgmgnn.factors import Factors
from pgmgnn.solver import MarginalEstimate, MarginalSolver, each_possible

# A batch is cut into chunks of about this many entries, which bounds its memory.
_CHUNK_ENTRIES = 100_000


def marginals(
    solver: MarginalSolver, batch: Iterable[Factors]
) -> Iterator[MarginalEstimate | None]:
    """One estimate per model, or None where the evidence proves impossible."""
    chunk: list[Factors] = []
    size = 0
    for factors in batch:
        chunk.append(factors)
        size += len(factors.log_table) + len(factors.unary)
        if size >= _CHUNK_ENTRIES:
            yield from _solve(solver, chunk)
            chunk, size = [], 0
    yield from _solve(solver, chunk)


def _solve(solver: MarginalSolver, chunk: list[Factors]) -> list[MarginalEstimate | None]:
    prunings = each_possible(prune, chunk)
    unsettled = [one.factors for one in prunings if one is not None and one.factors.num_variables]
    estimates = iter(solver.marginals(unsettled) if unsettled else [])

    def expand(pruning: Pruning) -> MarginalEstimate | None:
        settled = MarginalEstimate(np.zeros(0), pruning.factors.constant, exact=True)
        estimate = next(estimates) if pruning.factors.num_variables else settled
        if estimate is None:
            return None
        return replace(estimate, probabilities=pruning.expand_states(estimate.probabilities))

    return [None if pruning is None else expand(pruning) for pruning in prunings]

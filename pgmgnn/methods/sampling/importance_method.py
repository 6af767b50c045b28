"""Rows of evidence by importance sampling: a rough answer that goes before the tempered sampler."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np

from pgmgnn.costs import COSTS
from pgmgnn.errors import TooLargeError
from pgmgnn.methods.method import Ability, Method
from pgmgnn.methods.propagation.lanes import lane_model
from pgmgnn.methods.rows import Answers, RowTask
from pgmgnn.methods.sampling.importance import (
    DRAWS_PER_STATE,
    FEWEST_DRAWS,
    Found,
    Order,
    draw_order,
    sample_row,
    scratch_for,
)
from pgmgnn.model.arrays import Ints
from pgmgnn.model.rows import GAP, Rows
from pgmgnn.model.simplify.conditioning import Conditioning, blank_row, cells_of, merge_rows
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.streams import Streams
from pgmgnn.runtime.threads import stop_if_cancelled, thread_count, thread_map

# These are seconds of one core: for each slot of one draw, and for each entry of one row's BP.
_SECONDS_PER_SLOT = 8e-10
_SECONDS_PER_ENTRY = 3e-7


@dataclass(frozen=True)
class GuidedSampler(Method):
    name = "importance"
    abilities = Ability.ERRORS | Ability.NEEDS_AUDIT
    row_abilities = Ability.MARGINALS

    def planned_for_rows(
        self, conditioning: Conditioning, task: RowTask, is_many: bool
    ) -> "_GuidedRows":
        structure = conditioning.structure
        if not 0 < DRAWS_PER_STATE * len(structure.unary) <= COSTS.most_guided_draws:
            raise TooLargeError("too few draws would try each state")
        conditioning = merge_rows(conditioning)
        is_wanted = np.zeros(structure.num_variables, bool)
        is_wanted[task.targets] = True
        variables = conditioning.depths.argsort(kind="stable")
        return _GuidedRows(conditioning, draw_order(conditioning.structure, variables, is_wanted))


@dataclass(frozen=True, eq=False)
class _GuidedRows:
    conditioning: Conditioning
    order: Order

    def seconds_per_row(self, rows: Rows) -> float:
        return self._seconds(self._fewest_draws)

    @property
    def _fewest_draws(self) -> int:
        return max(DRAWS_PER_STATE * len(self.conditioning.structure.unary), FEWEST_DRAWS)

    def solve(self, rows: Rows, budget: Budget, max_error: float | None) -> Answers:
        structure = self.conditioning.structure
        cells = cells_of(rows)
        found = Found(*np.zeros((2, rows.size, len(structure.unary))), *np.zeros((2, rows.size)))

        found.log_z[:] = np.nan
        least_seconds = self.seconds_per_row(rows)
        threads = min(thread_count(rows.size * self._fewest_draws * structure.num_slots), rows.size)
        # One row can take fifty times as long as another, so each thread takes the next one.
        waiting = iter(range(rows.size))

        def work(_: int) -> None:
            if budget.remaining() < least_seconds:
                return
            plan = lane_model(structure), self.order, self.conditioning.sources
            scratch = blank_row(self.conditioning), scratch_for(structure)
            for index in waiting:
                stop_if_cancelled()
                if budget.remaining() < least_seconds:
                    return
                turns = math.ceil((rows.size - index) / threads)
                draws = self._draws_within(budget.remaining() / turns)
                random = _stream(cells[index], budget.seed)
                goal = float(max_error or 0)
                sample_row(*plan, *scratch, cells[index], random, draws, goal, found, index)

        with thread_map(threads) as each:
            each(work, range(threads))
        answers = Answers.of(
            found.probabilities, found.log_z, ~np.isnan(found.log_z), GuidedSampler.name
        )
        answers.exact[:] = False
        answers.converged = np.isfinite(found.log_z_errors)
        answers.log_z_error = found.log_z_errors
        answers.error = found.errors
        self._clear_observed(rows, answers)
        return answers

    def _clear_observed(self, rows: Rows, answers: Answers) -> None:
        """An observed variable has no error, whatever became of the draws."""
        assert answers.error is not None
        state_start = self.conditioning.structure.state_start
        for column, variable in enumerate(self.conditioning.sources.column_variable):
            if variable >= 0:
                states = slice(state_start[variable], state_start[variable + 1])
                answers.error[rows.values[:, column] != GAP, states] = 0.0

    def _seconds(self, draws: int) -> float:
        structure = self.conditioning.structure
        slots = structure.num_slots + 2 * len(structure.unary)
        return _SECONDS_PER_ENTRY * structure.num_entries + _SECONDS_PER_SLOT * slots * draws

    def _draws_within(self, seconds: float) -> int:
        per_draw = self._seconds(1) - self._seconds(0)
        return int(
            np.clip(
                (seconds - self._seconds(0)) / per_draw, self._fewest_draws, COSTS.most_guided_draws
            )
        )


def _stream(cells: Ints, seed: int) -> Streams:
    """A row's random numbers follow from its cells, so that it gets one answer in any order."""
    digest = hashlib.blake2b(cells.tobytes() + str(seed).encode(), digest_size=8).digest()
    return np.frombuffer(digest, np.uint64).copy()

"""Noisy-OR, and noisy-MAX: each parent, and a leak, draws a level, and the child takes the highest.

With F_i(c) the chance that draw i is at most c, P(child = c) is the product of the F_i(c), times
1 - exp(-t). There t is the sum of the *pushes*, log F_i(c) - log F_i(c - 1).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgmgnn.errors import InvalidModelError
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.checks import constants
from pgmgnn.model.structured.folds import Fold, Foldable, Lowering, Piece, require_binary


@dataclass(frozen=True, eq=False)
class NoisyOr(Foldable):
    """A noisy-OR CPD, on binary parents and then their child. It stands in place of a table.

    P(child = 0) is `1 - leak`, times `1 - strength` for each parent at 1.

    Args:
        strengths: For each parent, the chance that it alone turns the child on.
        leak: The chance that the child is on although no parent is.
    """

    strengths: ArrayLike
    leak: float = 0.0

    def fold(self, shape: tuple[int, ...]) -> Fold:
        require_binary(shape, self)
        strengths = constants(self.strengths, "strengths")
        leak = constants(self.leak, "leak")
        if strengths.shape != (len(shape) - 1,):
            raise InvalidModelError(
                f"strengths has shape {strengths.shape}, but needs a number for each of its "
                f"{len(shape) - 1} parents; the last variable is the child"
            )
        if leak.ndim:
            raise InvalidModelError("leak must be one number")
        for name, values in ("strengths", strengths), ("leak", leak):
            if not ((values >= 0) & (values <= 1)).all():
                raise InvalidModelError(f"{name} must lie between 0 and 1")
        draws = [np.array([[1, 0], [1 - one, one]]) for one in strengths]
        return NoisyMax(draws, np.array([1 - leak, leak]))


class NoisyMax(Fold):
    """`draws` has each parent's (states, child's states) probabilities, and `leak` has one row.

    The child's states are the levels, or with `first_wins` the levels from the highest down. The
    attributes `draws` and `leak` are always by level.
    """

    has_child = True
    is_deterministic = False

    def __init__(self, draws: list[Floats], leak: Floats, first_wins: bool = False) -> None:
        self.first_wins = first_wins
        self._order = slice(None, None, -1 if first_wins else 1)
        self.draws = [one[:, self._order] for one in draws]
        self.leak = leak[self._order]
        self.num_values = len(leak)
        self._terms = [self._terms_by_state(one) for one in self.draws]
        self._leak_terms = self._terms_by_state(self.leak)

    def combine(self, a: Ints, b: Ints) -> Ints:
        return np.maximum(a, b)

    def emissions(self, axis: int) -> Floats:
        return self.draws[axis]

    def finish(self) -> Floats:
        table = np.triu(np.tile(self.leak, (self.num_values, 1)))
        np.fill_diagonal(table, self.leak.cumsum())
        with np.errstate(divide="ignore"):
            return np.log(table[:, self._order])

    def log_values(self, states: Sequence[Any]) -> Floats:
        *parents, child = states
        below, push = (terms[child] for terms in self._leak_terms)
        for state, (own_below, own_push) in zip(parents, self._terms, strict=True):
            below = below + own_below[state, child]
            push = push + own_push[state, child]
        return below + _log_one_less_exp(push)

    def upper_bound(self, lowering: Lowering, scope: list[int], tight_at: list[Ints]) -> Piece:
        """Each hidden variable is the push so far, rounded up to one that those states reach."""
        child = scope[-1]
        grid = np.zeros(1)
        before: list[int] = []
        states = np.array(tight_at, np.int64).reshape(-1, len(scope))
        reached = np.zeros(len(states))
        for axis in np.argsort(scope[:-1]).tolist():
            below, push = self._terms[axis]
            reached = reached + push[states[:, axis], states[:, -1]]
            sums = grid[:, None, None] + push
            grid = np.union1d(reached, [0, np.inf])
            is_next = grid.searchsorted(sums)[..., None] == np.arange(len(grid))
            table = np.where(is_next, below[..., None], -np.inf)
            inputs = [*before, scope[axis], child]
            before = [lowering.add_hidden(inputs, table if before else table[0], scope[axis])]
        below, push = self._leak_terms
        return Piece([*before, child], below + _log_one_less_exp(grid[:, None] + push), child)

    def _terms_by_state(self, draws: Floats) -> tuple[Floats, Floats]:
        below, push = log_cumulative_and_push(draws)
        return below[..., self._order], push[..., self._order]


def log_cumulative_and_push(draws: Floats) -> tuple[Floats, Floats]:
    """log F and the push at each level. No difference is taken, so tiny chances stay exact."""
    at_most = draws.cumsum(axis=-1)
    lower = np.concatenate([np.zeros_like(draws[..., :1]), at_most[..., :-1]], axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(at_most), np.where(draws > 0, np.log1p(draws / lower), 0.0)


def _log_one_less_exp(push: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(-np.expm1(-push))

"""Random Ising models as the papers draw them, with exact labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from pgmgnn.convert.factor_model import FactorModel
from pgmgnn.errors import TooLargeError
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.ising import SPINS, Ising
from pgmgnn.training.generators.draft import structure_pairs

if TYPE_CHECKING:
    from pgmpy.models import DiscreteMarkovNetwork

MAX_ENUMERATED = 24
_STATES_AT_ONCE = 2**16  # stays in the CPU's cache


def from_ising(ising: Ising) -> FactorModel:
    """The same distribution; the constant is left out."""
    tables = ising.coupling[:, None, None] * np.outer(SPINS, SPINS)
    return FactorModel.pairwise(np.outer(ising.bias, SPINS), ising.pairs, tables)


@dataclass(frozen=True)
class Prior:
    """How to draw each parameter, given a generator and a shape."""

    bias: Callable[[np.random.Generator, tuple[int, ...]], Floats]
    coupling: Callable[[np.random.Generator, tuple[int, ...]], Floats]


GRANADE = Prior(
    bias=lambda random, shape: random.normal(0, 0.25, shape),
    coupling=lambda random, shape: random.normal(0, 1, shape),
)
CUI = Prior(
    bias=lambda random, shape: random.uniform(-0.05, 0.05, shape),
    coupling=lambda random, shape: random.uniform(-1, 1, shape),
)


class Split(IntEnum):
    TRAINING = 1
    VALIDATION = 2
    TEST = 3


def generator(seed: int, split: Split, *keys: int) -> np.random.Generator:
    """Random numbers that no other seed, split or keys share, so test models stay unseen."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(split, *keys)))


def ising_model(structure: str, n: int, seed: int | None = None) -> "DiscreteMarkovNetwork":
    """Draw a random Ising model, with couplings from N(0, 1) and biases from N(0, 0.25^2).

    Args:
        structure: The shape of the graph: "star", "binary_tree", "path", "cycle", "ladder", "grid",
            "circular_ladder", "barbell", "lollipop", "wheel", "bipartite", "tripartite" or
            "complete".
        n: The number of variables.
        seed: Where the random numbers start. By default each call gives a new model.

    Returns:
        A pgmpy Markov network. Its variables are 0 to n - 1, and their states 0 and 1 stand for the
        spins -1 and +1.

    Raises:
        ValueError: If the structure is unknown, or cannot have n variables.
        TooLargeError: If the graph would have too many edges.

    Examples:
        >>> from pgmgnn import ising_model
        >>> ising_model("grid", 9, seed=0).number_of_edges()
        12
    """
    pairs = structure_pairs(structure, n)
    random = np.random.default_rng(seed)
    ising = Ising(GRANADE.bias(random, (n,)), pairs, GRANADE.coupling(random, (len(pairs),)))
    return from_ising(ising).to_pgmpy()


@dataclass(frozen=True)
class IsingSet:
    """Small models of one size, held densely so that a batch is cut and labelled with no loop."""

    bias: Floats  # (models, n)
    coupling: Floats  # (models, n, n): above the diagonal, and 0 where there is no edge

    @staticmethod
    def draw(
        structures: Sequence[str], n: int, prior: Prior, random: np.random.Generator
    ) -> "IsingSet":
        """One model for each entry of `structures`."""
        edges = np.stack([_adjacency(structure, n) for structure in structures])
        bias = prior.bias(random, (len(structures), n))
        return IsingSet(bias, edges * prior.coupling(random, edges.shape))

    def __len__(self) -> int:
        return len(self.bias)

    def __getitem__(self, chosen: slice | Ints) -> "IsingSet":
        return IsingSet(self.bias[chosen], self.coupling[chosen])

    def __iter__(self) -> Iterator[Ising]:
        return (self[index : index + 1].joined() for index in range(len(self)))

    @property
    def n(self) -> int:
        return self.bias.shape[1]

    def joined(self) -> Ising:
        """All the models, as the independent parts of one."""
        model, i, j = self.coupling.nonzero()
        pairs = np.stack([i, j], axis=1) + self.n * model[:, None]
        return Ising(self.bias.ravel(), pairs, self.coupling[model, i, j])

    def log_scores(self, values: Ints) -> Floats:
        """The unnormalised log probability of one state of each model, given as (models, n)."""
        spins = SPINS[values]
        return (spins * (self.bias + np.einsum("mij,mj->mi", self.coupling, spins))).sum(axis=1)

    def marginals(self) -> Floats:
        """The exact p(x_i = +1), as (models, n)."""
        head, tail = map(_all_values, self._halves)
        found = []
        for scores in self._all_scores():
            scores -= scores.max(axis=(1, 2), keepdims=True)
            weights = np.exp(scores, out=scores)
            of_head, of_tail = weights.sum(axis=2), weights.sum(axis=1)
            found.append(np.hstack([of_head @ head, of_tail @ tail]) / of_head.sum(1)[:, None])
        return np.concatenate(found)

    def modes(self) -> Ints:
        """The exact MAP state, as (models, n) zeros and ones."""
        best = [scores.reshape(len(scores), -1).argmax(axis=1) for scores in self._all_scores()]
        return _digits(np.concatenate(best), self.n)

    @property
    def _halves(self) -> tuple[int, int]:
        return self.n // 2, self.n - self.n // 2

    def _all_scores(self) -> Iterator[Floats]:
        """For a few models at a time, (models, states of the first half, states of the second).

        Cut in two, the couplings between the halves are one matrix product.
        """
        if self.n > MAX_ENUMERATED:
            raise TooLargeError(f"cannot enumerate {self.n} spins; the limit is {MAX_ENUMERATED}")
        head, tail = (SPINS[_all_values(size)] for size in self._halves)
        first, second = slice(self.n // 2), slice(self.n // 2, None)
        step = max(1, _STATES_AT_ONCE >> self.n)
        for start in range(0, len(self), step):
            some = self[start : start + step]
            scores = head @ some.coupling[:, first, second] @ tail.T
            scores += some._scores_within(first, head)[:, :, None]
            scores += some._scores_within(second, tail)[:, None, :]
            yield scores

    def _scores_within(self, half: slice, spins: Floats) -> Floats:
        fields = self.bias[:, None, half] + spins @ self.coupling[:, half, half]
        return np.einsum("msi,si->ms", fields, spins)


@cache
def _adjacency(structure: str, n: int) -> Floats:
    matrix = np.zeros((n, n))
    matrix[tuple(structure_pairs(structure, n).T)] = 1
    return matrix


def _digits(numbers: Ints, size: int) -> Ints:
    return numbers[:, None] >> np.arange(size)[::-1] & 1


@cache
def _all_values(size: int) -> Ints:
    return _digits(np.arange(2**size), size)

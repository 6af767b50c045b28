"""Choosing temperatures, by the thermodynamic length between them.

Two distributions lie one unit apart when the log of their ratio has a standard deviation of 1.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfinv, expit

from pgmgnn.methods.sampling.chains import Singles, Target
from pgmgnn.model.arrays import Floats
from pgmgnn.runtime.simd import LANES

_ZERO_PENALTY = 3.5  # nats
_WIDEST_GAP = 0.9  # between rungs, at which about half of the swaps fail
_LAST_GAP = 3.0  # at most, where softened zeros turn hard


def temperatures(target: Target, betas: Floats) -> Singles:
    """From (..., LANES) to (..., 2, LANES): each beta, and its penalty for a zero.

    The penalty grows without bound towards beta = 1, so the exact chain can have a near neighbour.
    """
    with np.errstate(divide="ignore"):
        penalty = np.minimum(_ZERO_PENALTY * betas / np.sqrt(1 - betas), target.hard_penalty)
    return np.stack([betas, penalty], axis=-2).astype(np.float32)


def log_ratios(scores: Floats, source: Singles, destination: Singles) -> Floats:
    """How much likelier each scored state is at one temperature than at the other, in nats."""
    change = destination.astype(float) - source
    return change[..., 0, :] * scores[..., 0, :] - change[..., 1, :] * scores[..., 1, :]


def trial_ladder(target: Target) -> Floats:
    """From 1 to 0, and dense near both: at 1 for zeros, and at 0 for steep tables."""
    return np.array([1, *expit(np.linspace(4, -np.log(8 + 3 * target.steepest), LANES - 2)), 0])


@dataclass(frozen=True)
class Path:
    """From the uniform distribution at beta = 0 to the model at beta = 1."""

    betas: Floats
    lengths: Floats  # from 0 up to each of those

    @staticmethod
    def measured(target: Target, ladder: Floats, scores: Floats) -> "Path":
        """From the scores of a few sweeps on a ladder that runs from 1 to 0."""
        levels = temperatures(target, ladder)
        change = np.diff(scores[len(scores) // 3 :], axis=0) / np.sqrt(2)
        ends = change[..., 1:], change[..., :-1]
        steps = np.array([log_ratios(end, levels[:, 1:], levels[:, :-1]) for end in ends])
        gaps = np.sqrt((steps**2).mean(axis=1)).mean(axis=0)
        gaps[0] = min(gaps[0], _LAST_GAP)
        return Path(ladder[::-1], np.cumsum([0, *(gaps + 0.02 * gaps.mean() + 1e-6)[::-1]]))

    @property
    def reach(self) -> float:
        """The share of the length that a ladder can span."""
        return min(1.0, (LANES - 1) * _WIDEST_GAP / self.lengths[-1])

    def beta_at(self, share: Floats) -> Floats:
        """At these shares of the whole length."""
        return np.interp(share * self.lengths[-1], self.lengths, self.betas)

    def ladder(self) -> Floats:
        """A beta for each lane, evenly spaced from 1 down as far as swaps will reach."""
        return self.beta_at(np.linspace(1, 1 - self.reach, LANES))

    def corrected(self, ladder: Floats, rejection: Floats) -> "Path":
        """With the lengths that these rates of rejection between its rungs stand for."""
        rungs = np.interp(ladder, self.betas, self.lengths)[::-1]
        seen = 2 * erfinv(np.clip(rejection[::-1], 0.02, 0.98))
        stretch = (seen / np.maximum(np.diff(rungs), 1e-9)) ** 0.7  # one round's rates are noisy
        betas = np.union1d(self.betas, ladder)
        lengths = np.interp(betas, self.betas, self.lengths)
        gap = np.searchsorted(rungs, (lengths[1:] + lengths[:-1]) / 2) - 1
        stretched = np.diff(lengths) * stretch[gap.clip(0, len(stretch) - 1)]
        return Path(betas, np.cumsum([0, *stretched]))

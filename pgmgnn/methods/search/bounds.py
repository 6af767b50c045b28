"""Upper bounds on the best score, and when a bound proves a state.

Floating point loses the small terms of a sum that also has huge ones. So each bound is raised by
`rounding_error` of the numbers that went into it. If those were huge, the bound is loose, and it
proves nothing.
"""

import math

import numpy as np

from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.cells import unary_peaks
from pgmgnn.model.factors import Factors

# Rounding of smaller log values than this cannot spoil a proof.
HUGE = 1e5
# What a few operations can lose, as a share of the size of their operands.
ROUNDING = 1e-15
# A proved state may fall short of the best by the first, plus the second's share of its score.
ABSOLUTE_TOLERANCE = 1e-8
RELATIVE_TOLERANCE = 1e-13
# The terms of a score may cancel. Their size then widens the tolerance, but by no more than this.
_MOST_FOR_CANCELLATION = 1e-7


def rounding_error(operands: Floats) -> float:
    """Return how much a sum of these numbers may be off."""
    return float((ROUNDING * np.abs(operands)).sum())


def peaks(factors: Factors) -> Floats:
    """Return the constant, and the highest value of each unary and of each table."""
    return np.concatenate([[factors.constant], unary_peaks(factors), factors.table_maxima()])


def trivial_bound(factors: Factors) -> float:
    """Return the score that a state would have if it were at the peak of every table."""
    terms = peaks(factors)
    return float(terms.sum()) + rounding_error(terms)


def score_terms(factors: Factors, values: Ints) -> Floats:
    """Return the numbers that a state's score is the sum of."""
    unaries = factors.unary[factors.state_start[:-1] + values]
    entries = factors.log_table[factors.selected_entries(values)]
    if factors.is_shared:
        entries = entries * factors.scale
    return np.concatenate([[factors.constant], unaries, entries])


def precise_score(factors: Factors, values: Ints) -> float:
    """Return a state's score. Unlike `log_score`, it keeps the small terms if huge ones cancel."""
    terms = score_terms(factors, values)
    if np.abs(terms).max() >= HUGE:
        return math.fsum(terms)
    # This is the order in which `log_score` adds, so that the two agree to the last digit.
    constant, unaries, entries = np.split(terms, [1, 1 + factors.num_variables])
    return float(constant[0] + unaries.sum() + entries.sum())


def tolerance(factors: Factors, values: Ints) -> float:
    """Return how far a bound may lie above this possible state's score, and still prove it."""
    terms = score_terms(factors, values)
    # A model whose log values all lie close together needs a finer tolerance.
    unit = min(factors.spreads().max(initial=0.0), 1.0) or 1.0
    for_score = RELATIVE_TOLERANCE * abs(terms.sum())
    for_terms = min(RELATIVE_TOLERANCE * np.abs(terms).sum(), _MOST_FOR_CANCELLATION)
    return float(ABSOLUTE_TOLERANCE * unit + max(for_score, for_terms))


def is_proved(factors: Factors, values: Ints, score: float, bound: float) -> bool:
    """Say whether the state's `precise_score` meets the bound.

    A bound that lies well below the score is wrong, so it proves nothing either.
    """
    if score == -np.inf:
        return False
    gap = abs(bound - score)
    for_score = RELATIVE_TOLERANCE * abs(score)
    # Most gaps are plainly on one side, which saves a pass over the tables.
    if gap > for_score + ABSOLUTE_TOLERANCE + _MOST_FOR_CANCELLATION:
        return False
    return gap <= for_score or gap <= tolerance(factors, values)

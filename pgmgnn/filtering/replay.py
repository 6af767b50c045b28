"""The marginals of the last of many steps, by running a filter over their findings.

Most networks forget. So once the filter is no longer exact, it is run over only the last steps,
from several very different starts. If those end alike, the earlier steps cannot matter.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.execution.strategy import Strategy
from pgmgnn.filtering.choice import first_filter
from pgmgnn.filtering.particles import ParticleFilter
from pgmgnn.filtering.steps import Filter, Steps
from pgmgnn.methods.method import MarginalEstimate
from pgmgnn.model.arrays import Ints
from pgmgnn.model.dynamic import Template
from pgmgnn.runtime.budget import Budget, now

_FIRST_WINDOW = 24  # steps
_FIRST_HURRIED_WINDOW = 2
_GROWTH = 3
_EXACT_SHARE = 0.25  # of the time


def last_step(
    template: Template, findings: Ints, strategy: Strategy, budget: Budget
) -> MarginalEstimate | None:
    """`findings` has a row for each step. The result is None if there was no time for any."""
    current = first_filter(template, strategy, budget.seed)
    exact_budget = budget.share(_EXACT_SHARE)
    done = 0
    estimate = None
    while exact_budget.remaining() and (estimate is None or estimate.exact):
        current, estimate = current.step(findings[done])
        done += 1
        if done == len(findings):
            return estimate

    steps = Steps(template)
    starts = _different_starts(steps, budget.seed)
    window = _FIRST_HURRIED_WINDOW if budget.is_timed else _FIRST_WINDOW
    best = None
    with suppress(TimeoutError):
        # A start that the findings rule out says nothing, and then only the whole run will do.
        with suppress(ImpossibleEvidenceError):
            while 2 * len(starts) * window <= len(findings) - done:
                ends = []
                for index, start in enumerate(starts):
                    belief = steps.independent(steps.certain(start))
                    own = ParticleFilter.drawn_from(steps, belief, strategy, budget.seed + index)
                    ends.append(_run(own, findings[-window:], budget))
                best, has_forgotten = _combined(steps, ends)
                if has_forgotten and window >= _FIRST_WINDOW:
                    return best
                window *= _GROWTH
        return _run(current, findings[done:], budget)
    return best


def _different_starts(steps: Steps, seed: int) -> list[Ints]:
    """Each variable has each of its states in one of them, and the last is random."""
    sizes = steps.first.cardinalities
    alike = [state % sizes for state in range(sizes[steps.interface].max(initial=1))]
    return [*alike, np.random.default_rng(seed).integers(sizes)]


def _run(current: Filter, findings: Ints, budget: Budget) -> MarginalEstimate:
    """It raises `TimeoutError` once the next step would end after the deadline."""
    seconds = 0.0
    for row in findings:
        if budget.remaining() <= seconds:
            raise TimeoutError
        began = now()
        current, estimate = current.step(row)
        seconds = now() - began
    return estimate


def _combined(steps: Steps, ends: list[MarginalEstimate]) -> tuple[MarginalEstimate, bool]:
    """Their mean with an error that spans them all, and whether they agree within their errors."""
    probabilities = np.array([end.probabilities for end in ends])
    mean = probabilities.mean(axis=0)
    error = np.array([end.error for end in ends]).mean(axis=0)
    spread = np.maximum.reduceat(np.abs(probabilities - mean).max(axis=0), steps.state_start[:-1])
    spread = spread.repeat(steps.first.cardinalities)
    combined = replace(ends[0], probabilities=mean, error=np.maximum(error, spread))
    is_settled = all(end.converged for end in ends)
    return combined, is_settled and bool((spread <= 1.5 * error + 1e-9).all())

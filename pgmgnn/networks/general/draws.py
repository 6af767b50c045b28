"""States of a core that follow an answer: from the chains where they ran, and from BP if not."""

import numpy as np

from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.networks.general.answer import Answer
from pgmgnn.networks.general.findings import Findings
from pgmgnn.runtime.budget import Budget
from pgmgnn.sampling.growth import Growth
from pgmgnn.sampling.run import NoPossibleStateError

# Even for a few draws this many are made, so that their frequencies show how well they follow BP.
_FEWEST_FROM_BP = 100


def draw_core(
    findings: Findings, found: Answer, count: int, budget: Budget, random: np.random.Generator
) -> tuple[Ints, Floats]:
    """A pool of possible states (states, variables), and the chance of each.

    Raises:
        NoPossibleStateError: If there is none.
    """
    if not findings.runs:
        pool = _from_bp(findings, found, max(count, _FEWEST_FROM_BP), budget, random)
        return pool, np.full(len(pool), 1 / len(pool))
    pool = np.concatenate([run.draws for run in findings.runs])
    chances = np.full(len(pool), 1 / len(pool))
    if found.weighed is None or not len(found.weighed.draws):
        return pool, chances
    share = found.share_of_modes
    chances = np.concatenate([(1 - share) * chances, share * found.weighed.draw_weights])
    return np.concatenate([pool, found.weighed.draws]), chances


def chosen(chances: Floats, count: int, random: np.random.Generator) -> Ints:
    """Positions with these chances, in random order, repeated no more than they must be."""
    order = random.permutation(len(chances))
    totals = chances[order].cumsum()
    points = (np.arange(count) + random.random()) / count * totals[-1]
    return random.permutation(order[totals.searchsorted(points).clip(max=len(order) - 1)])


def _from_bp(
    findings: Findings, found: Answer, count: int, budget: Budget, random: np.random.Generator
) -> Ints:
    """Up to `count` states, as the time allows."""
    core = findings.core
    sources = [findings.bp.messages]
    weights = np.ones(1)
    if found.weighed is not None:
        sources += [mode.messages.astype(float) for mode in found.weighed.modes]
        weights = np.r_[1 - found.share_of_modes, found.share_of_modes * found.weighed.weights]
    growth = Growth(findings.bp.wiring)
    has_zeros = core.has_zero().any()
    value_type = np.min_scalar_type(core.cardinalities.max())
    pool = []
    for source in chosen(weights, count, random):
        values = growth.from_messages(sources[source], random)
        if not has_zeros or core.log_score(values) > -np.inf:
            pool.append(values.astype(value_type))
        if not budget.remaining():
            break
    if not (pool or findings.possible):
        raise NoPossibleStateError
    return np.array(pool or findings.possible)

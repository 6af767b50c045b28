"""What a tuned network is shown beside: BP and the sampler, on the same held-back models."""

from collections.abc import Sequence
from functools import partial

from pgmgnn.methods.bp import BeliefPropagation
from pgmgnn.methods.general import GeneralSolver
from pgmgnn.methods.method import MarginalSolver
from pgmgnn.model.arrays import Floats
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.sampling.ensemble import Effort
from pgmgnn.simplify.pruning import prune
from pgmgnn.training.fitting.job import Job, Score
from pgmgnn.training.labels import Labelled

_BP = BeliefPropagation(max_iterations=1000, damping=0.5, tolerance=1e-8)
# The sampler takes about a second for a model, so it gets only a few, and this share of the time.
_MOST_SAMPLED = 8
_SHARE_OF_TIME = 0.015


def method_score(
    method: MarginalSolver, examples: Sequence[Labelled], budget: Budget = FIXED_WORK
) -> Score:
    """Score a method. It first answers one model unmeasured, so that it has loaded all it needs."""
    if not budget.is_timed and len(examples) > 1:
        _marginals(method, budget, [examples[0].factors])
    return Score.of(partial(_marginals, method, budget), examples)


def baselines(job: Job, held_back: Sequence[Labelled]) -> dict[str, Score]:
    """Score BP and the sampler with their default settings, or the sampler in the time there is."""
    seconds = _SHARE_OF_TIME * job.time_limit
    count = int(min(max(seconds, 1), _MOST_SAMPLED)) if job.budget.is_timed else 1
    # No label was sampled with this seed.
    budget = Budget.starting_now(seconds if seconds < 1 else None, seed=2**40)
    sampler = partial(_marginals, GeneralSolver(Effort(1.0)), budget)
    of_sampler = Score.of(sampler, held_back[:count])
    return {"BP": method_score(_BP, held_back), "sampler": of_sampler}


def _marginals(method: MarginalSolver, budget: Budget, batch: list[Factors]) -> list[Floats]:
    prunings = [prune(factors) for factors in batch]
    free = [pruning.factors for pruning in prunings if pruning.factors.num_variables]
    estimates = iter(method.marginals(free, budget))
    answers = []
    for pruning in prunings:
        estimate = next(estimates) if pruning.factors.num_variables else None
        own = 0 * pruning.factors.unary if estimate is None else estimate.probabilities
        answers.append(pruning.expand_states(own))
    return answers

"""Exact queries that observe the same variables again and again.

All that does not depend on the observed states is done once: relevance, the plan, and where each
entry comes from. A query then only shifts those sources by its states, and eliminates.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pgmgnn.elimination.buckets import NO_VARIABLE, Buckets, bucket_work, num_values
from pgmgnn.elimination.passes import pass_down, pass_up
from pgmgnn.errors import ImpossibleEvidenceError, TooLargeError
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.methods.method import MarginalEstimate
from pgmgnn.model.arrays import Floats, Ints, owners
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.model.structure import PLANS
from pgmgnn.runtime.budget import FIXED_WORK
from pgmgnn.simplify.pruning import prune
from pgmgnn.simplify.relevance import Posterior
from pgmgnn.simplify.submodel import Submodel

_MOST_EDGES, _MOST_ENTRIES, _MOST_OBSERVED, _LARGEST_JOINT = 10_000, 2**20, 200, 4096
# The plan cannot know what the zeros will rule out. Past this, that is worth planning anew for.
_MOST_WORK = 2**25
_ONE_CALL = 2**21  # with less work, elimination needs neither threads nor pauses


class _Plan(NamedTuple):
    factors: Factors  # with the observed variables gone; each query fills in its values
    buckets: Buckets
    work: float
    log_table: Floats  # of the relevant part of the model
    # For each entry, and then each term of a unary or the constant: its source where every
    # observed variable has its first state, and its factor.
    source: Ints
    owner: Ints
    term_target: Ints  # a state, or one past the last for the constant
    strides: Ints  # (factors with an observed variable + 1, observed variables)
    states: Ints  # for each of its states, the whole model's
    certain: Ints  # the whole model's states that are their variable's only one
    joint: Ints  # (tables and unaries left, entries of the joint) places in [values, unary]


@dataclass(frozen=True, eq=False)
class Prepared:
    """Each query gives None where it must go the usual way."""

    solver: ExactSolver
    prior: Posterior
    token: Hashable  # stands for the model in the cache, which must not keep that alive

    @staticmethod
    def of(solver: ExactSolver, prior: Posterior) -> "Prepared | None":
        factors = prior.factors
        if len(factors.edge_variable) > _MOST_EDGES or factors.num_entries > _MOST_ENTRIES:
            return None
        if factors.unary.any() or (prior.dag is None and factors.has_zero().any()):
            return None
        return Prepared(solver, prior, object())

    def marginals(self, seen: dict[int, int]) -> MarginalEstimate | None:
        if (found := self._conditioned(seen, None)) is None:
            return None
        plan, factors = found
        if plan.work < _ONE_CALL:
            values, states = _upward(plan, factors), np.zeros(len(factors.unary))
            totals = values[len(values) - (plan.buckets.variable == NO_VARIABLE).sum() :]
            if (log_z := factors.constant + float(totals.sum())) == -np.inf:
                raise ImpossibleEvidenceError
            totals[:], count = 1.0, len(plan.buckets.variable)
            pass_down(factors, plan.buckets, values, Beliefs(states, states[:0]), 0, count)
        else:
            estimate = self.solver.estimate(factors, FIXED_WORK, plan.buckets)
            states, log_z = estimate.probabilities, estimate.log_z or 0.0
        whole = self.prior.factors
        probabilities = np.zeros(len(whole.unary))
        sums = np.add.reduceat(states, factors.state_start[:-1])
        probabilities[plan.states] = states / sums.repeat(factors.cardinalities)
        probabilities[plan.certain] = 1.0
        probabilities[[whole.state_start[at] + value for at, value in seen.items()]] = 1.0
        is_prior = self.prior.dag is not None and not seen  # Z is 1, and not merely within rounding
        return MarginalEstimate(probabilities, 0.0 if is_prior else log_z, True, method="exact")

    def joint(self, seen: dict[int, int], variables: Ints) -> Floats | None:
        if (found := self._conditioned(seen, tuple(variables.tolist()))) is None:
            return None
        plan, factors = found
        logs = np.concatenate([_upward(plan, factors), factors.unary])[plan.joint].sum(axis=0)
        if (peak := logs.max()) == -np.inf:
            raise ImpossibleEvidenceError
        table = np.exp(logs - peak)
        return table / table.sum()

    def _conditioned(
        self, seen: dict[int, int], targets: tuple[int, ...] | None
    ) -> tuple[_Plan, Factors] | None:
        if len(observed := tuple(sorted(seen))) > _MOST_OBSERVED:
            return None
        plan = PLANS.get((self.token, observed, targets), partial(self._plan, observed, targets))
        if plan is None:
            return None
        shifts = plan.strides @ np.array([seen[at] for at in observed], np.int64)
        values, count = plan.log_table[plan.source + shifts[plan.owner]], plan.factors.num_entries
        sums = np.bincount(plan.term_target, values[count:], len(plan.states) + 1).astype(float)
        if sums[-1] == -np.inf:
            raise ImpossibleEvidenceError
        constant = plan.factors.constant + float(sums[-1])
        return plan, plan.factors._replace(
            unary=sums[:-1], log_table=values[:count], constant=constant
        )

    def _plan(self, observed: tuple[int, ...], targets: tuple[int, ...] | None) -> _Plan | None:
        """With no targets, for all marginals."""
        whole = self.prior.factors
        shape = whole.cardinalities[list(targets or ())]
        if (shape == 1).any() or shape.prod(dtype=float) > _LARGEST_JOINT:
            return None
        posterior = self.prior.observing(observed, [0] * len(observed))
        if targets is None:
            relevant = Submodel.of(posterior.normalised().factors)
        else:
            needed = ~posterior.barren | posterior.ancestors(posterior.flags(targets))
            relevant = Submodel.of(posterior.factors).subset(needed)
        own = relevant.factors.unshared()
        pruning = prune(own._replace(log_table=np.zeros(len(own.log_table))))
        factors, states = pruning.factors, relevant.states[pruning.state_target >= 0]
        variables = whole.state_start.searchsorted(states[factors.state_start[:-1]], "right") - 1
        kept = variables.searchsorted(np.array(targets or (), np.int64))
        if not len(variables):
            return None
        try:
            buckets = self.solver.plan(
                factors, FIXED_WORK, np.isin(np.arange(len(variables)), kept)
            )
        except TooLargeError:
            return None
        work = bucket_work(factors, buckets).sum()
        if work > (_MOST_WORK if targets is None else 4 * _ONE_CALL):
            return None

        members = relevant.variables[own.edge_variable]
        edges = np.flatnonzero(np.isin(members, observed))
        shifted, rows = np.unique(owners(own.edge_start)[edges], return_inverse=True)
        strides = np.zeros((len(shifted) + 1, len(observed)), np.int64)
        strides[rows, np.searchsorted(observed, members[edges])] = own.edge_strides()[edges]
        row_of = np.full(own.num_factors, len(shifted))
        row_of[shifted] = np.arange(len(shifted))
        source = np.concatenate([pruning.entry_source, pruning.folded_source])
        return _Plan(
            factors,
            buckets,
            work,
            own.log_table,
            source,
            row_of[own.entry_factors()[source]],
            pruning.folded_target % (len(states) + 1),
            strides,
            states,
            whole.state_start[:-1][whole.cardinalities == 1],
            _joint_places(factors, buckets, kept),
        )


def _upward(plan: _Plan, factors: Factors) -> Floats:
    values = np.empty(num_values(factors, plan.buckets))
    values[: len(factors.log_table)] = factors.log_table
    pass_up(factors, plan.buckets, False, values, 0, len(plan.buckets.variable))
    return values


def _joint_places(factors: Factors, buckets: Buckets, kept: Ints) -> Ints:
    shape = factors.cardinalities[kept].tolist()
    value_of = dict(zip(kept.tolist(), np.indices(shape), strict=True))
    places = [buckets.entry_start[-1] + factors.state_start[at] + value_of[at] for at in value_of]
    for table in factors.num_factors + np.flatnonzero(buckets.variable == NO_VARIABLE):
        edges = range(buckets.scope_start[table], buckets.scope_start[table + 1])
        steps = (buckets.strides[edge] * value_of[buckets.scopes[edge]] for edge in edges)
        places.append(sum(steps, np.full(shape, buckets.entry_start[table])))
    return np.array(places, np.int64)

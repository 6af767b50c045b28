"""Exact marginals of barren variables, a group at a time.

A variable's marginal depends only on its ancestors and on those of the evidence. That is often a
narrow model, even where the whole network is hopelessly wide.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from pgmgnn.elimination.buckets import Buckets, bucket_work
from pgmgnn.errors import TooLargeError
from pgmgnn.methods.auto import CHEAP, eliminates, eliminator
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.model.arrays import Flags, Ints
from pgmgnn.model.dag import Dag
from pgmgnn.queries.mosaic import Mosaic
from pgmgnn.queries.parts import split
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.simplify.relevance import Posterior, connected_to
from pgmgnn.simplify.submodel import Submodel

# Sampling a variable costs less than eliminating this many clique entries, but is not exact.
_CHEAP = replace(CHEAP, work_limit=2**19)
# The search for cheap groups plans at most a fixed number of edges, and so many for each edge of
# the model, so that its cost stays linear.
_PLANNED_EDGES, _PLANNED_PER_EDGE = 200_000, 8
_PLANNING_SHARE = 0.25  # of the time, for each of the two searches
# A group may cost this many times as much as the costliest single variable.
_GROUP_WORK = 4


def eliminate_barren(
    solver: object, posterior: Posterior, barren: Flags, mosaic: Mosaic, budget: Budget
) -> Flags:
    """Add these barren variables' marginals to the mosaic. Returns those that cost too much."""
    assert posterior.dag is not None
    method = "exact" if eliminates(solver) else None

    def add(model: Submodel, buckets: Buckets, exact: ExactSolver) -> None:
        estimate = exact.estimate(model.factors, budget, buckets)
        mosaic.add_barren(model, replace(estimate, method=method), barren)

    if eliminates(solver):
        exact = eliminator(solver)
        try:
            for group in _plan_all(exact, _Groups(posterior, posterior.dag, barren.copy()), budget):
                add(*group, exact)
            return posterior.flags([])
        except TooLargeError:
            if not exact.has_fallback:
                raise

    groups = _Groups(posterior, posterior.dag, barren.copy())
    for group in _plan_cheap(groups, budget.share(_PLANNING_SHARE)):
        add(*group, ExactSolver())
    return groups.pending | (groups.skipped & barren)


@dataclass
class _Groups:
    """Halves a list of variables until each group's ancestors have a plan."""

    posterior: Posterior
    dag: Dag
    pending: Flags

    def __post_init__(self) -> None:
        self.skipped = self.posterior.flags([])

    def walk(self, order: Ints) -> Iterator[tuple[Ints, Submodel]]:
        """Groups with their models. One that is still pending when the next is taken is halved."""
        stack = [order]
        while stack:
            members = stack.pop()
            if len(members := members[self.pending[members]]):
                targets = self.posterior.flags(members)
                model = self.posterior.ancestral(targets)
                yield members, model.subset(connected_to(model, targets))
                stack += [members[len(members) // 2 :], members[: len(members) // 2]]

    def cover(self, model: Submodel) -> None:
        for variables in model.variables, model.settled:
            self.pending[variables] = self.skipped[variables] = False

    def skip_descendants(self, variables: Ints) -> None:
        """A variable is no easier than its parents."""
        below = self.dag.descendants(self.posterior.flags(variables), self.posterior.barren)
        self.skipped |= below & self.pending
        self.pending &= ~below


def _plan_all(
    exact: ExactSolver, groups: _Groups, budget: Budget
) -> list[tuple[Submodel, Buckets]]:
    """The deepest variables come first, so that a refusal comes soon."""
    plans, group_work, total = [], _CHEAP.work_limit, 0.0
    # With a fallback, all groups together may take a few times as long as the largest could.
    allowed = exact.memory_limit if exact.has_fallback else float("inf")
    planning = budget.share(_PLANNING_SHARE) if exact.has_fallback else FIXED_WORK
    for members, model in groups.walk(groups.dag.variables_by_depth[::-1]):
        if not planning.remaining():
            raise TooLargeError("exact inference found no plan within the time limit")
        is_single = len(members) == 1
        try:
            solver = exact if is_single else replace(exact, work_limit=group_work)
            buckets = solver.plan(model.factors, budget)
        except TooLargeError:
            if is_single:
                raise
            continue
        work = bucket_work(model.factors, buckets).sum()
        group_work = max(group_work, _GROUP_WORK * work) if is_single else group_work
        if (total := total + work) > min(allowed, exact.work_within(budget)):
            raise TooLargeError(
                "exact inference needs longer than the time limit; raise it or use AutoInference"
            )
        groups.cover(model)
        plans.append((model, buckets))
    return plans


def _plan_cheap(groups: _Groups, budget: Budget) -> Iterator[tuple[Submodel, Buckets]]:
    """Parents come first, so that one refusal rules out all that descends from it."""
    posterior, has_failed = groups.posterior, False
    num_edges = len(posterior.factors.edge_variable)
    edges_left = _PLANNED_EDGES + _PLANNED_PER_EDGE * num_edges
    for members, model in groups.walk(groups.dag.variables_by_depth):
        if (buckets := _cheap_plan(model, budget)) is not None:
            groups.cover(model)
            yield model, buckets
        elif len(members) == 1:
            groups.skip_descendants(members)
        elif not has_failed:  # the evidence alone may be the cause
            has_failed = True
            for part in split(posterior.ancestral(posterior.flags([])), exactly=True)[1]:
                if _cheap_plan(part, budget) is None:
                    groups.skip_descendants(part.variables)
        # Finding a group's model reads the whole network, at a small share of a plan's cost.
        edges_left -= len(model.factors.edge_variable) + num_edges // 50
        if edges_left < 0 or not (budget.remaining() and groups.pending.any()):
            return


def is_cheap(posterior: Posterior, barren: Flags, budget: Budget) -> bool:
    return _cheap_plan(posterior.ancestral(barren), budget.share(_PLANNING_SHARE)) is not None


def _cheap_plan(model: Submodel, budget: Budget) -> Buckets | None:
    with suppress(TooLargeError):
        return _CHEAP.plan(model.factors, budget)
    return None

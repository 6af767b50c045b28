"""The marginals of a batch of models: simplify, solve each part, and go forward to the barren."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pgmgnn.errors import ImpossibleEvidenceError, TooLargeError
from pgmgnn.methods.auto import eliminates, eliminator
from pgmgnn.methods.bp import BeliefPropagation
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.methods.method import (
    DrawSolver,
    MarginalEstimate,
    MarginalSolver,
    RowSolver,
    each_possible,
)
from pgmgnn.model.arrays import Flags
from pgmgnn.model.factors import Factors
from pgmgnn.queries.barren import eliminate_barren, is_cheap
from pgmgnn.queries.forward import propagate_barren, sample_barren
from pgmgnn.queries.mosaic import Mosaic
from pgmgnn.queries.parts import by_size, requisite, shares, split
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.runtime.jobs import job_map
from pgmgnn.simplify.relevance import Posterior
from pgmgnn.simplify.submodel import Submodel

# A batch is cut into chunks of about this many entries, which bounds its memory.
_CHUNK_ENTRIES = 200_000
# Of the time, where barren variables are left to sample afterwards.
_SOLVER_SHARE = 0.5

Estimates = list[MarginalEstimate | None]


def marginals(
    solver: MarginalSolver,
    batch: Iterable[Posterior | Factors],
    budget: Budget = FIXED_WORK,
    wanted: Flags | None = None,
) -> Iterator[MarginalEstimate | None]:
    """One estimate per model, or None where the evidence proves impossible.

    With `wanted`, the other variables may be left at 0 and log Z unknown. Chunks go through
    joblib, so `joblib.parallel_config` can send them to processes or a cluster.
    """
    posteriors = (one if isinstance(one, Posterior) else Posterior(one) for one in batch)
    solve = partial(_solve_chunk, solver, budget, wanted)
    return itertools.chain.from_iterable(job_map(solve, _chunks(posteriors)))


def marginals_of(
    solver: MarginalSolver, posterior: Posterior, budget: Budget, wanted: Flags | None = None
) -> MarginalEstimate:
    """For one model, in this thread."""
    (estimate,) = _solve_chunk(solver, budget, wanted, [posterior])
    if estimate is None:
        raise ImpossibleEvidenceError
    return estimate


@dataclass(frozen=True)
class _Job:
    """What is left to do for one model: parts for the solver, and the other barren variables."""

    posterior: Posterior
    mosaic: Mosaic
    parts: list[Submodel]
    unsolved: Flags


def _solve_chunk(
    solver: MarginalSolver, budget: Budget, wanted: Flags | None, chunk: list[Posterior]
) -> Estimates:
    if _differ_only_in_evidence(chunk) and isinstance(solver, RowSolver):
        estimates = solver.marginals_of_rows([row.normalised().factors for row in chunk])
        if estimates is not None:
            return estimates

    jobs = each_possible(partial(_prepare, solver, budget, wanted), chunk)
    parts = [part for job in jobs if job for part in job.parts]
    must_sample = any(job and job.unsolved.any() for job in jobs)
    answers = iter(_solve_parts(solver, parts, budget.share(_SOLVER_SHARE if must_sample else 1)))

    def finish(job: _Job | None) -> MarginalEstimate:
        if job is None:
            raise ImpossibleEvidenceError
        for part, estimate in [(part, next(answers)) for part in job.parts]:
            if estimate is None:
                raise ImpossibleEvidenceError
            job.mosaic.add_part(part, estimate)
        if job.unsolved.any():
            if isinstance(solver, BeliefPropagation):
                known = job.mosaic.estimate().probabilities
                found = propagate_barren(job.posterior, job.unsolved, known)
            else:
                found = sample_barren(solver, job.posterior, job.unsolved, budget)
            job.mosaic.add_barren(*found, job.unsolved)
        return job.mosaic.estimate()

    return each_possible(finish, jobs)


def _prepare(
    solver: MarginalSolver, budget: Budget, wanted: Flags | None, posterior: Posterior
) -> _Job:
    nothing = posterior.flags([])
    wanted = ~nothing if wanted is None else wanted
    if isinstance(solver, BeliefPropagation):  # its forward pass reads their parents' beliefs
        wanted = wanted | posterior.ancestors(wanted & posterior.barren)
    barren, posterior = posterior.barren & wanted, posterior.normalised()
    mosaic, unsolved = Mosaic(posterior.factors), nothing
    if barren.any():
        if eliminates(solver):
            with suppress(TooLargeError):
                return _Job(posterior, _all_at_once(solver, posterior, wanted, budget), [], nothing)
        if posterior.factors.parts().any() and (
            eliminates(solver) or not is_cheap(posterior, barren, budget)
        ):
            together, apart = split(Submodel.of(posterior.factors), exactly=True)
            if len(networks := together + by_size(apart)) > 1:
                mosaic = _each_network(solver, posterior, networks, wanted, budget)
                return _Job(posterior, mosaic, [], nothing)
        unsolved = eliminate_barren(solver, posterior, barren, mosaic, budget)
    model, is_whole = requisite(posterior, wanted & ~barren)
    mosaic.add_constant(model, is_whole)
    if isinstance(solver, BeliefPropagation):
        return _Job(posterior, mosaic, model.split(np.zeros_like(model.variables)), unsolved)
    is_sampler = not eliminates(solver) and isinstance(solver, DrawSolver)
    together, apart = split(model, exactly=is_sampler or eliminates(solver))
    if together and is_sampler:
        # It would solve each of these in one exact block, and take longer over it.
        easy = together.pop()
        mosaic.add_part(easy, ExactSolver().estimate(easy.factors, FIXED_WORK))
    return _Job(posterior, mosaic, together + by_size(apart), unsolved)


def _all_at_once(
    solver: MarginalSolver, posterior: Posterior, wanted: Flags, budget: Budget
) -> Mosaic:
    """Elimination needs no forward step where it has room for the barren variables too."""
    mosaic, (model, is_whole) = Mosaic(posterior.factors), requisite(posterior, wanted)
    estimate = eliminator(solver).estimate(model.factors._replace(constant=0.0), budget)
    if posterior.barren.all():  # Z is 1, and not merely within rounding
        estimate = replace(estimate, log_z=-model.factors.constant)
    mosaic.add_constant(model, is_whole)
    mosaic.add_part(model, estimate)
    return mosaic


def _each_network(
    solver: MarginalSolver,
    posterior: Posterior,
    networks: list[Submodel],
    wanted: Flags,
    budget: Budget,
) -> Mosaic:
    """Which barren variables are sampled, and how, must not depend on an unconnected network."""
    mosaic = Mosaic(posterior.factors)
    mosaic.add_constant(Submodel.of(posterior.factors), is_whole=True)
    for own, (part, share) in zip(
        posterior.of_parts(networks), shares(networks, budget), strict=True
    ):
        mosaic.add_part(part, marginals_of(solver, own, share, wanted[part.variables]))
    return mosaic


def _solve_parts(solver: MarginalSolver, parts: list[Submodel], budget: Budget) -> Estimates:
    if budget.is_timed:
        return [solver.marginals([part.factors], own)[0] for part, own in shares(parts, budget)]
    return solver.marginals([part.factors for part in parts], budget) if parts else []


def _chunks(batch: Iterable[Posterior]) -> Iterator[list[Posterior]]:
    chunk, size = [], 0
    for posterior in batch:
        chunk.append(posterior)
        size += posterior.factors.num_entries + len(posterior.factors.unary)
        if size >= _CHUNK_ENTRIES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _differ_only_in_evidence(chunk: list[Posterior]) -> bool:
    return len(chunk) > 1 and all(one.factors.shares_tables(chunk[0].factors) for one in chunk)

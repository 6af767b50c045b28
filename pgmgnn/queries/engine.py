"""Every query that needs no pgmpy, by the names of variables and states. It does no numerics."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pgmgnn.errors import AccuracyWarning, ImpossibleEvidenceError, TooLargeError
from pgmgnn.methods.auto import exact_first
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.methods.method import MarginalEstimate, ModeEstimate
from pgmgnn.model.factors import Factors
from pgmgnn.queries.base import BaseEngine, progress, query_method, whole_number
from pgmgnn.queries.draws import draws
from pgmgnn.queries.evidence import Evidence, VirtualEvidence, observed, unobserved
from pgmgnn.queries.frames import Rows, labels, state_frame
from pgmgnn.queries.information import mutual_information
from pgmgnn.queries.marginal_map import MarginalMap
from pgmgnn.queries.marginals import marginals, marginals_of
from pgmgnn.queries.mode import mode_of, modes
from pgmgnn.queries.refinement import best_states
from pgmgnn.queries.results import Assignment, Marginals
from pgmgnn.queries.top_k import top_k
from pgmgnn.runtime.budget import Budget
from pgmgnn.simplify.relevance import Posterior

if TYPE_CHECKING:
    from torch import Tensor


class Engine(BaseEngine):
    """`time_limit` is in seconds from the call. Without one, work is fixed and answers repeat."""

    @query_method
    def marginals(
        self,
        evidence: Evidence = None,
        virtual_evidence: VirtualEvidence = None,
        *,
        time_limit: float | None = None,
        seed: int = 0,
    ) -> Marginals:
        """Every variable's marginal, and log Z, each with its error."""
        budget = self._summing_budget(time_limit, seed)
        estimate = None
        if self._prepared and virtual_evidence is None and not budget.is_timed:
            estimate = self._prepared.marginals(observed(self._domain, evidence))
        if estimate is None:
            posterior = self._posterior(evidence, virtual_evidence)
            estimate = marginals_of(self._summing(), posterior, budget)
        self._report(estimate.converged)
        return self._as_marginals(estimate)

    @query_method
    def log_partition(self, evidence: Evidence = None) -> "Tensor":
        """log Z as a torch scalar. Its gradient reaches the tensors that built the model."""
        from pgmgnn.queries.gradients import log_partition  # torch takes seconds to import

        value, converged = log_partition(
            self._summing(), self._model, self._posterior(evidence, None)
        )
        self._report(converged)
        return value

    @query_method
    def batch_marginals(
        self,
        evidence: Iterable[Evidence] | None = None,
        models: Iterable[Any] | None = None,
        show_progress: bool = True,
    ) -> list[Marginals]:
        """`marginals` for many sets of evidence, for many other models, or for pairs of the two."""
        if isinstance(evidence, Mapping) or (evidence is None and models is None):
            raise TypeError("give a list of evidence dicts, a list of models, or both")
        engines = [] if models is None else [self(model) for model in models]
        observations = [None] * len(engines) if evidence is None else list(evidence)
        engines = [self] * len(observations) if models is None else engines
        if len(engines) != len(observations):
            raise ValueError(f"got {len(observations)} sets of evidence for {len(engines)} models")
        engines = [one._reaching([seen]) for one, seen in zip(engines, observations, strict=True)]
        queries = (
            one._posterior(seen, None) for one, seen in zip(engines, observations, strict=True)
        )
        with progress(show_progress, queries, total=len(engines), unit=" queries") as batch:
            estimates = list(marginals(self._summing(), batch))
        results = []
        for index, (engine, estimate) in enumerate(zip(engines, estimates, strict=True)):
            if estimate is None:
                raise ImpossibleEvidenceError(f"the evidence at index {index} has probability zero")
            results.append(engine._as_marginals(estimate))
        self._report(all(result.converged for result in results))
        return results

    @query_method
    def sample(
        self,
        n: int,
        evidence: Evidence = None,
        virtual_evidence: VirtualEvidence = None,
        *,
        seed: int = 0,
        time_limit: float | None = None,
    ) -> pd.DataFrame:
        """`n` posterior draws. `.attrs["exact"]` says whether they are exact and independent."""
        budget, count = Budget.starting_now(time_limit, seed), whole_number(n, "n", 0)
        posterior = self._posterior(evidence, virtual_evidence)
        self._drawing()
        return self._sample(posterior, count, budget)

    def _sample(self, posterior: Posterior, count: int, budget: Budget) -> pd.DataFrame:
        """An engine that cannot draw still does so where elimination is cheap."""
        try:
            estimate = draws(exact_first(self._summing()), posterior, max(count, 1), budget)
        except TooLargeError:
            self._drawing("draw samples from a model this wide")
            raise
        frame = state_frame(self._domain, estimate.values[:count], range(len(self._domain)))
        frame.attrs["exact"] = estimate.exact
        return frame

    @query_method
    def information_gain(
        self,
        target: Hashable,
        evidence: Evidence = None,
        candidates: Iterable[Hashable] | None = None,
    ) -> pd.Series:
        """The mutual information in bits between the target and each candidate, largest first.

        By default, each other unobserved variable. `.attrs["exact"]` says whether it is exact.
        """
        (position,) = unobserved(self._domain, [target], evidence)
        others = unobserved(self._domain, candidates, evidence)
        if candidates is not None and position in others:
            raise ValueError(f"variable {target!r} is both the target and a candidate")
        others, posterior = others[others != position], self._posterior(evidence, None)
        found = mutual_information(self._summing(), posterior, position, others)
        self._report(found.converged)
        names = labels(self.variables[at] for at in others)
        gains = pd.Series(found.bits, names, name="bits").sort_values(
            ascending=False, kind="stable"
        )
        gains.attrs["exact"] = found.exact
        return gains

    @query_method
    def mpe(
        self,
        evidence: Evidence = None,
        virtual_evidence: VirtualEvidence = None,
        time_limit: float | None = None,
        polish: bool = True,
    ) -> Assignment:
        """The most probable state of all variables.

        An approximate engine's own decoding is then polished by local search: briefly and
        repeatably, or until `time_limit` seconds after the call. `polish=False` leaves that out.
        """
        budget = Budget.starting_now(time_limit)
        factors = self._posterior(evidence, virtual_evidence).factors
        estimate = self._mode(factors, budget, polish)
        self._report(estimate.converged)
        score = self._model.score(estimate.values, factors.unary)
        return Assignment(self._domain, estimate, score, self._method.name)

    @query_method
    def top_k(
        self,
        k: int,
        evidence: Evidence = None,
        virtual_evidence: VirtualEvidence = None,
        *,
        time_limit: float | None = None,
    ) -> list[Assignment]:
        """Up to `k` different states of all variables, best first; `.exact` if a rank is proved."""
        budget, count = Budget.starting_now(time_limit), whole_number(k, "k", 1)
        factors = self._posterior(evidence, virtual_evidence).factors
        solver = self._maximising()
        estimates = best_states(
            self._model,
            factors,
            solver,
            lambda own, share: top_k(solver, own, count, share),
            budget,
        )
        self._report(estimates[0].converged)
        return [
            Assignment(
                self._domain, one, self._model.score(one.values, factors.unary), self._method.name
            )
            for one in estimates
        ]

    @query_method
    def marginal_map(
        self,
        variables: Iterable[Hashable],
        evidence: Evidence = None,
        virtual_evidence: VirtualEvidence = None,
        *,
        time_limit: float | None = None,
    ) -> Assignment:
        """The most probable states of `variables`, with the others summed out of `.log_score`."""
        budget = Budget.starting_now(time_limit)
        positions = unobserved(self._domain, [] if variables is None else variables, evidence)
        if not len(positions):
            raise ValueError("marginal_map needs at least one variable")
        posterior = self._posterior(evidence, virtual_evidence)
        if len(positions) == len(unobserved(self._domain, None, evidence)):
            whole = self._mode(posterior.factors, budget)
            estimate = replace(whole, values=whole.values[positions])
            score: float | None = self._model.score(whole.values, posterior.factors.unary)
        else:
            query = MarginalMap(self._summing(), posterior, positions)
            estimate, score = query.best_with_score(budget)
        if score is None:
            raise NotImplementedError(
                "this checkpoint has no log Z to score a state with; use map_query or AutoInference"
            )
        self._report(estimate.converged)
        domain = self._domain.subset(positions.tolist())
        return Assignment(domain, estimate, score, self._method.name)

    @query_method
    def map_query(
        self,
        variables: Iterable[Hashable] | None = None,
        evidence: Evidence = None,
        virtual_evidence: VirtualEvidence = None,
        show_progress: bool = True,
        *,
        time_limit: float | None = None,
        seed: int = 0,
        elimination_order: Any = None,
    ) -> dict[Hashable, Hashable]:
        """`marginal_map` as a dict, by default of all the unobserved variables.

        `elimination_order` is pgmpy's, and is ignored: an order changes no answer.
        """
        budget, domain = Budget.starting_now(time_limit, seed), self._domain
        hidden = unobserved(domain, None, evidence)
        positions = hidden if variables is None else unobserved(domain, variables, evidence)
        positions = positions if len(positions) else hidden
        posterior = self._posterior(evidence, virtual_evidence)
        if len(positions) == len(hidden):
            estimate = self._mode(posterior.factors, budget)
            estimate = replace(estimate, values=estimate.values[positions])
        else:
            with progress(show_progress, unit=" runs") as bar:
                query = MarginalMap(self._summing(), posterior, positions, bar.update)
                estimate = query.best(budget)
        if isinstance(self._method.solver, ExactSolver) and not estimate.exact:
            warnings.warn(
                "summing out the other variables does not fit the limits, so these states come "
                "from a greedy search and may not be the most probable",
                AccuracyWarning,
                stacklevel=3,
            )
        self._report(estimate.converged)
        pairs = zip(positions.tolist(), estimate.values.tolist(), strict=True)
        return {domain.variables[at]: domain.states(at)[value] for at, value in pairs}

    @query_method
    def predict(self, frame: pd.DataFrame, show_progress: bool = True) -> pd.DataFrame:
        """Each row completed with the most probable state of its empty cells and absent columns."""
        rows = Rows(frame, self._model)
        with progress(show_progress, rows.conditioned(), total=len(rows), unit=" rows") as batch:
            estimates = rows.checked(list(modes(self._maximising(), self._model, batch)))
        self._report(all(estimate.converged for estimate in estimates))
        return rows.state_frame([one.values[: len(self._domain)] for one in estimates])

    @query_method
    def predict_probability(self, frame: pd.DataFrame, show_progress: bool = True) -> pd.DataFrame:
        """For each row, `<variable>_<state>` of every variable that some row leaves unobserved."""
        rows = Rows(frame, self._model)
        posteriors = map(self._prior.given, rows.conditioned())
        with progress(show_progress, posteriors, total=len(rows), unit=" rows") as batch:
            estimates = rows.checked(list(marginals(self._summing(), batch)))
        estimates = list(map(self._visible, estimates))
        errors = [one.error.max() for one in estimates if one.error is not None]
        self._report(all(one.converged for one in estimates), np.max(errors, initial=0))
        return rows.probability_frame([estimate.probabilities for estimate in estimates])

    def _mode(self, factors: Factors, budget: Budget, polish: bool = True) -> ModeEstimate:
        return mode_of(self._maximising(), self._model, factors, budget, polish)

    def _visible(self, estimate: MarginalEstimate) -> MarginalEstimate:
        if not self._model.wide:
            return estimate
        own = slice(len(self._model.plain.unary))
        error = None if estimate.error is None else estimate.error[own]
        return replace(estimate, probabilities=estimate.probabilities[own], error=error)

    def _as_marginals(self, estimate: MarginalEstimate) -> Marginals:
        estimate = self._visible(estimate)
        if not self._method.has_errors:
            estimate = replace(estimate, error=None, log_z_error=None)
        elif estimate.exact:
            no_error = np.zeros(len(estimate.probabilities))
            estimate = replace(estimate, error=no_error, log_z_error=0.0)
        return Marginals(self._domain, estimate, self._method.name)

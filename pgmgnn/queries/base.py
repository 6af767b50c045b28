"""What all of an engine's queries share: its model, what its method can do, and its warnings."""

import copy
import functools
import numbers
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, Self, TypeVar, cast

from pgmgnn.errors import AccuracyWarning, ConvergenceWarning
from pgmgnn.io.factor_model import as_factor_model, as_template
from pgmgnn.methods.auto import eliminates, eliminator
from pgmgnn.methods.method import DrawSolver, MarginalSolver, ModeSolver
from pgmgnn.queries.evidence import Evidence, VirtualEvidence, conditioned
from pgmgnn.queries.methods import Method
from pgmgnn.queries.prepared import Prepared
from pgmgnn.runtime.budget import Budget
from pgmgnn.simplify.relevance import Posterior

Query = TypeVar("Query", bound=Callable[..., Any])

_QUIET_SECONDS = 2  # shorter work shows no progress bar
_LARGE_ERROR = 0.1


class BaseEngine:
    """A query changes neither the engine nor the model, so threads can share one."""

    def __init__(self, model: Any, method: Method) -> None:
        self._method = method
        self._bind(model)

    def __call__(self, model: Any) -> Self:
        """An engine with the same options for another model, as `CausalInference` asks for."""
        engine = copy.copy(self)
        engine._bind(model)
        return engine

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._model!r})"

    def _bind(self, model: Any) -> None:
        self.model, self._template = model, as_template(model)
        self._hold(model if self._template is None else self._template.unrolled(2))

    def _reaching(self, mentioned: Iterable[Any]) -> Self:
        """For a dynamic network, an engine on as many steps as these arguments mention."""
        if self._template is None:
            return self
        engine = copy.copy(self)
        engine._hold(self._template.unrolled(self._template.steps_to_reach(_names_in(mentioned))))
        return engine

    def _hold(self, model: Any) -> None:
        self._model = as_factor_model(model)
        self.variables, self._domain = self._model.variables, self._model.domain
        if self._method.check is not None:
            self._method.check(self._model)
        self._prior, solver = Posterior.of(self._model), self._method.solver
        self._prepared = (
            Prepared.of(eliminator(solver), self._prior) if eliminates(solver) else None
        )

    def _posterior(self, evidence: Evidence, virtual_evidence: VirtualEvidence) -> Posterior:
        return self._prior.given(conditioned(self._model, evidence, virtual_evidence))

    def _summing(self) -> MarginalSolver:
        if not self._method.sums:
            raise NotImplementedError(
                f"this {self._title} finds only the most probable state of all variables; "
                "for marginals, or MAP on some of the variables, use GNNInference(model)"
            )
        return cast(MarginalSolver, self._method.solver)

    def _maximising(self) -> ModeSolver:
        if not isinstance(self._method.solver, ModeSolver):
            raise NotImplementedError(f"this {self._title} has no MAP; use VMPNNInference")
        return self._method.solver

    def _drawing(self, task: str = "draw samples") -> DrawSolver:
        if not isinstance(self._method.solver, DrawSolver):
            raise NotImplementedError(
                f"this {self._title} cannot {task}; use AutoInference, or GNNInference with its "
                "default checkpoint"
            )
        return self._method.solver

    def _summing_budget(self, time_limit: float | None, seed: int) -> Budget:
        budget = Budget.starting_now(time_limit, seed)
        self._summing()
        if budget.is_timed or budget.seed:
            self._drawing("use a time_limit or a seed for marginals")
        return budget

    @property
    def _title(self) -> str:
        return f"{self._method.name} engine"

    def _report(self, converged: bool, error: float = 0.0) -> None:
        """Warn the caller of a query. `error` is one that the result has no place for."""
        if self._method.must_settle and not converged:
            warnings.warn(
                f"the {self._title} did not settle within max_iterations; "
                "allow more, or use GNNInference",
                ConvergenceWarning,
                stacklevel=4,
            )
        if self._method.has_errors and error > _LARGE_ERROR:
            warnings.warn(
                f"these probabilities may be off by {error:.2g}; marginals() gives each "
                "variable's error, and a longer time_limit lowers it",
                AccuracyWarning,
                stacklevel=4,
            )


def query_method(method: Query) -> Query:
    """Marks what users call: on a dynamic network, it runs as far as its arguments reach."""

    @functools.wraps(method)
    def call(engine: BaseEngine, *arguments: Any, **keywords: Any) -> Any:
        if engine._template is not None:
            arguments = tuple(map(_rereadable, arguments))
            keywords = {name: _rereadable(value) for name, value in keywords.items()}
            engine = engine._reaching([*arguments, *keywords.values()])
        return method(engine, *arguments, **keywords)

    return cast(Query, call)


def _rereadable(argument: Any) -> Any:
    return list(argument) if isinstance(argument, Iterator) else argument


def _names_in(arguments: Iterable[Any]) -> Iterator[Any]:
    """Whatever may name a variable: in lists, the keys of evidence, columns, and factors."""
    for argument in arguments:
        yield argument
        if hasattr(argument, "keys"):
            yield from argument.keys()
        elif isinstance(argument, Collection) and not isinstance(argument, str):
            for item in argument:
                yield from item.scope() if hasattr(item, "scope") else [item]


def progress(show: bool, items: Iterable[Any] | None = None, **options: Any) -> Any:
    from tqdm import tqdm

    return tqdm(items, disable=not show, delay=_QUIET_SECONDS, leave=False, **options)


def whole_number(value: Any, name: str, least: int) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)

"""What the queries return."""

import math
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from pgmgnn.methods.method import MarginalEstimate, ModeEstimate
from pgmgnn.model.arrays import Floats, starts
from pgmgnn.model.domain import Domain

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

Value = TypeVar("Value")

# A bound and a score are summed in different orders, so they can differ by this much when equal.
_ABSOLUTE_ROUNDING, _RELATIVE_ROUNDING = 1e-9, 1e-12


class _ByVariable(Mapping[Hashable, Value]):
    def __init__(self, domain: Domain, estimate: MarginalEstimate | ModeEstimate) -> None:
        self._domain = domain
        self.exact = bool(estimate.exact)
        self.converged = bool(estimate.converged)
        self.method = str(estimate.method)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._domain.variables)

    def __len__(self) -> int:
        return len(self._domain)

    def __contains__(self, variable: object) -> bool:
        return variable in self._domain

    def _position(self, variable: Hashable) -> int:
        try:
            return self._domain.position(variable)
        except ValueError as error:
            raise KeyError(str(error)) from None

    def _describe(self, **figures: float | None) -> str:
        quality = "exact" if self.exact else "approximate" if self.converged else "not converged"
        shown = [f"{name}={value:.6g}" for name, value in figures.items() if value is not None]
        details = [f"{len(self)} variables", *shown, quality, f"method={self.method!r}"]
        return f"{type(self).__name__}({', '.join(details)})"


class Marginals(_ByVariable[Floats]):
    """Each variable's distribution, as a vector in the order of its states.

    Attributes:
        log_z: the natural log of Z with the evidence applied, or None if the engine has none.
            For a Bayesian network, that is the log probability of the evidence.
        error: for each variable, one number: nine times in ten, none of its probabilities is off
            by more. It is 0 where exact, and the whole is None if the engine has no estimate.
        log_z_error: the same for log Z.
        exact: whether the answer is exact.
        converged: false if an iteration stopped before it settled, or chains did not agree.
        method: what ran, such as "gnn" or "exact+gnn".
    """

    def __init__(self, domain: Domain, estimate: MarginalEstimate) -> None:
        super().__init__(domain, estimate)
        self.log_z = estimate.log_z
        self.log_z_error = None if estimate.log_z is None else estimate.log_z_error
        self._probabilities = estimate.probabilities
        self._start = starts(domain.cardinalities)
        self._error = None  # for each variable
        if estimate.error is not None:
            self._error = np.maximum.reduceat(estimate.error, self._start[:-1])

    @cached_property
    def error(self) -> dict[Hashable, float] | None:
        return None if self._error is None else dict(zip(self, self._error.tolist(), strict=True))

    def __getitem__(self, variable: Hashable) -> Floats:
        position = self._position(variable)
        return self._probabilities[self._start[position] : self._start[position + 1]].copy()

    def to_frame(self, *, error: bool = False) -> "pd.DataFrame":
        """One row for each state: `variable`, `state`, `probability`, and if asked for `error`."""
        import pandas as pd

        names = pd.DataFrame(
            self._domain.state_pairs(), columns=["variable", "state"], dtype=object
        )
        frame = names.assign(probability=self._probabilities)
        if not error:
            return frame
        if self._error is None:
            raise ValueError("this engine has no estimate of its error; AutoInference has one")
        return frame.assign(error=np.repeat(self._error, self._domain.cardinalities))

    def plot(self, variables: Iterable[Hashable] | None = None, ax: "Axes | None" = None) -> "Axes":
        """A stacked bar per variable: by default all, or in a large model the least certain."""
        from pgmgnn.engines.plots import plot_marginals

        positions = None if variables is None else self._domain.positions(variables)
        return plot_marginals(self._domain, self._probabilities, self._error, positions, ax)

    def __repr__(self) -> str:
        if self.exact or self._error is None:
            return self._describe(log_z=self.log_z)
        errors = {"log_z_error": self.log_z_error, "largest_error": self._error.max()}
        rounded = {name: value and float(f"{value:.2g}") for name, value in errors.items()}
        return self._describe(log_z=self.log_z, **rounded)


class Assignment(_ByVariable[Hashable]):
    """One state name for each variable: all of them, or those that `marginal_map` was asked for.

    Attributes:
        log_score: the natural log of the product of the factors, and of any virtual evidence,
            summed over the variables that it leaves out.
        upper_bound: a score that no state exceeds, or None if the engine has none.
        exact: whether the state is known to be a most probable one; in `top_k`, of its rank.
        converged: false if an iteration stopped before it settled.
        method: what ran, such as "vmpnn" or "exact+vmpnn".
    """

    def __init__(self, domain: Domain, estimate: ModeEstimate, log_score: float) -> None:
        super().__init__(domain, estimate)
        self.log_score = log_score
        self.upper_bound = estimate.upper_bound
        if self.upper_bound is not None:
            is_met = math.isclose(
                self.upper_bound, log_score, rel_tol=_RELATIVE_ROUNDING, abs_tol=_ABSOLUTE_ROUNDING
            )
            if is_met and (self.exact or self.upper_bound < log_score):
                self.upper_bound = log_score
        self._values = estimate.values

    def __getitem__(self, variable: Hashable) -> Hashable:
        position = self._position(variable)
        return self._domain.states(position)[self._values[position]]

    def __repr__(self) -> str:
        return self._describe(log_score=self.log_score, upper_bound=self.upper_bound)


def mean_hellinger(
    result: Mapping[Hashable, Floats],
    truth: Mapping[Hashable, Floats],
    observed: Container[Hashable] = (),
) -> float:
    """The error that every table of accuracy reports: the mean over the unobserved variables."""
    distances = [
        np.linalg.norm(np.sqrt(result[variable]) - np.sqrt(truth[variable])) / np.sqrt(2)
        for variable in truth
        if variable not in observed
    ]
    return float(np.mean(distances)) if distances else 0.0

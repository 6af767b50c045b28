"""What the queries return."""

import math
from abc import abstractmethod
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from pgmgnn.engines.display import Line, as_html, as_text, label, shares
from pgmgnn.methods.method import MarginalEstimate, ModeEstimate
from pgmgnn.model.arrays import Floats, Ints, starts
from pgmgnn.model.domain import Domain
from pgmgnn.runtime.memory import require_memory

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

Value = TypeVar("Value")

# A bound and a score are summed in different orders, so they can differ by this much when equal.
_ABSOLUTE_ROUNDING = 1e-9
_RELATIVE_ROUNDING = 1e-12

# How much of a result is shown, as text and in a notebook.
_TEXT_VARIABLES = 10
_TEXT_STATES = 4
_HTML_VARIABLES = 40
_HTML_STATES = 8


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

    def __repr__(self) -> str:
        return as_text(self._heading(), self._lines(_TEXT_VARIABLES, _TEXT_STATES), len(self))

    def _repr_html_(self) -> str:
        return as_html(self._heading(), self._lines(_HTML_VARIABLES, _HTML_STATES), len(self))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        """Without this, NumPy would take the mapping for a list of its variables."""
        if copy is False:
            raise ValueError("a result can be an array only as a copy")
        return np.asarray(self.to_numpy(), dtype)

    @abstractmethod
    def to_numpy(self) -> np.ndarray: ...

    @abstractmethod
    def _heading(self) -> str: ...

    @abstractmethod
    def _line(self, position: int, most_states: int) -> Line: ...

    def _lines(self, most_variables: int, most_states: int) -> list[Line]:
        return [self._line(at, most_states) for at in range(min(len(self), most_variables))]

    def _position(self, variable: Hashable) -> int:
        try:
            return self._domain.position(variable)
        except ValueError as error:
            raise KeyError(str(error)) from None

    def _describe(self, **figures: float | None) -> str:
        quality = "exact" if self.exact else "approximate" if self.converged else "not converged"
        shown = [f"{name}={value:.6g}" for name, value in figures.items() if value is not None]
        count = f"{len(self)} variable{'' if len(self) == 1 else 's'}"
        details = [count, *shown, quality, f"method={self.method!r}"]
        return f"{type(self).__name__}({', '.join(details)})"


class Marginals(_ByVariable[Floats]):
    """Each variable's posterior distribution, as an engine's `marginals` returns it.

    It is a read-only mapping from every variable, observed ones included, to a NumPy vector in the
    order of that variable's states. Printing it shows the first variables, with their errors.

    Attributes:
        log_z (float | None): The natural log of Z, the sum of the model's product over the states
            that agree with the evidence. For a Bayesian network that is the log probability of the
            evidence. It is None if the engine has no log Z.
        log_z_error (float | None): Nine times in ten, log Z is off by no more than this. It is 0
            for an exact answer, and None if the engine has no estimate.
        exact (bool): Whether the answer is exact.
        converged (bool): False if an iteration stopped before it settled, or if the sampler's runs
            did not agree.
        method (str): What ran, such as "gnn" or "exact+gnn".

    Examples:
        >>> from pgmgnn import AutoInference, FactorModel
        >>> model = FactorModel.pairwise([[0, 1], [0, 0]], [(0, 1)], [[1, 0], [0, 1]])
        >>> result = AutoInference(model).marginals()
        >>> result
        Marginals(2 variables, log_z=2.62652, exact, method='exact')
          0  0: 0.2689  1: 0.7311
          1  0: 0.3932  1: 0.6068
        >>> result[1].round(2)
        array([0.39, 0.61])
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
        """A number for each variable: nine times in ten, no probability of it is off by more.

        The numbers are 0 where the answer is exact. The whole is None if the engine has no
        estimate of its error.
        """
        return None if self._error is None else dict(zip(self, self._error.tolist(), strict=True))

    def __getitem__(self, variable: Hashable) -> Floats:
        return self._probabilities_at(self._position(variable)).copy()

    def to_numpy(self) -> Floats:
        """Put the probabilities in one array, as `np.asarray` of the result also does.

        Returns:
            A row for each variable in the model's order, and a column for each state. A variable
            with fewer states than the most is padded with 0.
        """
        sizes = self._domain.cardinalities
        require_memory(9 * len(sizes) * int(sizes.max()), "the padded array")
        table = np.zeros((len(sizes), sizes.max()))
        table[np.arange(sizes.max()) < sizes[:, None]] = self._probabilities
        return table

    def to_frame(self, *, error: bool = False) -> "pd.DataFrame":
        """List the probabilities in a DataFrame.

        Args:
            error: Whether to add the column `error`, with each variable's error.

        Returns:
            A row for each state of each variable, in the columns `variable`, `state` and
            `probability`.

        Raises:
            ValueError: If errors are asked for, and the engine has no estimate of them.
        """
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
        """Draw a stacked bar for each variable. An engine's own `plot` draws the graph as well.

        Args:
            variables: The variables to draw, up to 200. By default the 40 least certain are drawn.
            ax: The matplotlib axes to draw in. By default a new figure is made.

        Returns:
            The axes.

        Raises:
            TooLargeError: If more than 200 variables are named.
        """
        from pgmgnn.engines.picture.results import plot_marginals

        positions = None if variables is None else self._domain.positions(variables)
        return plot_marginals(self._domain, self._probabilities, self._error, positions, ax)

    def _probabilities_at(self, position: int) -> Floats:
        return self._probabilities[self._start[position] : self._start[position + 1]]

    def _line(self, position: int, most_states: int) -> Line:
        return Line(
            label(self._domain.variables[position]),
            shares(self._domain.states(position), self._probabilities_at(position), most_states),
            0.0 if self._error is None else self._error[position],
        )

    def _heading(self) -> str:
        if self.exact or self._error is None:
            return self._describe(log_z=self.log_z)
        errors = {"log_z_error": self.log_z_error, "largest_error": self._error.max()}
        rounded = {name: value and float(f"{value:.2g}") for name, value in errors.items()}
        return self._describe(log_z=self.log_z, **rounded)


class Assignment(_ByVariable[Hashable]):
    """A state for each variable, as an engine's `mpe`, `top_k` and `marginal_map` return it.

    It is a read-only mapping from variables to the names of their states. It holds every variable,
    observed ones included, or only those that `marginal_map` was asked for.

    Attributes:
        log_score (float): The natural log of the product of the factors and of any virtual
            evidence, summed over the variables that the assignment leaves out.
        upper_bound (float | None): A score that no state exceeds, or None if the engine has none.
        exact (bool): Whether the state is proved to be a most probable one. In `top_k`, it says
            whether the state's rank is proved.
        converged (bool): False if an iteration stopped before it settled.
        method (str): What ran, such as "exact" or "vmpnn".

    Examples:
        >>> from pgmgnn import ExactInference, FactorModel
        >>> model = FactorModel.pairwise([[0, 1], [0, 0]], [(0, 1)], [[1, 0], [0, 1]])
        >>> best = ExactInference(model).mpe()
        >>> dict(best), best.log_score, best.exact
        ({0: 1, 1: 1}, 2.0, True)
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
        return self._state_at(self._position(variable))

    def to_numpy(self) -> Ints:
        """Put the states in one array, as `np.asarray` of the result also does.

        Returns:
            For each variable, the position of its state among its states. The variables are in
            the model's order, or after `marginal_map` in the order that they were asked for.
        """
        return np.array(self._values[: len(self)], np.int64)

    def to_frame(self) -> "pd.DataFrame":
        """List the states in a DataFrame.

        Returns:
            A row for each variable, in the columns `variable` and `state`.
        """
        import pandas as pd

        pairs = [(name, self._state_at(at)) for at, name in enumerate(self)]
        return pd.DataFrame(pairs, columns=["variable", "state"], dtype=object)

    def _state_at(self, position: int) -> Hashable:
        return self._domain.states(position)[self._values[position]]

    def _line(self, position: int, most_states: int) -> Line:
        return Line(label(self._domain.variables[position]), label(self._state_at(position)))

    def _heading(self) -> str:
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

"""What a model's structure and values must be, and taking in the numbers that users give."""

import graphlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from pgmgnn.errors import InvalidModelError, TooLargeError
from pgmgnn.model.arrays import Flags, Floats, Ints, owners
from pgmgnn.model.domain import Domain
from pgmgnn.model.factors import Factors

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor

ArrayOrTensor: TypeAlias = "ArrayLike | Tensor"

MAX_LOG_VALUE = 1e100  # far enough below float64's limit that sums cannot overflow

MAX_STATES = 200_000_000
MAX_ARITY = 64  # the most axes that a NumPy array can have
CPD_TOLERANCE = 0.01 + 1e-5  # how far from 1 a CPD's row may sum, as in pgmpy

LineOf = Callable[[int], int]  # the line of a file on which something stands


def is_tensor(values: object) -> bool:
    """Without importing torch."""
    return hasattr(values, "requires_grad")


def reals(values: Any, what: str) -> Floats:
    """This may share memory with `values`."""
    if is_tensor(values):
        values = values.detach().cpu()
        values = (values.double() if values.is_floating_point() else values).numpy()
    try:
        return np.asarray(values).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise InvalidModelError(f"{what} must be a regular array of real numbers") from None
    except RuntimeError:
        raise InvalidModelError(f"{what} is a list of tensors; use torch.stack") from None


def integers(values: Any, what: str, axes: int) -> Ints:
    numbers = reals(values, what)
    if numbers.ndim != axes or not ((np.abs(numbers) < 2**53) & (numbers == numbers.round())).all():
        raise InvalidModelError(f"{what} must be a {axes}-dimensional array of whole numbers")
    return numbers.astype(np.int64)


def constants(values: Any, what: str) -> Floats:
    """A copy of numbers that no gradient reaches."""
    if getattr(values, "requires_grad", False):
        raise InvalidModelError(f"no gradient reaches {what}; detach it, or give the full table")
    return reals(values, what).copy()


def check_structure(
    cardinalities: Ints,
    edge_start: Ints,
    edge_variable: Ints,
    line: LineOf | None = None,
    is_table: Flags | bool = True,
) -> None:
    """Raise unless every variable has a state and every scope lists distinct, known variables.

    For a model from a file, `line` finds a factor's scope in it.
    """
    num_variables = len(cardinalities)
    if num_variables == 0:
        raise InvalidModelError("the model has no variables")
    if cardinalities.min() < 1:
        variable = cardinalities.argmin()
        raise InvalidModelError(f"variable {variable} has {cardinalities[variable]} states")
    if (total := cardinalities.sum(dtype=float)) > MAX_STATES:
        raise TooLargeError(
            f"the model has {total:,.0f} states in all; the limit is {MAX_STATES:,}"
        )
    arities = np.diff(edge_start) * is_table
    if arities.max(initial=0) > MAX_ARITY:
        factor = arities.argmax()
        raise TooLargeError(
            f"{_place(line, factor)}factor {factor} has {arities[factor]} variables; "
            f"the limit is {MAX_ARITY}"
        )

    edge_factor = owners(edge_start)
    unknown = (edge_variable < 0) | (edge_variable >= num_variables)
    if unknown.any():
        factor = edge_factor[unknown][0]
        variable = edge_variable[unknown][0]
        raise InvalidModelError(
            f"{_place(line, factor)}factor {factor} names variable {variable}, "
            f"but the variables are 0 to {num_variables - 1}"
        )
    pairs = np.sort(edge_factor * num_variables + edge_variable)
    repeated = pairs[1:][pairs[1:] == pairs[:-1]]
    if len(repeated):
        factor, variable = divmod(repeated[0], num_variables)
        raise InvalidModelError(
            f"{_place(line, factor)}factor {factor} names variable {variable} twice"
        )


def directed_cycle(parents: Iterable[Iterable[int]]) -> list[int]:
    """Given each variable's parents, a path that returns to its start. Empty if there is none."""
    try:
        graphlib.TopologicalSorter(dict(enumerate(parents))).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def check_values(domain: Domain, factors: Factors, line: LineOf | None = None) -> None:
    """For a model from a file, `line` finds an entry in it."""
    log_table = factors.log_table

    def refuse(entry: int, fault: str) -> InvalidModelError:
        table = np.searchsorted(factors.entry_start, entry, "right") - 1
        factor = int(factors.one_per_table()[1][table])
        names = [domain.variables[at] for at in factors.scope(factor) if at < len(domain)]
        return InvalidModelError(f"{_place(line, entry)}factor {factor}, over {names}, {fault}")

    allowed = (np.abs(log_table) <= MAX_LOG_VALUE) | np.isneginf(log_table)
    if not allowed.all():
        entry = allowed.argmin()
        fault = "a negative, NaN or infinite entry"
        if np.isfinite(log_table[entry]):
            fault = f"a log value beyond {MAX_LOG_VALUE:g}; write -inf for a zero"
        raise refuse(int(entry), f"has {fault}")
    if (empty := np.isneginf(factors.table_maxima())).any():
        raise refuse(factors.first_entries[empty.argmax()], "is zero everywhere")


def _place(line: LineOf | None, item: int | np.integer) -> str:
    return "" if line is None else f"line {line(int(item))}: "

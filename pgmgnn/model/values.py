"""Taking in the numbers that users give."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from pgmgnn.errors import InvalidModelError
from pgmgnn.model.arrays import Floats, Ints

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor

ArrayOrTensor: TypeAlias = "ArrayLike | Tensor"

MAX_LOG_VALUE = 1e100  # far enough below float64's limit that sums cannot overflow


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

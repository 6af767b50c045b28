"""Remembering what depends only on a model's structure.

Queries that observe the same variables leave the same structure, and so does each step of learning.
A plan often costs more than its numbers do.
"""

import threading
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from pgmgnn.model.factors import Factors

Function = TypeVar("Function", bound=Callable[..., Any])

_CAPACITY, _BYTES_PER_ITEM = 2**27, 2**15  # so that small items too are bounded in number
_MOST_EDGES = 400_000


class BoundedCache:
    """Forgets what was used longest ago, once its arrays pass a number of bytes."""

    def __init__(self, capacity: int) -> None:
        # Ctrl-C can land while a key is being hashed, which would leave an `OrderedDict` broken.
        self._items: dict[Hashable, tuple[Any, int]] = {}
        self._capacity = self._room = capacity
        self._lock = threading.Lock()

    def clear(self) -> None:
        with self._lock:
            self._room = self._capacity
            self._items.clear()

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Two threads may both make a value. Neither waits for the other."""
        with self._lock:
            if (item := self._items.pop(key, None)) is not None:
                self._items[key] = item
                return item[0]
        value = make()
        size = _BYTES_PER_ITEM + _bytes_in((key, value))
        with self._lock:
            if key not in self._items:
                self._items[key], self._room = (value, size), self._room - size
            while self._room < 0 and self._items:
                self._room += self._items.pop(next(iter(self._items)))[1]
        return value


PLANS = BoundedCache(_CAPACITY)


def per_structure(function: Function) -> Function:
    """For a function of hashable arguments and of a model, whose values it must not look at.

    Nothing may write to what it returns.
    """

    @wraps(function)
    def call(factors: Factors, *arguments: Any) -> Any:
        if len(factors.edge_variable) > _MOST_EDGES:
            return function(factors, *arguments)
        arrays = factors.state_start, factors.edge_start, factors.edge_variable
        key = function, *(array.tobytes() for array in arrays), *arguments
        return PLANS.get(key, lambda: function(factors, *arguments))

    return cast(Function, call)


def _bytes_in(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if hasattr(value, "__dataclass_fields__"):
        value = tuple(vars(value).values())
    if isinstance(value, tuple):
        return sum(map(_bytes_in, value))
    return len(value) if isinstance(value, bytes) else 0

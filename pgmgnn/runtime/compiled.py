"""Kernels: functions that numba compiles on first use. Until then, numba is not even imported."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar, cast

import numpy as np

from pgmgnn.runtime.budget import off_the_clock
from pgmgnn.runtime.signals import HeldSignals

Function = TypeVar("Function", bound=Callable[..., object])

# Kernels release the GIL, and divide by zero as NumPy does, without a test.
_OPTIONS = {"nogil": True, "error_model": "numpy"}

_NUMBERS = None, bool, int, float, tuple[int, int], tuple[int, float], tuple[float, float]

_is_interpreting = ContextVar("is_interpreting", default=False)


def kernel(function: Function) -> Function:
    """Compile a function on first use, and cache it on disk.

    Kernels start no threads. numba's own `parallel=True` aborts the process under its default
    fallback layer when two threads enter at once, as pgmpy's `predict` does.
    """
    return cast(Function, Kernel(function))


def inlined(function: Function) -> Function:
    """Mark a few lines of arithmetic that kernels use. Their multiplies and adds may fuse."""
    return cast(Function, Kernel(function, forceinline=True, fastmath={"contract"}))


def borrowing(function: Function) -> Function:
    """Mark a step of a kernel that neither allocates nor returns an array.

    numba then counts no references there. For a short step that is given a named tuple of many
    arrays, the counting takes longer than the work.
    """
    return cast(Function, Kernel(function, forceinline=True, borrows=True))


@contextmanager
def interpreting() -> Iterator[None]:
    """Run kernels as plain Python. For one tiny job, that is quicker than loading numba."""
    token = _is_interpreting.set(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _is_interpreting.reset(token)


class Kernel:
    """A function and numba's options for it. Python and other kernels can both call it."""

    def __init__(self, function: Callable[..., object], **options: object) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.options = _OPTIONS | options
        # numba hands back a number without running Python code, in which a signal could land.
        # Such kernels are the ones that loops call, and holding signals takes some microseconds.
        self._returns_objects = function.__annotations__.get("return", object) not in _NUMBERS

    def __call__(self, *arguments: object, **keywords: object) -> object:
        if _is_interpreting.get():
            return self.function(*arguments, **keywords)
        if self._returns_objects:
            with HeldSignals():
                return self.dispatcher(*arguments, **keywords)
        return self.dispatcher(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self.function.__qualname__

    @functools.cached_property
    def dispatcher(self) -> Callable[..., object]:
        """numba's object, which compiles or loads the code for each set of argument types."""
        with HeldSignals(), off_the_clock():
            from pgmgnn.runtime.compiler import for_python

            return for_python(self)

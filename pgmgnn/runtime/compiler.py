"""How numba is set up: its options, and a second process that compiles meanwhile."""

import atexit
import gc
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from pgmgnn.runtime.budget import PAUSES
from pgmgnn.runtime.kernel_cache import KernelCache

_PACKAGE = Path(__file__).parents[1]
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

_helpers: dict[str, subprocess.Popen[bytes]] = {}  # by the modules whose kernels each compiles


def for_python(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    if helper := _helpers.get(function.__module__):
        helper.wait()
    compiled = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache is writable
        compiled._cache = KernelCache(function)
    return compiled


def for_kernels(function: Callable[..., Any], options: dict[str, Any]) -> tuple[Any, Any]:
    """With its type. It has no code to unpack Python's arguments, which is slow to compile."""
    compiled = numba.njit(no_cpython_wrapper=True, **_OPTIONS, **options)(function)
    return compiled, numba.typeof(compiled)


@cache
def compile_aside(job: Callable[[], object], *kernels: Any) -> None:
    """If these kernels are not in the cache, run `job` in another process, and let them wait.

    numba compiles only one thing at a time in each process.
    """
    with suppress(RuntimeError, OSError):
        if numba.config.NUMBA_NUM_THREADS > 1 and KernelCache(kernels[-1].__wrapped__).is_empty:
            program = f"from {job.__module__} import {job.__name__} as job; job()"
            helper = subprocess.Popen(
                [sys.executable, "-c", program],
                cwd=_PACKAGE.parent,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # if it fails, this process compiles and reports
            )
            _helpers.update((one.__module__, helper) for one in kernels)
            atexit.register(helper.kill)


class _WhileLocked(event.Listener):
    """numba holds its compiler's lock to compile a kernel, and to load one from the cache.

    Budgets stand still then. So does the cycle collector, which would search torch's objects again
    and again.
    """

    def __init__(self) -> None:
        self._collected: list[bool] = []

    def on_start(self, _: event.Event) -> None:
        PAUSES.start()
        self._collected.append(gc.isenabled())
        gc.disable()

    def on_end(self, _: event.Event) -> None:
        if not self._collected:  # the lock was taken before this listened
            return
        if self._collected.pop():
            gc.enable()
        PAUSES.end()


event.register("numba:compiler_lock", _WhileLocked())

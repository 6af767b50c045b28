"""How numba is set up for kernels."""

import gc
import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache

import numba
from numba.core import event
from numba.extending import typeof_impl

from pgmgnn.runtime.budget import off_the_clock
from pgmgnn.runtime.compiled import Kernel
from pgmgnn.runtime.kernel_cache import KernelCache
from pgmgnn.runtime.numba_internals import (
    Compiled,
    Signature,
    attach_cache,
    njit_options,
    number_symbols_afresh,
)
from pgmgnn.runtime.signals import HeldSignals, deliver_held_signals

_NOTICE = "pgmgnn is compiling kernels, once for this machine. `pgmgnn compile` does all of them."


def for_python(kernel: Kernel) -> Callable[..., object]:
    """The dispatcher that Python calls, which keeps its code on disk."""
    dispatcher = numba.njit(**njit_options(kernel.options, for_python=True))(kernel.function)
    stored = KernelCache(kernel)

    def load(signature: Signature) -> Compiled | None:
        compiled = stored.load(signature)
        if compiled is None:
            _say_once()
        return compiled

    attach_cache(dispatcher, load, stored.save)
    return dispatcher


@cache
def _for_kernels(kernel: Kernel) -> Callable[..., object]:
    """The dispatcher that other kernels call.

    It has no code to unpack Python's arguments, which is slow to compile.
    """
    return numba.njit(**njit_options(kernel.options, for_python=False))(kernel.function)


@typeof_impl.register(Kernel)
def _type_of_kernel(kernel: Kernel, _: object) -> numba.types.Type:
    return numba.typeof(_for_kernels(kernel))


@cache
def _say_once() -> None:
    if "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty()):
        print(_NOTICE, file=sys.stderr, flush=True)


class _WhileLocked(event.Listener):
    """numba holds its compiler's lock to compile a kernel, and to load one from the cache.

    Budgets stand still then. So does the cycle collector, which would search torch's objects again
    and again. Signals are held, since LLVM calls Python code that must not raise.
    """

    def __init__(self) -> None:
        self._thread = _LockState()

    def on_start(self, _: event.Event) -> None:
        if not self._thread.depth:
            undo = self._thread.undo
            undo.enter_context(HeldSignals())
            undo.enter_context(off_the_clock())
            if gc.isenabled():
                gc.disable()
                undo.callback(gc.enable)
        self._thread.depth += 1

    def on_end(self, _: event.Event) -> None:
        # The lock may have been taken before this began to listen.
        self._thread.depth = max(self._thread.depth - 1, 0)
        if not self._thread.depth:
            self._thread.undo.close()


class _LockState(threading.local):
    def __init__(self) -> None:
        self.depth = 0
        self.undo = ExitStack()


class _BetweenPasses(event.Listener):
    """Compiling takes seconds, so Ctrl-C is heard before each of the compiler's passes."""

    def on_start(self, _: event.Event) -> None:
        deliver_held_signals()

    def on_end(self, _: event.Event) -> None:
        pass


number_symbols_afresh()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=number_symbols_afresh)

with suppress(ValueError):  # numba refuses the name of an event that it no longer has.
    event.register("numba:compiler_lock", _WhileLocked())
    event.register("numba:run_pass", _BetweenPasses())

"""Holding back Ctrl-C while numba is at work.

Python runs a signal's handler in whatever Python code comes next. numba calls Python code from C
to hand back a kernel's result, and so does LLVM to load a kernel. Neither expects an exception
there, and the process dies of one. A kernel could not hear the signal anyway, so nothing is lost by
running the handler just after it.

Setting a Python handler also overwrites the system's *action* for that signal, which may be a
handler in C, such as faulthandler's. So the action is read first, and put back.
"""

import ctypes
import os
import signal
import threading

# The wrappers in `signal` turn each handler into an enum, which takes eight times as long.
from _signal import getsignal as get_handler  # type: ignore[import-not-found]
from _signal import signal as set_handler
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

Handler = Callable[[int, FrameType | None], object]

# Programs raise from these to cancel or time out a call. Ctrl-C is restored last.
_SIGNALS = [
    int(getattr(signal, name)) for name in ("SIGALRM", "SIGTERM", "SIGINT") if hasattr(signal, name)
]

# C's `struct sigaction` is never looked into, so this only has to be large enough on any system.
_Action = ctypes.c_char * 256
_sigaction = ctypes.PyDLL(None).sigaction if os.name == "posix" else lambda *_: 0


def _replace_handler(number: int, handler: Handler) -> None:
    action = _Action()
    _sigaction(number, None, action)
    try:
        set_handler(number, handler)
    finally:
        _sigaction(number, action, None)


@contextmanager
def restoring_handler(number: int) -> Iterator[None]:
    """Afterwards the signal is handled as before, in Python and in C. Use it in the main thread."""
    handler = get_handler(number)
    action = _Action()
    _sigaction(number, None, action)
    try:
        yield
    finally:
        if handler is not None:  # None stands for one that was set before Python started.
            set_handler(number, handler)
        _sigaction(number, action, None)


class HeldSignals:
    """A context in which signals wait. Their handlers run when it ends."""

    __slots__ = ("_is_holding", "_waiting", "handlers")

    def __enter__(self) -> None:
        self.handlers: dict[int, Handler] = {}
        self._waiting: list[int] = []
        self._is_holding = False
        for number in _SIGNALS:
            handler = get_handler(number)
            if callable(handler):
                self.handlers[number] = handler
                try:
                    _replace_handler(number, self)
                except ValueError:  # This is not the main thread, so no handler runs here.
                    self.handlers.clear()
                    return
        self._is_holding = True

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self._is_holding:
            self._waiting.append(number)
        else:
            self.handlers[number](number, frame)

    def __exit__(self, *_: object) -> None:
        try:
            for number, handler in self.handlers.items():
                _replace_handler(number, handler)
        finally:
            self._is_holding = False
        if self._waiting:
            self.deliver()

    def deliver(self) -> None:
        """Run the handlers of the signals that have come so far."""
        while self._waiting:
            number = self._waiting.pop(0)
            self.handlers[number](number, None)


def deliver_held_signals() -> None:
    """Run the handlers now. Long work calls this wherever an exception can do no harm."""
    if threading.current_thread() is threading.main_thread():
        for number in _SIGNALS:
            # A signal passes from the innermost context to the outermost.
            held = get_handler(number)
            while isinstance(held, HeldSignals):
                held.deliver()
                held = held.handlers[number]

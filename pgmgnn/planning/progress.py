"""Showing that a long call is alive: a count of its rows, or else the time that it has taken."""

import sys
import threading
import time
from contextvars import ContextVar
from types import TracebackType
from typing import Self

_QUIET_SECONDS = 1.5  # A shorter call shows nothing.
_REFRESH_SECONDS = 0.5

_current: ContextVar["Progress | None"] = ContextVar("progress", default=None)


class Progress:
    """The display of one call. A thread draws it, since one step of the work may take seconds.

    A count shows wherever stderr leads. A bare clock shows only in a terminal or a notebook.
    """

    def __init__(self, show: bool, total: int | None = None, unit: str = "rows") -> None:
        self._show = show
        self._total = total
        self._unit = unit
        self._done = 0
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        self._began = time.monotonic()
        # A call that is made by another leaves the display to that one.
        self._token = _current.set(_current.get() or self)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        _current.reset(self._token)
        if self._thread is not None:
            self._has_ended.set()
            self._thread.join()

    def advance(self, count: int) -> None:
        self._done += count

    def _start(self) -> None:
        if self._show and self._thread is None and (self._total is not None or _has_a_reader()):
            self._has_ended = threading.Event()
            self._thread = threading.Thread(target=self._draw, daemon=True)
            self._thread.start()

    def _draw(self) -> None:
        if self._has_ended.wait(self._began + _QUIET_SECONDS - time.monotonic()):
            return
        from tqdm import tqdm

        layout = "pgmgnn is working: {elapsed}" if self._total is None else None
        with tqdm(total=self._total, unit=f" {self._unit}", bar_format=layout, leave=False) as bar:
            if bar.disable:  # TQDM_DISABLE is set.
                return
            bar.start_t -= time.monotonic() - self._began
            while True:
                bar.n = self._done
                bar.refresh()
                if self._has_ended.wait(_REFRESH_SECONDS):
                    return


def expect_a_wait() -> None:
    """The executor calls this before work that may be slow, so a quick call starts no thread."""
    if (progress := _current.get()) is not None:
        progress._start()


def _has_a_reader() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())

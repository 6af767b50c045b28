"""Compiled kernels on disk, each in a file that is named after all that its code depends on.

A name never changes its meaning, so there is no index to keep in step, and a file that is missing
or unreadable costs only a compilation.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from pgmgnn.runtime.files import write_atomically

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from pgmgnn\.([\w.]+) import", re.MULTILINE)
# Kernels take their thresholds as arguments, so the table of costs is no part of their code.
_NOT_COMPILED = {"costs", "runtime.budget"}
_NOTICE = "pgmgnn is compiling kernels, once for this machine. `pgmgnn compile` does all of them."


class KernelCache(FunctionCache):
    """numba watches only a kernel's own file, but compiles in all that the kernel calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        shared = numba.config.CACHE_DIR
        self._folder = Path(shared, "pgmgnn") if shared else Path(self.cache_path)
        digest = sources_digest(Path(function.__code__.co_filename))
        self._stem = f"{function.__module__}.{function.__name__}-{digest[:16]}"

    @property
    def is_empty(self) -> bool:
        return not any(self._folder.glob(f"{self._stem}-*"))

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):
            stored = self._file(signature, context.codegen()).read_bytes()
            return self._impl.rebuild(context, pickle.loads(stored))
        _say_once()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            if self._impl.check_cachable(result):
                self._folder.mkdir(parents=True, exist_ok=True)
                content = dumps(self._impl.reduce(result))
                write_atomically(self._file(signature, result.codegen), content)

    def _file(self, signature: Any, codegen: Any) -> Path:
        target = signature, codegen.magic_tuple(), numba.__version__, sys.implementation.cache_tag
        return (
            self._folder / f"{self._stem}-{hashlib.sha256(str(target).encode()).hexdigest()[:16]}"
        )


@cache
def _say_once() -> None:
    if "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty()):
        print(_NOTICE, file=sys.stderr, flush=True)


@cache
def sources_digest(file: Path) -> str:
    """A hash of this file, and of every file of the package that its imports lead to."""
    text = file.read_text(encoding="utf-8")
    names = [name for name in _IMPORT.findall(text) if name not in _NOT_COMPILED]
    imported = [_PACKAGE / f"{name.replace('.', '/')}.py" for name in names]
    digests = [sources_digest(other) for other in imported if other.is_file()]
    return hashlib.sha256("".join([text, *digests]).encode()).hexdigest()

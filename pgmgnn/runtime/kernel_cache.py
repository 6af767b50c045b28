"""Compiled kernels on disk, each in a file that is named after all that its code depends on.

A name never changes its meaning, so there is no index to keep in step. A file that is missing,
damaged or unreadable costs only a compilation.
"""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import llvmlite
import numba

from pgmgnn.runtime import numba_internals
from pgmgnn.runtime.compiled import Kernel
from pgmgnn.runtime.files import write_atomically
from pgmgnn.runtime.fingerprint import digest, fingerprint
from pgmgnn.runtime.numba_internals import Compiled, Processor, Signature

# The wheel's build puts its kernels here.
PREBUILT = Path(__file__).with_name("prebuilt")

_CHECKSUM_BYTES = 32
_X86_64_V3 = "avx avx2 bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse4.2 ssse3 xsave"


class KernelCache:
    """The files of one kernel: one for each processor and each set of argument types."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def load(self, signature: Signature) -> Compiled | None:
        """The stored code for these argument types, or None if there is none to be had."""
        for file in self._files(_describe_types(signature)):
            with suppress(Exception):
                stored = file.read_bytes()
                content = stored[_CHECKSUM_BYTES:]
                # LLVM would load damaged machine code without a word.
                if stored[:_CHECKSUM_BYTES] == _checksum(file.name, content):
                    return numba_internals.from_bytes(content)
        return None

    def save(self, signature: Signature, compiled: Compiled) -> None:
        """Store the code in the first folder that can be written, if any can."""
        name = self._name(numba_internals.processor(), _describe_types(signature))
        content = numba_internals.to_bytes(compiled)
        for folder in cache_folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                write_atomically(folder / name, _checksum(name, content) + content)
                return

    @property
    def is_empty(self) -> bool:
        """Whether no code is stored for any argument types."""
        with suppress(Exception):
            return not any(any(file.parent.glob(file.name)) for file in self._files("*"))
        return True

    def _files(self, types: str) -> Iterator[Path]:
        """Where to look. Code for this very processor comes before code for its family."""
        host = numba_internals.processor()
        for processor in dict.fromkeys([host, portable(host)]):
            for folder in [*cache_folders(), PREBUILT]:
                yield folder / self._name(processor, types)

    def _name(self, processor: Processor, types: str) -> str:
        tools = sys.implementation.cache_tag, getattr(sys, "abiflags", "")
        versions = numba.__version__, llvmlite.__version__
        key = digest(self._fingerprint, processor, tools, versions, numba_internals.settings())
        return f"{self._kernel.function.__name__.strip('<>')}-{key}-{types}"

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self._kernel)


def cache_folders() -> list[Path]:
    """Where kernels are kept, in order of preference."""
    folders = [Path(__file__).with_name("__pycache__") / "kernels"]
    if numba.config.CACHE_DIR:
        folders.insert(0, Path(numba.config.CACHE_DIR, "pgmgnn"))
    with suppress(RuntimeError):  # The user may have no home.
        folders.append(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pgmgnn"))
    return folders


def portable(host: Processor) -> Processor:
    """The family that a wheel's kernels are compiled for, or the host itself if it is in none.

    An image is often built on one machine and run on another, so a wheel uses only the
    instructions that nearly all processors of its architecture have.
    """
    architecture = host.triple.partition("-")[0]
    if architecture in ("aarch64", "arm64"):
        return Processor(host.triple, "generic", "")
    features = host.features.split(",")
    if architecture == "x86_64" and all(f"+{name}" in features for name in _X86_64_V3.split()):
        return Processor(host.triple, "x86-64-v3", "")
    return host


def _describe_types(signature: Signature) -> str:
    """A hash of the types. Their own text leaves out the names of a named tuple's fields."""

    def describe(kind: numba.types.Type) -> object:
        members = kind.types if isinstance(kind, numba.types.BaseTuple) else ()
        return str(kind), getattr(kind, "fields", None), [describe(member) for member in members]

    return digest(*map(describe, signature))


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()

"""Compiled kernels on disk, each in a file that is named after all that its code depends on.

A name never changes its meaning, so there is no index to keep in step. A file that is missing,
damaged or not to be trusted costs only a compilation.
"""

import hashlib
import os
import stat
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import llvmlite
import numba

from pgmgnn.runtime import numba_internals
from pgmgnn.runtime.compiled import Kernel
from pgmgnn.runtime.fingerprint import digest, fingerprint
from pgmgnn.runtime.numba_internals import Compiled, Processor, Signature

# The wheel's build puts its kernels here.
PREBUILT = Path(__file__).resolve().with_name("prebuilt")

_X86_64_V3 = "avx avx2 bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse4.2 ssse3 xsave"


class KernelCache:
    """The files of one kernel: one for each processor and each set of argument types."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def load(self, signature: Signature) -> Compiled | None:
        """The code for these argument types, from the wheel or else from the user's cache."""
        host = numba_internals.processor()
        with suppress(Exception):
            return _read(PREBUILT / self._name(portable(host), signature))
        with suppress(Exception):
            return _read(cache_folder() / self._name(host, signature))
        return None

    def save(self, signature: Signature, compiled: Compiled) -> None:
        """Store the code in the user's cache. A reader that comes too soon finds it damaged."""
        file = cache_folder() / self._name(numba_internals.processor(), signature)
        content = numba_internals.to_bytes(compiled)
        file.parent.mkdir(parents=True, exist_ok=True)
        # What is there may be somebody else's, or a link, so it is never written through.
        file.unlink(missing_ok=True)
        with open(file, "xb", opener=_open_safely) as stream:
            stream.write(_checksum(file.name, content) + content)

    def _name(self, processor: Processor, signature: Signature) -> str:
        tools = sys.implementation.cache_tag, getattr(sys, "abiflags", "")
        versions = numba.__version__, llvmlite.__version__
        key = digest(self._fingerprint, processor, tools, versions, numba_internals.settings())
        return f"{self._kernel.function.__name__.strip('<>')}-{key}-{_describe_types(signature)}"

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self._kernel)


def cache_folder() -> Path:
    """Where this user's kernels are kept."""
    parent = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(parent, "pgmgnn")


def portable(host: Processor) -> Processor:
    """The family that a wheel's kernels are compiled for, or the host itself if it is in none.

    An image is often built on one machine and run on another, so a wheel uses only the
    instructions that nearly all processors of its architecture have.
    """
    architecture = host.platform.partition("-")[0]
    if architecture in ("aarch64", "arm64"):
        return Processor(host.platform, "generic", "")
    features = host.features.split(",")
    if architecture == "x86_64" and all(f"+{name}" in features for name in _X86_64_V3.split()):
        return Processor(host.platform, "x86-64-v3", "")
    return host


def _read(file: Path) -> Compiled:
    with open(file, "rb", opener=_open_safely) as stream:
        if not _is_trusted(os.fstat(stream.fileno())):
            raise PermissionError(f"somebody else may have written {file}")
        checksum = stream.read(hashlib.sha256().digest_size)
        content = stream.read()
    # LLVM would load damaged machine code without a word.
    if checksum != _checksum(file.name, content):
        raise ValueError(f"{file} is damaged")
    return numba_internals.from_bytes(content)


def _is_trusted(file: os.stat_result) -> bool:
    """Loading a file runs its code, so it must be as hard to tamper with as this package is."""
    source = Path(__file__).stat()
    user = os.geteuid() if hasattr(os, "geteuid") else source.st_uid
    further_writers = file.st_mode & ~source.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return file.st_uid in (user, source.st_uid) and not further_writers


def _open_safely(path: str, flags: int) -> int:
    """Follow no link, wait on no pipe, and let nobody else write a new file."""
    flags |= getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    return os.open(path, flags, 0o644)


def _describe_types(signature: Signature) -> str:
    """A hash of the types. Their own text leaves out the names of a named tuple's fields."""

    def describe(kind: numba.types.Type) -> object:
        members = kind.types if isinstance(kind, numba.types.BaseTuple) else ()
        return str(kind), getattr(kind, "fields", None), [describe(member) for member in members]

    return digest(*map(describe, signature))


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()

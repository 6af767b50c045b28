"""Compiled kernels on disk, each in a file that is named after all that its code depends on.

A name never changes its meaning, so there is no index to keep in step. A file that is missing,
damaged or not to be trusted costs only a compilation.

The name is a hash of everything that goes into a kernel's machine code.
numba compiles in the kernels that a kernel calls, and the constants that it names. The hash is
taken from those objects as they are loaded. So it is right even if their files have changed since,
and an edit to a comment, or to other code in the same file, costs no compilation.
"""

import enum
import hashlib
import inspect
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, ModuleType

import llvmlite
import numba
import numpy as np

from pgmgnn.runtime import numba_internals
from pgmgnn.runtime.compiled import Kernel
from pgmgnn.runtime.numba_internals import Compiled, Processor, Signature

# The wheel's build puts its kernels here.
PREBUILT = Path(__file__).resolve().with_name("prebuilt")

_X86_64_V3 = "avx avx2 bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse4.2 ssse3 xsave"

_PLAIN_VALUES = (type(None), type(...), int, float, complex, str, bytes, slice, np.dtype)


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


def digest(*parts: object) -> str:
    """A short hash of the text of these parts."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def fingerprint(kernel: Kernel) -> str:
    """The hash of a kernel, with all that it calls and names."""
    parts = []
    for member in with_callees(kernel):
        function = member.function
        parts.append(
            [
                _describe(member),
                _describe(member.options),
                _describe_code(function.__code__, function.__doc__),
                _describe(function.__defaults__),
                _describe(dict(_named_values(member))),
            ]
        )
    return digest(*parts)


def with_callees(kernel: Kernel) -> list[Kernel]:
    """A kernel, and every kernel that it calls, directly or not."""
    found = [kernel]
    for caller in found:
        for _, value in _named_values(caller):
            if isinstance(value, Kernel) and value not in found:
                found.append(value)
    return found


def _named_values(kernel: Kernel) -> Iterator[tuple[str, object]]:
    """The values that a kernel takes from its closure, from its module and from our modules."""
    function = kernel.function
    names = sorted(set(_names(function.__code__)))
    values = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        values[name] = cell.cell_contents
    for name, value in values.items():
        yield name, value
        if isinstance(value, ModuleType) and _is_ours(value.__name__):
            members = vars(value)
            yield from ((f"{name}.{used}", members[used]) for used in names if used in members)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _describe_code(code: CodeType, docstring: str | None = None) -> object:
    constants = [None if constant is docstring else constant for constant in code.co_consts]
    arguments = code.co_varnames[: code.co_argcount]
    return code.co_code, code.co_names, arguments, _describe(constants)


def _describe(value: object) -> object:
    """Plain data whose text is the same in every process, and changes when the value does."""
    if isinstance(value, (*_PLAIN_VALUES, np.generic, enum.Enum)):
        return repr(value)
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, tuple | list):
        return getattr(value, "_fields", None), [_describe(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, dict):
        return [(key, _describe(item)) for key, item in value.items()]
    if isinstance(value, CodeType):
        return _describe_code(value)
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, Kernel):
        return value.function.__module__, value.function.__qualname__
    if isinstance(value, enum.EnumType):
        return _describe(dict(value.__members__))

    module = getattr(value, "__module__", None) or ""
    name = module, value.__name__  # type: ignore[attr-defined]
    if hasattr(value, "_fields"):
        return name, value._fields, _describe(getattr(value, "_field_defaults", None))
    if _is_ours(module):
        # This is an extension of numba, such as the vector type, and any of its file may matter.
        return name, Path(inspect.getfile(sys.modules[module])).read_bytes()
    return name


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "pgmgnn"

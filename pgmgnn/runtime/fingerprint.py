"""A hash of everything that goes into a kernel's machine code.

numba compiles in the kernels that a kernel calls, and the constants that it names. The hash is
taken from those objects as they are loaded. So it is right even if their files have changed since,
and an edit to a comment, or to other code in the same file, costs no compilation.
"""

import enum
import hashlib
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType

import numpy as np

from pgmgnn.runtime.compiled import Kernel

_PLAIN_VALUES = (type(None), type(...), int, float, complex, str, bytes, slice, np.dtype)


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

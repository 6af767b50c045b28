"""Every private name of numba's that this package uses.

numba's own cache notices only changes to a kernel's own file, and cannot be moved to another
folder, so ours takes its place. No name is looked up until it is used, and callers take any error
from here as a cache miss. If numba changes, kernels are still compiled, but no longer kept.
"""

import itertools
import pickle
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numba

Compiled = object  # numba's result of compiling one function for one signature
Signature = tuple[numba.types.Type, ...]


class Processor(NamedTuple):
    """What LLVM makes code for."""

    platform: str  # the architecture and the operating system, such as "arm64-apple-darwin"
    name: str
    features: str  # such as "+avx2,-avx512f"


def processor() -> Processor:
    """This machine's, unless NUMBA_CPU_NAME and its like say otherwise."""
    triple, name, features = numba.core.registry.cpu_target.target_context.codegen().magic_tuple()
    # On macOS the triple ends in the system's version, and an update leaves the code as good.
    return Processor(triple.rstrip("0123456789."), name, features)


def settings() -> list[str]:
    """The values of those of numba's settings that change the code."""
    names = "BOUNDSCHECK", "OPT", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "USING_SVML"
    return [repr(getattr(numba.config, name, None)) for name in names]


def njit_options(options: dict[str, object], *, for_python: bool) -> dict[str, object]:
    """A kernel's options as numba takes them, with no entry point that its callers do not need."""
    public = {name: value for name, value in options.items() if name != "borrows"}
    private = {"no_cfunc_wrapper": True, "no_cpython_wrapper": not for_python}
    if options.get("borrows"):
        private["_nrt"] = False
    with suppress(Exception):
        known = numba.core.cpu.CPUTargetOptions
        return public | {name: value for name, value in private.items() if hasattr(known, name)}
    return public


def number_symbols_afresh() -> None:
    """Keep this process's symbols apart from those in code that other processes have cached.

    numba tells functions of one name apart by a count, which starts from 1 in every process. If two
    of them get the same number, LLVM takes the one that it met first for both.
    """
    with suppress(Exception):
        numba.core.bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(60))


def to_bytes(compiled: Compiled) -> bytes:
    if compiled.library.has_dynamic_globals:  # type: ignore[attr-defined]
        raise ValueError("the code holds addresses, which are right only in this process")
    return numba.core.serialize.dumps(compiled._reduce())  # type: ignore[attr-defined]


def from_bytes(content: bytes) -> Compiled:
    context = numba.core.registry.cpu_target.target_context
    context.refresh()
    return numba.core.compiler.CompileResult._rebuild(context, *pickle.loads(content))


def attach_cache(
    dispatcher: Callable[..., object],
    load: Callable[[Signature], Compiled | None],
    save: Callable[[Signature, Compiled], None],
) -> None:
    """Have a dispatcher try `load` before it compiles, and call `save` afterwards."""
    with suppress(Exception):

        class Cache(numba.core.caching.NullCache):
            def load_overload(self, signature: Signature, *_: object, **__: object) -> object:
                with suppress(Exception):
                    return load(signature)
                return None

            def save_overload(self, signature: Signature, *result: object, **_: object) -> None:
                with suppress(Exception):
                    save(signature, *result)

        dispatcher._cache = Cache()  # type: ignore[attr-defined]

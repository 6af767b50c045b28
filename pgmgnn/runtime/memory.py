"""Refusing work that would not fit in memory, before any of it is allocated."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from pgmgnn.errors import TooLargeError

_ALWAYS_FITS = 2**26
_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# By controller, for versions 2 and 1: the limit, the usage, and the cache that can be given back.
_CGROUP_NAMES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def available_memory() -> int:
    """The bytes left to this process by the machine, its rlimits and its cgroups."""
    return max(0, min([psutil.virtual_memory().available, *_under_rlimits(), *_under_cgroups()]))


def require_memory(needed: float, method: str) -> None:
    """Raise `TooLargeError` unless `needed` more bytes are free. `method` begins the message."""
    if needed > _ALWAYS_FITS and needed > (free := available_memory()):
        raise TooLargeError(
            f"{method} needs about {format_bytes(needed)} of memory for this model, "
            f"and {format_bytes(free)} is free"
        )


@contextmanager
def refusing_without_memory(work: str) -> Iterator[None]:
    """Raise `TooLargeError` in place of a `MemoryError`. It can also decorate a function.

    This catches what an estimate has missed. It does not replace `require_memory`: Linux grants
    more memory than it has, and kills the process that goes on to use it.
    """
    try:
        yield
    except MemoryError as error:
        detail = f" ({error})" if str(error) else ""
        raise TooLargeError(f"{work} needs more memory than is free{detail}") from None


def format_bytes(count: float) -> str:
    units = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB"]
    power = min(int(math.log2(max(count, 1)) // 10), len(units) - 1)
    return f"{count / 1024**power:.4g} {units[power]}"


def _under_rlimits() -> Iterator[int]:
    if hasattr(process := psutil.Process(), "rlimit"):
        used = process.memory_info()
        for resource, size in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - size


def _under_cgroups() -> Iterator[int]:
    """Any group above ours may set the limit. A container sees its own group as the root."""
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else []:
        _, controller, path = line.split(":", 2)
        if controller in _CGROUP_NAMES:
            limit, usage, cache = _CGROUP_NAMES[controller]
            for group in (own := Path(path.lstrip("/")), *own.parents):
                folder = _CGROUPS / controller / group
                with suppress(OSError, ValueError):  # no such group, or its limit is "max"
                    left = int((folder / limit).read_text()) - int((folder / usage).read_text())
                    counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield left + int(counts.get(cache, 0))

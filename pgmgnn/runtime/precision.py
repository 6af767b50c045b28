"""Keeping the caller's torch settings away from the networks, whose weights are float32."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

_lock = threading.Lock()
_defaults: list[torch.dtype] = []  # what each open block found; the first is the caller's own


@contextmanager
def single_precision() -> Iterator[None]:
    """Inside, torch makes float32 tensors on the CPU, and does not autocast.

    All threads share torch's default type, so the last block to close is the one to put it back.
    """
    with ExitStack() as stack:
        with _lock:
            _defaults.append(torch.get_default_dtype())
            stack.callback(_restore)
            torch.set_default_dtype(torch.float32)
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda", "xpu")):
            stack.enter_context(torch.autocast(device, enabled=False))
        # A device context slows every torch call, so it is entered only to undo the caller's.
        if torch.empty(0).device.type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield


def _restore() -> None:
    with _lock:
        torch.set_default_dtype(_defaults.pop())

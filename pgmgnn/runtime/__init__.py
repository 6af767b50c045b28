"""What all the rest runs on: compiling, threads, memory, devices, files and the budget."""

import os
import sys


def _keep_torch_to_one_thread() -> None:
    """A forked child has none of torch's threads, and OpenMP would wait for them for ever.

    torch's own `DataLoader` does the same in its workers.
    """
    torch = sys.modules.get("torch")
    if hasattr(torch, "set_num_threads"):
        torch.set_num_threads(1)  # type: ignore[union-attr]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_torch_to_one_thread)

"""The warm-up jobs must compile, without torch, all that a query can need.

If a test here fails for a new kernel, add a call that reaches it to pgmgnn/engines/warmup.py.
"""

import importlib
import json
import subprocess
import sys
import warnings
from pathlib import Path

import numba
import pytest

ROOT = Path(__file__).parents[2]


class AsInTheBuild:
    """An import hook that hides what the wheel's build does without."""

    @staticmethod
    def find_spec(name, *_):
        if name in ("matplotlib", "pgmpy", "torch", "torch_geometric"):
            raise ModuleNotFoundError(f"the build has no {name}")


def is_helper(kernel):
    """An inlined one has no code of its own to compile."""
    return "forceinline" in kernel.options


def package_kernels():
    from pgmgnn.runtime.compiled import Kernel

    kernels = {}
    for file in sorted((ROOT / "pgmgnn").rglob("*.py")):
        if "\n@kernel\n" in file.read_text(encoding="utf-8"):
            module = importlib.import_module(".".join(file.relative_to(ROOT).with_suffix("").parts))
            own = [value for value in vars(module).values() if isinstance(value, Kernel)]
            kernels |= {
                f"{one.__module__}.{one.__name__}": one for one in own if not is_helper(one)
            }
    return kernels


def signatures(kernels):
    """Those with which Python has called each kernel."""
    return {
        (name, str(signature))
        for name, kernel in kernels.items()
        if "dispatcher" in vars(kernel)
        for signature in kernel.dispatcher.signatures
    }


def ordinary_queries():
    from pgmgnn.engines.named import GNN, VMPNN, Auto, LoopyBP
    from pgmgnn.engines.warmup import grid, network, rows

    spins = GNN(grid(24, 2), replicas=1)
    spins.marginals({2: 1})
    spins.mpe({2: 1})
    spins.sample(5, {2: 1})
    GNN(grid(24, 2), replicas=1).marginals(max_error=0.5)
    GNN(grid(24, 2), replicas=0).marginals()
    VMPNN(grid(12, 3)).mpe(polish=False)
    Auto(grid(16, 2)).marginals()
    LoopyBP(grid(80, 2), max_iterations=2).marginals()
    for engine in Auto(network(12)), Auto(grid(5, 3)), LoopyBP(network(12)):
        engine.marginals({8: 1})
        engine.mpe({8: 1})
        engine.predict_probability(rows(range(6, 11)), False, variables=[3])


def what_the_jobs_miss():
    warnings.simplefilter("ignore")
    sys.meta_path.insert(0, AsInTheBuild)
    from pgmgnn.engines.warmup import JOBS
    from pgmgnn.runtime.fingerprint import with_callees

    kernels = package_kernels()
    numba.config.NUMBA_NUM_THREADS = 1  # as in joblib's workers
    for job in JOBS:
        job()
    compiled = signatures(kernels)
    reached = {callee for name, _ in compiled for callee in with_callees(kernels[name])}

    sys.meta_path.remove(AsInTheBuild)
    numba.config.NUMBA_NUM_THREADS = 2
    ordinary_queries()
    return {
        "kernels": [name for name, kernel in kernels.items() if kernel not in reached],
        "signatures": sorted(signatures(kernels) - compiled),
        "count": len(kernels),
    }


@pytest.fixture(scope="module")
def missed():
    """From a new process, in which no other test has called a kernel."""
    command = [sys.executable, "-m", "tests.engines.test_warmup"]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


def test_the_jobs_reach_every_kernel(missed):
    assert missed["count"] > 50
    assert missed["kernels"] == []


def test_after_the_jobs_ordinary_queries_compile_nothing(missed):
    assert missed["signatures"] == []


if __name__ == "__main__":
    print(json.dumps(what_the_jobs_miss()))

"""The warm-up jobs must compile, without torch, all that a query can need.

If a test here fails for a new kernel, add a call that reaches it to pgmgnn/engines/warmup.py.
"""

import ast
import json
import pkgutil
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


def package_modules():
    for file in sorted((ROOT / "pgmgnn").rglob("*.py")):
        name = ".".join(file.relative_to(ROOT).with_suffix("").parts)
        yield name, ast.parse(file.read_text(encoding="utf-8"))


def is_kernel(node):
    decorators = map(ast.unparse, getattr(node, "decorator_list", []))
    return not {"kernel", "inlined", "borrowing"}.isdisjoint(decorators)


def kernels_that_python_calls():
    """Each needs an entry point of its own, even if another kernel has compiled it in."""
    modules = dict(package_modules())
    kernels = {
        f"{module}.{node.name}"
        for module, tree in modules.items()
        for node in filter(is_kernel, tree.body)
    }
    used = set()
    for module, tree in modules.items():
        nodes = [node for top in tree.body if not is_kernel(top) for node in ast.walk(top)]
        origins = {
            alias.asname or alias.name: f"{node.module}.{alias.name}"
            for node in nodes
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        for node in nodes:
            if isinstance(node, ast.Name | ast.Attribute):
                first, dot, rest = ast.unparse(node).partition(".")
                used.add(origins.get(first, f"{module}.{first}") + dot + rest)
    return {name: pkgutil.resolve_name(name) for name in sorted(kernels & used)}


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

    kernels = kernels_that_python_calls()
    numba.config.NUMBA_NUM_THREADS = 1  # as in joblib's workers
    for job in JOBS:
        job()
    compiled = signatures(kernels)

    sys.meta_path.remove(AsInTheBuild)
    numba.config.NUMBA_NUM_THREADS = 2
    ordinary_queries()
    return {
        "kernels": sorted(kernels.keys() - dict(compiled).keys()),
        "signatures": sorted(signatures(kernels) - compiled),
        "count": len(kernels),
    }


@pytest.fixture(scope="module")
def missed():
    """From a new process, in which no other test has called a kernel."""
    command = [sys.executable, "-m", "tests.engines.test_warmup"]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


def test_the_jobs_compile_every_kernel_that_python_calls(missed):
    assert missed["count"] > 50
    assert missed["kernels"] == []


def test_after_the_jobs_ordinary_queries_compile_nothing(missed):
    assert missed["signatures"] == []


if __name__ == "__main__":
    print(json.dumps(what_the_jobs_miss()))

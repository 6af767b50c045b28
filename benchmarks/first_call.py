"""How long a newcomer waits: whole processes after `pip install .`, against importing pgmpy.

python -m benchmarks.first_call

It installs the package, without its dependencies, in a temporary folder. CPU time counts all
threads and child processes.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[1]
REPEATS = 3
GRID = """
from pgmgnn import GNNInference, ising_model

infer = GNNInference(ising_model("grid", 900, seed=0))
infer.query([0, 1], evidence={2: 1})
infer.map_query(evidence={2: 1})
infer.marginals(evidence={2: 1})
"""


def seconds(site: Path, *arguments: str | Path) -> tuple[float, float]:
    """The CPU time and the elapsed time of a Python process that sees no other kernel cache."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(site / "cache")}
    before = os.times()
    began = time.perf_counter()
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=site, env=environment, capture_output=True, check=True)
    after = os.times()
    user = after.children_user - before.children_user
    system = after.children_system - before.children_system
    return user + system, time.perf_counter() - began


def main() -> None:
    alarm = Path(find_spec("pgmpy").origin).parent / "utils" / "example_models" / "alarm.bif.gz"
    programs = {
        "import pgmpy.inference": ["-c", "import pgmpy.inference"],
        "pgmgnn solve alarm.bif": ["-m", "pgmgnn", "solve", alarm],
        "the grid": ["-c", GRID],
    }
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder)
        install = seconds(site, "-m", "pip", "install", "--no-deps", "--target", site, ROOT)
        prebuilt = site / "pgmgnn" / "runtime" / "prebuilt"
        sizes = [file.stat().st_size for file in prebuilt.iterdir()]
        print(f"the wheel has {len(sizes)} kernels, of {sum(sizes) / 1e6:.1f} MB", flush=True)

        # In turns, so that a slow spell of the machine falls on all alike.
        runs = [[seconds(site, *one) for one in programs.values()] for _ in range(REPEATS)]
        times = dict(zip(programs, map(min, zip(*runs, strict=True)), strict=True))
        missed = [file.name.partition("-")[0] for file in site.glob("cache/pgmgnn/*")]
        print(f"compiled on first use all the same: {', '.join(missed) or 'none'}", flush=True)

        shutil.rmtree(prebuilt)
        shutil.rmtree(site / "cache", ignore_errors=True)
        times["the grid, with no compiled kernels"] = seconds(site, "-c", GRID)
        times["pip install ."] = install

    base_cpu, base_elapsed = times["import pgmpy.inference"]
    for name, (cpu, elapsed) in times.items():
        print(
            f"{name}: {cpu:.1f} s of CPU ({cpu / base_cpu:.2f} times the import), "
            f"{elapsed:.1f} s elapsed ({elapsed / base_elapsed:.2f} times)"
        )


if __name__ == "__main__":
    main()

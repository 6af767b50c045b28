"""Run the benchmarks behind the manual in turn, and keep what each prints in `runs/results`."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

RESULTS = Path("runs/results")
# These report processor time, to which a thread that waits would add.
_ON_ONE_THREAD = "marginals", "learning", "streams", "reading", "tuning", "cui", "granade"
_ONE_THREAD = {"NUMBA_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def commands(uai: Path) -> dict[str, str]:
    """Each result's name, and the benchmark that makes it. The slowest come last."""
    kept = RESULTS / "rows"
    engines = "--engines gnn chains bp --seeds 3 --count 4"
    suites = {"uai": uai / "mar", "wide": uai / "wide", "left-out": "left-out"}
    return {
        "calls": "calls",
        "alone": f"alone left-out {uai / 'mar'} --count 24",
        **{name: f"marginals {suite} {engines}" for name, suite in suites.items()},
        **{
            f"timed-{name}": f"marginals {suite} --time-limits 0.3 --json {kept}-{name}.json"
            for name, suite in suites.items()
        },
        "figures": "figures " + " ".join(f"{kept}-{name}.json" for name in suites),
        **{f"lattices-{part}": f"lattices {part}" for part in ("narrow", "wide", "photographs")},
        **{name: name for name in ("traps", "frames", "learning", "streams", "structured")},
        **{name: name for name in ("reading", "first_call")},
        "speed": f"speed --uai {uai} --patience 20",
        "modes": f"modes {uai}",
        "tuning": "tuning",
        "tuning-large": "tuning --families large_potts",
        "cui": "cui",
        "granade": "granade",
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("uai", type=Path, help="a folder with the UAI models: mar, map and wide")
    parser.add_argument("--only", nargs="+", choices=commands(Path()), help="results to make")
    options = parser.parse_args()
    RESULTS.mkdir(parents=True, exist_ok=True)
    for name, command in commands(options.uai).items():
        result = RESULTS / f"{name}.md"
        # An interrupted run goes on with the first result that it lacks.
        if name in options.only if options.only else not result.exists():
            print(f"python -m benchmarks.{command}", flush=True)
            line = [sys.executable, "-m", *f"benchmarks.{command}".split()]
            settings = os.environ | (_ONE_THREAD if command.startswith(_ON_ONE_THREAD) else {})
            result.write_bytes(subprocess.check_output(line, env=settings))


if __name__ == "__main__":
    main()

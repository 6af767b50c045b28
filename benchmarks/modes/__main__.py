"""The tables of docs/map.md.

The folder holds UAI models and their `.evid` files: in `map/`, with a `scores.csv` that has the
columns `instance`, `published` and `toulbar2_5s`; and in `mar/`, of which the Promedus and linkage
models are used. Each part is kept once it is measured, so `toulbar2` and `fit`, which take one core
each, can run at the same time. The other parts need two quiet cores.
"""

import argparse
from pathlib import Path

from benchmarks.modes import measures, tables, tuned
from benchmarks.reproduction import Workspace


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.modes", description=__doc__)
    parser.add_argument("uai", type=Path)
    parser.add_argument("--peers", default="runs/peers/bin/python", help="a Python with peers.txt")
    parser.add_argument("--folder", type=Path, default=Path("runs/modes"), help="for the results")
    parser.add_argument("--only", nargs="+", default=[], metavar="PART", help="print no tables")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    workspace, paths = Workspace(options.folder, quick=False), measures.uai_paths(options.uai)
    parts = {
        "toulbar2": (measures.toulbar2, paths, options.peers),
        "fit": (measures.fitted,),
        "families": (tuned.on_families,),
        "fixed": (measures.on_files, paths, measures.FIXED),
        "timed": (measures.on_files, paths, measures.TIMED),
        "left-out": (measures.on_left_out,),
    }
    found = {name: workspace.once(name, *parts[name]) for name in options.only or parts}
    if not options.only:
        workspace.publish(tables.sections(found, options.uai / "map" / "scores.csv"))


if __name__ == "__main__":
    main()

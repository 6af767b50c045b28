import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from pgmgnn import Count, FactorModel, Potts, TooLargeError, read_model
from pgmgnn.runtime import memory
from pgmgnn.runtime.memory import available_memory, require_memory

VERSION_2 = {
    "job/memory.max": "9000",
    "job/memory.current": "5000",
    "job/memory.stat": "anon 4500\ninactive_file 300",
    "job/step/memory.max": "max",
    "job/step/memory.current": "100",
    "job/step/memory.stat": "inactive_file 0",
}
VERSION_1_IN_A_CONTAINER = {
    "memory/memory.limit_in_bytes": "9000",
    "memory/memory.usage_in_bytes": "5000",
    "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 300",
}


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        ("0::/job/step", VERSION_2),
        ("5:cpu,cpuacct:/\n4:memory:/docker/a:b", VERSION_1_IN_A_CONTAINER),
    ],
)
def test_a_cgroup_above_the_process_limits_it(memberships, files, tmp_path, monkeypatch):
    for name, text in (files | {"cgroup": memberships}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert available_memory() == 4300


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize(("name", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_work_past_an_rlimit_is_refused(name, used):
    process, resource = psutil.Process(), getattr(psutil, name)
    before = process.rlimit(resource)
    process.rlimit(resource, (getattr(process.memory_info(), used) + 2**28, before[1]))
    try:
        require_memory(2**27, "half")
        with pytest.raises(TooLargeError, match="twice needs about 512 MiB"):
            require_memory(2**29, "twice")
    finally:
        process.rlimit(resource, before)


def read(name, text):
    Path(name).write_text(text)
    return read_model(name)


def default_rows(parents):
    names = [f"p{at}" for at in range(parents)]
    nodes = [f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in [*names, "y"]]
    priors = [f"probability ({name}) {{ table 0.5, 0.5; }}" for name in names]
    child = f"probability (y | {', '.join(names)}) {{ default 0.5, 0.5; }}"
    return "\n".join(["network n {}", *nodes, *priors, child])


LARGE = {
    "Potts": lambda: FactorModel.pairwise(np.zeros((2, 50_000)), [(0, 1)], Potts(1)),
    "states": lambda: FactorModel.from_factors([150_000_000], [], []),
    "a view": lambda: FactorModel.from_factors(
        [50_000] * 2, [(0, 1)], [np.broadcast_to(0.0, (50_000, 50_000))]
    ),
    "views on edges": lambda: FactorModel.pairwise(
        np.zeros((2, 1000)), [(0, 1)] * 5000, np.broadcast_to(0.0, (5000, 1000, 1000))
    ),
    "many counts": lambda: FactorModel.from_factors(
        [2] * 100, [range(100)] * 2000, [Count(np.arange(101)) for _ in range(2000)]
    ),
    "UAI states": lambda: read("m.uai", "MARKOV 1 150000000 0"),
    "FG zeros": lambda: read("m.fg", "1 2 0 1 7000 7000 1 0 1"),
    "default rows": lambda: read("m.bif", default_rows(24)),
}


@pytest.mark.parametrize("build", LARGE.values(), ids=LARGE)
def test_a_model_past_the_free_memory_is_refused_before_it_is_made(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(memory, "available_memory", lambda: 2**26)
    with pytest.raises(TooLargeError, match="needs about"):
        build()


def test_an_allocation_that_no_estimate_foresaw_is_a_refusal_too():
    petabytes_as_floats = np.broadcast_to(0, (2**25, 2**25))
    with pytest.raises(TooLargeError, match="building the model needs more memory"):
        FactorModel.pairwise(petabytes_as_floats, [], Potts(1))

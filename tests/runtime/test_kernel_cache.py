import itertools
import os
import sys
from pathlib import Path
from types import ModuleType

import numba
import pytest

from pgmgnn.runtime import kernel_cache, numba_internals
from pgmgnn.runtime.kernel_cache import fingerprint
from pgmgnn.runtime.numba_internals import Processor

SOURCE = '''
from typing import NamedTuple

import numpy as np

from pgmgnn.runtime.compiled import inlined, kernel

OFFSET = 1
TABLE = np.array([10, 20])

class Pair(NamedTuple):
    left: int
    right: int

@kernel
def inner(index, scale=1):
    """Help."""
    return TABLE[index] * scale + OFFSET

@kernel
def outer(index):
    return Pair(inner(index), 0).left

@kernel
def left_of(pair):
    return pair.left
'''


@pytest.fixture
def load(empty_cache, monkeypatch):
    """Imports the source afresh, as a new process would."""

    def load(old="", new=""):
        assert old in SOURCE
        module = ModuleType("sample_kernels")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(SOURCE.replace(old, new), vars(module))
        return module

    return load


def run(module):
    """The answer, and whether its code came from a file."""
    return module.outer(1), bool(module.outer.dispatcher.stats.cache_hits)


def test_a_kernel_is_compiled_again_only_when_its_code_changes(load):
    assert run(load()) == (21, False)
    assert run(load()) == (21, True)
    assert run(load('"""Help."""', '"""More help."""\n    # A remark.')) == (21, True)
    assert run(load("OFFSET = 1", "OFFSET = 2")) == (22, False)
    assert run(load()) == (21, True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("OFFSET = 1", "OFFSET = 1.0"),
        ("[10, 20]", "[10, 30]"),
        ("scale=1", "scale=2"),
        ("scale + OFFSET", "scale - OFFSET"),
        ("@kernel\ndef inner", "@inlined\ndef inner"),
        ("left: int\n    right: int", "right: int\n    left: int"),
    ],
)
def test_the_fingerprint_covers_all_that_a_callee_uses(load, old, new):
    assert fingerprint(load().outer) == fingerprint(load().outer)
    assert fingerprint(load().outer) != fingerprint(load(old, new).outer)


def test_code_from_two_processes_is_not_confused_under_one_name(load, monkeypatch):
    identity = numba.core.bytecode.FunctionIdentity
    run(load())
    assert next(identity._unique_ids) > 10**6

    def in_a_new_process(leaf):
        monkeypatch.setattr(identity, "_unique_ids", itertools.count(1))
        numba_internals.number_symbols_afresh()
        # LLVM cannot inline a recursive function, so the caller finds it by name.
        body = f"if index < 1: return {leaf}\n    return inner(index - 1) * inner(index - 2)"
        return run(load("return TABLE[index] * scale + OFFSET", body))

    assert [in_a_new_process(leaf) for leaf in (5, 6, 5)] == [(25, False), (36, False), (25, True)]


def test_the_fields_of_an_argument_are_part_of_the_name(load):
    for module in load(), load("left: int\n    right: int", "right: int\n    left: int"):
        assert module.left_of(module.Pair(left=1, right=2)) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:900] + bytes(200) + content[1100:],
    ],
)
def test_a_damaged_file_is_a_miss_and_is_replaced(load, empty_cache, damage):
    run(load())
    (file,) = empty_cache.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert run(load()) == (21, False)
    assert run(load()) == (21, True)


def hand_to_another_user(file):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    os.chown(file, 54321, -1)


def move_behind_a_link(file):
    file.symlink_to(file.rename(file.parents[1] / "elsewhere"))


@pytest.mark.skipif(os.name != "posix", reason="needs owners and modes")
@pytest.mark.parametrize(
    "tamper",
    [
        hand_to_another_user,
        move_behind_a_link,
        lambda file: file.chmod(0o666),
        lambda file: file.unlink() or os.mkfifo(file),
    ],
)
def test_a_file_that_another_may_have_written_is_a_miss_and_is_replaced(load, empty_cache, tamper):
    run(load())
    (file,) = empty_cache.iterdir()
    tamper(file)
    assert run(load()) == (21, False)
    assert not file.is_symlink()
    assert run(load()) == (21, True)


def test_what_a_user_writes_under_any_umask_is_loaded(load):
    before = os.umask(0)
    try:
        assert [run(load()), run(load())] == [(21, False), (21, True)]
    finally:
        os.umask(before)


def test_with_nowhere_to_write_a_kernel_still_runs(load, empty_cache):
    empty_cache.touch()
    assert [run(load()), run(load())] == [(21, False)] * 2


@pytest.mark.parametrize(
    "name",
    [
        "numba.core.compiler.CompileResult._reduce",
        "numba.core.compiler.CompileResult._rebuild",
        "numba.core.caching.NullCache",
        "numba.core.codegen.CPUCodegen.magic_tuple",
    ],
)
def test_a_change_in_numba_costs_only_the_cache(load, monkeypatch, name):
    monkeypatch.delattr(name)
    assert [run(load()), run(load())] == [(21, False)] * 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("numba.__version__", "0.1"),
        ("llvmlite.__version__", "0.1"),
        ("sys.implementation.cache_tag", "cpython-27"),
        ("numba.config.BOUNDSCHECK", 1),
        (f"{numba_internals.__name__}.processor", lambda: Processor("s390x-linux", "z13", "")),
    ],
)
def test_code_for_other_tools_or_processors_is_not_loaded(load, monkeypatch, name, value):
    run(load())
    cache = kernel_cache.KernelCache(load().outer)
    assert cache.load((numba.int64,)) is not None
    monkeypatch.setattr(name, value)
    assert cache.load((numba.int64,)) is None


def test_an_update_of_macos_keeps_the_code(monkeypatch):
    def under(triple):
        magic = "numba.core.codegen.CPUCodegen.magic_tuple"
        monkeypatch.setattr(magic, lambda _: (triple, "apple-m1", ""))
        return numba_internals.processor()

    assert under("arm64-apple-darwin23.4.0") == under("arm64-apple-darwin24.1.0")
    assert under("arm64-apple-darwin23.4.0") != under("aarch64-unknown-linux-gnu")


def test_portable_code_is_only_for_processors_with_all_its_instructions():
    features = "+avx,+avx2,+bmi,+bmi2,+cx16,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sahf,+sse4.2,+ssse3"
    recent = Processor("x86_64-unknown-linux-gnu", "haswell", f"{features},+xsave,-avx512f")
    old = recent._replace(name="ivybridge", features=recent.features.replace("+avx2", "-avx2"))
    assert kernel_cache.portable(recent).name == "x86-64-v3"
    assert kernel_cache.portable(old) == old
    assert kernel_cache.portable(Processor("arm64-apple-darwin", "apple-m1", "")).name == "generic"


def test_numbas_setting_names_the_folder(monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "elsewhere")
    assert kernel_cache.cache_folder() == Path("elsewhere", "pgmgnn")

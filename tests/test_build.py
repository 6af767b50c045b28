"""The build hook, on a package with the real `runtime/` and one small kernel."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import hatchling
import numba
import pytest
from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename

import hatch_build

ROOT = Path(__file__).parents[1]
MAIN = """
from pgmgnn.sample import seven
print(seven(), len(seven.dispatcher.stats.cache_hits))
"""
SAMPLE = """
from pgmgnn.runtime.compiled import kernel

@kernel
def seven():
    return 7
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    package = folder / "pgmgnn"
    without_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "pgmgnn" / "runtime", package / "runtime", ignore=without_caches)
    for name in "pyproject.toml", "hatch_build.py", "README.md":
        shutil.copy(ROOT / name, folder)
    (package / "__init__.py").write_text('__version__ = "1.0"')
    (package / "__main__.py").write_text(MAIN)
    (package / "sample.py").write_text(SAMPLE)
    monkeypatch.chdir(folder)
    monkeypatch.delenv("PGMGNN_BUILD_KERNELS", raising=False)
    return folder


def kernels_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return [name for name in archive.namelist() if "/prebuilt/" in name]


def test_an_install_uses_the_wheels_kernels_only_where_they_can_run(project, tmp_path):
    wheel = project / hatch_build.build_wheel(str(project))
    (tag,) = parse_wheel_filename(wheel.name)[-1]
    assert tag in set(sys_tags())
    assert "none" not in tag.abi
    assert len(kernels_in(wheel)) == 1

    site = tmp_path / "site"
    shutil.unpack_archive(wheel, site, "zip")
    # A file in the place of the cache folder stops even root from writing.
    unwritable = site / "cache"
    unwritable.touch()
    nowhere = {"NUMBA_CACHE_DIR": str(unwritable)}

    def answer_and_cache_hits(**settings):
        command = [sys.executable, "-m", "pgmgnn"]
        environment = os.environ | nowhere | settings
        return subprocess.check_output(command, cwd=site, env=environment, text=True).split()

    assert answer_and_cache_hits() == ["7", "1"]
    if "x86_64" in tag.platform:
        assert answer_and_cache_hits(NUMBA_CPU_NAME="generic") == ["7", "0"]


def test_if_compiling_fails_the_wheel_is_pure(project):
    (project / "pgmgnn" / "runtime" / "kernel_cache.py").write_text("raise ImportError")
    wheel = project / hatch_build.build_wheel(str(project))
    assert wheel.name.endswith("-py3-none-any.whl")
    assert kernels_in(wheel) == []


def test_an_editable_install_compiles_nothing(project):
    wheel = project / hatch_build.build_editable(str(project))
    assert wheel.name.endswith("-py3-none-any.whl")
    assert not any("numba" in one for one in hatch_build.get_requires_for_build_editable())


def test_building_asks_for_the_users_numba_and_not_for_torch(project, monkeypatch):
    required = hatch_build.get_requires_for_build_wheel()
    assert f"numba=={numba.__version__}" in required
    assert not any(one.startswith(("torch", "pgmpy")) for one in required)

    monkeypatch.setattr(hatch_build.metadata, "distributions", lambda **_: [])
    assert any(one.startswith("numba>=") for one in hatch_build.get_requires_for_build_wheel())


@pytest.mark.parametrize("is_active", [True, False])
def test_under_uv_it_asks_for_the_numba_of_the_target(project, tmp_path, monkeypatch, is_active):
    build = tmp_path / "build"
    target = tmp_path / ("active" if is_active else ".venv")
    for prefix in build, target:
        venv.create(prefix)
    site = Path(sysconfig.get_path("platlib", vars={"platbase": target}))
    (site / "numba-0.61.2.dist-info").mkdir()
    (site / "numba-0.61.2.dist-info" / "METADATA").write_text("Name: numba\nVersion: 0.61.2")

    path = [build / "bin", target / "bin"] if is_active else [build / "bin"]
    as_uv_sets = {"UV": "uv", "PWD": str(project), "PATH": os.pathsep.join(map(str, path))}
    tools = {"PYTHONPATH": str(Path(hatchling.__file__).parents[1])}
    program = "import hatch_build; print(*hatch_build.get_requires_for_build_wheel())"
    command = [build / "bin" / "python", "-c", program]
    assert "numba==0.61.2" in subprocess.check_output(command, env=as_uv_sets | tools, text=True)

"""The build backend: hatchling, with a hook that compiles the kernels into the wheel.

The kernels are compiled by running `pgmgnn compile`. Whatever it does not compile, for any reason,
is compiled on first use. PGMGNN_BUILD_KERNELS=0 skips it, and gives a pure wheel.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path

import hatchling.build
from hatchling.build import *  # noqa: F403
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.requirements import Requirement

# These come to gigabytes, and no kernel needs them.
_NOT_FOR_BUILDING = {"matplotlib", "pgmpy", "torch", "torch-geometric"}

_PRINT_PROCESSOR = """
from pgmgnn.runtime.kernel_cache import portable
from pgmgnn.runtime.numba_internals import processor

target = portable(processor())
print(f"{target.name};{target.features}")
"""


def get_requires_for_build_wheel(config_settings: dict[str, object] | None = None) -> list[str]:
    """What compiling imports. An editable install does not call this, and so does without."""
    required = hatchling.build.get_requires_for_build_wheel(config_settings)
    if not _wants_kernels():
        return required
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    for requirement in map(Requirement, project["dependencies"]):
        if requirement.name in ("numba", "llvmlite"):
            required.append(_as_installed(requirement))
        elif requirement.name not in _NOT_FOR_BUILDING:
            required.append(str(requirement))
    return required


def _as_installed(requirement: Requirement) -> str:
    """Pin a release that the user has, and that the installer will therefore keep.

    An installer builds with the newest of each, and kernels from another numba are never loaded.
    """
    site = [sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    if "UV" in os.environ:
        site.append(sysconfig.get_path("platlib", vars={"platbase": _target_of_uv()}))
    for installed in metadata.distributions(name=requirement.name, path=site):
        is_release = re.fullmatch(r"[\d.]+", installed.version)
        if is_release and installed.version in requirement.specifier:
            return f"{requirement.name}=={installed.version}"
    return str(requirement)


def _target_of_uv() -> Path:
    """uv, unlike pip, builds with a Python of its own, and does not say where it will install.

    So this looks where uv does: at the active environment, a `.venv`, and then the system.
    """
    start = Path(os.environ.get("PWD", "."))
    active = [Path(folder).parent for folder in os.get_exec_path()]
    for prefix in [*active, *(folder / ".venv" for folder in [start, *start.parents])]:
        if prefix != Path(sys.prefix) and (prefix / "pyvenv.cfg").is_file():
            return prefix
    return Path(sys.base_prefix)


class KernelHook(BuildHookInterface):
    _scratch: Path | None = None

    def initialize(self, version: str, build_data: dict) -> None:
        if version == "editable" or not _wants_kernels():
            return
        self._scratch = Path(tempfile.mkdtemp())
        try:
            _compile(Path(self.root), self._scratch)
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"some kernels will be compiled on first use: {error}")
        for file in self._scratch.glob("cache/pgmgnn/*"):
            build_data["force_include"][str(file)] = f"pgmgnn/runtime/prebuilt/{file.name}"
            # The wheel now holds machine code for one Python on one platform.
            build_data["pure_python"] = False
            build_data["infer_tag"] = True

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        if self._scratch is not None:
            shutil.rmtree(self._scratch, ignore_errors=True)


def _wants_kernels() -> bool:
    return os.environ.get("PGMGNN_BUILD_KERNELS") != "0"


def _compile(root: Path, scratch: Path) -> None:
    """Fill `scratch/cache` with kernels for this processor's family."""
    # In a copy, and with a cache of its own, no kernel is skipped for being compiled already.
    shutil.copytree(
        root / "pgmgnn", scratch / "pgmgnn", ignore=shutil.ignore_patterns("__pycache__")
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(scratch / "cache")}
    environment.pop("PYTHONSAFEPATH", None)  # It would hide the copy from Python.

    def python(*arguments: str) -> str:
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=scratch, env=environment, text=True)

    name, features = python("-c", _PRINT_PROCESSOR).strip().split(";")
    environment |= {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    python("-m", "pgmgnn", "compile")

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import pgmgnn
from pgmgnn.nn.checkpoint import shipped_names
from pgmgnn.training.recipes.run import RECIPES
from tests.formats.samples import SAMPLES

ROOT = Path(__file__).parents[1]


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, **options
    ).stdout


def test_every_public_name_resolves_and_is_documented():
    reference = (ROOT / "docs" / "api.md").read_text().splitlines()
    for name in pgmgnn.__all__:
        assert getattr(pgmgnn, name).__doc__
        assert f"::: pgmgnn.{name}" in reference
    with pytest.raises(AttributeError, match="nothing"):
        pgmgnn.nothing  # noqa: B018


def test_the_version_and_nn_are_attributes_that_cost_nothing_until_used():
    output = python("import sys, pgmgnn; print(pgmgnn.__version__, 'torch' in sys.modules)")
    assert re.fullmatch(r"\d+\.\d+\.\d+ False\n", output)
    assert pgmgnn.__getattr__("nn") is sys.modules["pgmgnn.nn"]


def test_importing_and_asking_for_help_load_nothing_heavy():
    output = python(
        "import sys, pgmgnn.cli\n"
        "try: pgmgnn.cli.main(['--help'])\n"
        "finally: print({'torch', 'pgmpy', 'numba', 'pandas'} & set(sys.modules))"
    )
    assert "solve" in output
    assert output.endswith("set()\n")


def test_reading_a_model_loads_nothing_heavy(tmp_path):
    for name, text in SAMPLES.items():
        (tmp_path / name).write_text(text)
    output = python(
        "import sys, pathlib\n"
        "from pgmgnn import read_model\n"
        f"print(len([read_model(path) for path in pathlib.Path({str(tmp_path)!r}).iterdir()]))\n"
        "print({'torch', 'pgmpy', 'numba', 'pandas', 'scipy'} & set(sys.modules))"
    )
    assert output == f"{len(SAMPLES)}\nset()\n"


def test_only_training_itself_needs_lightning():
    output = python(
        "import sys; sys.modules['pytorch_lightning'] = None\n"
        "from pgmgnn import *\n"
        "try: fit([])\n"
        "except ModuleNotFoundError as error: print(error)"
    )
    assert "`train` extra" in output


def test_a_small_exact_answer_on_the_command_line_loads_nothing_heavy(tmp_path):
    (model := tmp_path / "garden.bif").write_text(SAMPLES["garden.bif"])
    output = python(
        "import sys; sys.modules |= dict.fromkeys(['pgmpy', 'torch', 'numba', 'scipy'])\n"
        "from pgmgnn.cli import main\n"
        f"main(['solve', {str(model)!r}, '--observe', 'Rain=wet'])"
    )
    assert "0.87" in output


def test_the_wheel_holds_every_checkpoint_and_runs_elsewhere(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    without_kernels = os.environ | {"PGMGNN_BUILD_KERNELS": "0"}
    subprocess.run(build, check=True, capture_output=True, env=without_kernels)
    with zipfile.ZipFile(next(tmp_path.glob("*-py3-none-any.whl"))) as wheel:
        wheel.extractall(tmp_path)
    assert (tmp_path / "pgmgnn" / "py.typed").exists()
    output = python(
        "import pgmgnn\n"
        "print(pgmgnn.__file__)\n"
        f"for name in {list(RECIPES)}: print(pgmgnn.Checkpoint.load(name).recipe['name'])",
        cwd=tmp_path,
    )
    assert output.split() == [str(tmp_path / "pgmgnn" / "__init__.py"), *RECIPES]
    assert shipped_names() == sorted(RECIPES)

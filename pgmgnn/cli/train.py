"""`pgmgnn train`."""

import dataclasses
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from pgmgnn.convert.factor_model import FactorModel


class FitTask(StrEnum):
    marginals = "marginals"
    map = "map"


def train(
    recipe: Annotated[
        str,
        typer.Argument(
            help="The name of a shipped checkpoint, or a folder of your own model files."
        ),
    ],
    output: Annotated[Path | None, typer.Option(help="By default RECIPE.safetensors.")] = None,
    runs: Annotated[Path, typer.Option(help="Where progress is kept.")] = Path("runs"),
    seed: Annotated[int, typer.Option(min=0)] = 0,
    device: Annotated[str, typer.Option(help="Where to train, such as cuda.")] = "cpu",
    jobs: Annotated[int, typer.Option(min=1, help="Processes that label examples.")] = 1,
    scale: Annotated[
        float | None, typer.Option(help="For a recipe: the share of it to run.")
    ] = None,
    task: Annotated[FitTask | None, typer.Option(help="For a folder: what to tune for.")] = None,
    init: Annotated[
        str | None, typer.Option(help="For a folder: the checkpoint to start from.")
    ] = None,
    time_limit: Annotated[
        float | None, typer.Option(help="For a folder: seconds to spend.")
    ] = None,
) -> None:
    """Train a shipped checkpoint again, or tune one to your models. Run it again to resume."""
    import joblib

    from pgmgnn.cli.outputs import check_output
    from pgmgnn.runtime.devices import usable_device
    from pgmgnn.training.recipes.run import RECIPES, Run, run_recipe

    output = output or Path(f"{Path(recipe).resolve().name}.safetensors")
    check_output(output, [".safetensors"])
    if recipe in RECIPES or not Path(recipe).is_dir():
        if (task, init, time_limit) != (None, None, None):
            raise ValueError(
                f"--task, --init and --time-limit need a folder, and {recipe!r} is not one"
            )
        if scale is not None and not 0 < scale <= 1000:
            raise ValueError(f"--scale must be above 0 and at most 1000, not {scale}")
        work = partial(
            run_recipe, Run(recipe, runs, seed, scale or 1.0, device=usable_device(device))
        )
    else:
        if scale is not None:
            raise ValueError("--scale is for a recipe; give a folder --time-limit")
        models = _read_folder(Path(recipe))
        from pgmgnn.training.fit import fit

        work = partial(
            fit,
            models,
            "map" if task == FitTask.map else "marginals",
            init or "general",
            time_limit,
            seed,
            device=device,
            run_folder=runs,
        )
    with joblib.parallel_config(n_jobs=jobs):
        work().save(output)
    print(f"wrote {output}")


def _read_folder(folder: Path) -> list["FactorModel"]:
    """Each model, with the evidence in `<its name>.evid` if there is such a file."""
    from pgmgnn.cli.inputs import gather_evidence
    from pgmgnn.formats.read import MODEL_SUFFIXES, read_model
    from pgmgnn.formats.text import format_suffix

    models = []
    for path in sorted(folder.iterdir()):
        if format_suffix(path) in MODEL_SUFFIXES and not path.name.startswith("."):
            model = read_model(path)
            evidence = Path(f"{path}.evid")
            observed = gather_evidence(model.domain, evidence if evidence.exists() else None, None)
            factors = model.factors.observing(list(observed), list(observed.values()))
            models.append(dataclasses.replace(model, factors=factors, child=None))
    if not models:
        raise ValueError(f"{folder} holds no file that ends in {', '.join(MODEL_SUFFIXES)}")
    return models

"""`pgmgnn solve`."""

import math
from contextlib import nullcontext, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pgmgnn.cli.options import (
    PICTURE_SUFFIXES,
    EngineChoice,
    EngineName,
    EvidenceFile,
    MaxError,
    Model,
    Observations,
    build_engine,
)
from pgmgnn.errors import TooLargeError
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.files import write_atomically

if TYPE_CHECKING:
    from pgmgnn.convert.factor_model import FactorModel

# Within all of these, plain Python eliminates a model sooner than numba loads.
_TINY_EDGES = 300
_TINY_ENTRIES = 5_000
_TINY_WORK = 20_000  # table entries that elimination visits


class Task(StrEnum):
    MAR = "MAR"
    MAP = "MAP"
    MMAP = "MMAP"
    PR = "PR"


_TASKS_OF_FLAG = {
    "--query": [Task.MMAP],
    "--top": [Task.MAP],
    "--seed": [Task.MAR, Task.PR],
    "--error": [Task.MAR, Task.PR],
    "--max-error": [Task.MAR],
}


def solve(
    model: Model,
    evidence: EvidenceFile = None,
    observe: Observations = None,
    task: Annotated[
        Task | None,
        typer.Option(
            case_sensitive=False,
            help="Marginals, the likeliest state of all variables or of some, or Z. "
            "By default what the output's suffix, --query or --top implies, or else MAR.",
        ),
    ] = None,
    query: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="For MMAP: a variable, or a UAI .query file; can be repeated. "
            "By default the file MODEL.query. For a picture: a variable to draw.",
        ),
    ] = None,
    top: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="For MAP: the K likeliest states.")
    ] = None,
    engine: EngineChoice = EngineName.auto,
    time_limit: Annotated[
        float | None, typer.Option(help="Seconds to spend. An exact answer comes sooner.")
    ] = None,
    max_error: MaxError = None,
    seed: Annotated[
        int | None, typer.Option(min=0, help="For MAR and PR: the sampler's seed. By default 0.")
    ] = None,
    error: Annotated[
        bool,
        typer.Option(
            "--error", help="Add each error to a .csv. The terminal and .json always have them."
        ),
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            help="A .MAR, .MAP, .MMAP, .PR, .csv or .json file. For MAR, a .png, .svg or "
            ".pdf gives a picture."
        ),
    ] = None,
    **engine_options: object,
) -> None:
    """Answer one query on a model."""
    from pgmgnn.cli import reports
    from pgmgnn.cli.inputs import named_evidence, queried_variables
    from pgmgnn.cli.outputs import check_output
    from pgmgnn.formats.read import read_model
    from pgmgnn.runtime.compiled import interpreting

    given = {
        "--query": query,
        "--top": top,
        "--seed": seed is not None,
        "--error": error,
        "--max-error": max_error is not None,
    }
    flags = [flag for flag, value in given.items() if value]
    is_picture = output is not None and output.suffix.lower() in PICTURE_SUFFIXES
    if is_picture and query:
        flags.remove("--query")  # It then names the variables to draw.
    task = _choose_task(task, output, flags)
    pictures = PICTURE_SUFFIXES if task == Task.MAR else ()
    check_output(output, [f".{task}", ".csv", ".json", *pictures])
    Budget.starting_now(time_limit)  # This refuses a bad limit before any work.
    loaded = read_model(model)
    observed = named_evidence(loaded.domain, evidence, observe)
    variables = []
    if query or task == Task.MMAP:
        variables = queried_variables(loaded.domain, model, query)

    if output is not None and is_picture:
        from pgmgnn.engines.picture.results import picture_bytes

        axes = build_engine(engine, loaded, **engine_options).plot(
            observed, variables or None, time_limit=time_limit, seed=seed or 0, max_error=max_error
        )
        write_atomically(output, picture_bytes(axes, output.suffix))
        return

    # Any of these may bring in a method whose kernels cannot run as plain Python.
    is_plain = not (variables or top or time_limit or max_error or any(engine_options.values()))
    is_one_pass = is_plain and engine in (EngineName.auto, EngineName.exact)
    with interpreting() if is_one_pass and _is_tiny(loaded) else nullcontext():
        inference = build_engine(engine, loaded, **engine_options)
        if task == Task.MMAP:
            best = inference.marginal_map(variables, observed, time_limit=time_limit)
            report = reports.report_marginal_map(loaded, best)
        elif top is not None:
            report = reports.report_top(
                loaded, inference.top_k(top, observed, time_limit=time_limit)
            )
        elif task == Task.MAP:
            report = reports.report_state(loaded, inference.mpe(observed, time_limit=time_limit))
        else:
            result = inference.marginals(
                observed, time_limit=time_limit, seed=seed or 0, max_error=max_error
            )
            if task == Task.PR:
                report = reports.report_z(result, error)
            else:
                report = reports.report_marginals(loaded, result, error)

    if output is None:
        print(report.for_terminal())
    else:
        write_atomically(output, report.for_file(output.suffix).encode())


def _is_tiny(model: "FactorModel") -> bool:
    """Whether plain Python eliminates it sooner than numba loads."""
    from pgmgnn.methods.elimination.planning import plan
    from pgmgnn.model.simplify.pruning import prune
    from pgmgnn.runtime.compiled import interpreting

    if len(model.factors.edge_variable) > _TINY_EDGES or model.factors.num_entries > _TINY_ENTRIES:
        return False
    with interpreting(), suppress(TooLargeError):
        plan(prune(model.factors).factors, math.inf, _TINY_WORK)
        return True
    return False


def _choose_task(task: Task | None, output: Path | None, flags: list[str]) -> Task:
    suffix = "" if output is None else output.suffix[1:].upper()
    implied = _TASKS_OF_FLAG[flags[0]][0] if flags else Task.MAR
    task = task or Task.__members__.get(suffix, implied)
    for flag in flags:
        if task not in _TASKS_OF_FLAG[flag]:
            raise ValueError(f"{flag} needs --task {' or '.join(_TASKS_OF_FLAG[flag])}")
    return task

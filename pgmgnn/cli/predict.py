"""`pgmgnn predict`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from pgmgnn.cli.options import (
    EngineChoice,
    EngineName,
    MaxError,
    Model,
    build_engine,
)
from pgmgnn.runtime.budget import Budget


def predict(
    model: Model,
    rows: Annotated[
        Path,
        typer.Argument(help="A CSV file with a column per variable. Empty cells are unobserved."),
    ],
    target: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Answer only for this variable, with its own likeliest state. Its own column "
            "is no evidence for it. Can be repeated.",
        ),
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Give each state's probability instead.")
    ] = False,
    log_likelihood: Annotated[
        bool,
        typer.Option(
            "--log-likelihood",
            help="Add the log probability of each row's filled cells. "
            "An impossible row then gets -inf, and is no error.",
        ),
    ] = False,
    error: Annotated[
        bool,
        typer.Option("--error", help="Add the errors of the probabilities and the log-likelihood."),
    ] = False,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column to copy to the output; can be repeated."),
    ] = None,
    engine: EngineChoice = EngineName.auto,
    max_error: MaxError = None,
    time_limit: Annotated[
        float | None, typer.Option(help="Seconds to spend on all the rows, once they are read.")
    ] = None,
    output: Annotated[Path | None, typer.Option(help="A .csv or .json file.")] = None,
    **engine_options: object,
) -> None:
    """Complete each row of a table with its most probable states."""
    from pgmgnn.cli.inputs import named_variables
    from pgmgnn.cli.outputs import check_output, write_blocks
    from pgmgnn.cli.predictions import Request, answers
    from pgmgnn.cli.rows import read_rows
    from pgmgnn.formats.read import read_model

    if error and not (probabilities or log_likelihood):
        raise ValueError("--error needs --probabilities or --log-likelihood")
    if max_error is not None and not (target or probabilities or log_likelihood):
        raise ValueError("--max-error needs --target, --probabilities or --log-likelihood")
    check_output(output, [".csv", ".json"])
    Budget.starting_now(time_limit)  # This refuses a bad limit before any work.
    loaded = read_model(model)
    targets = named_variables(loaded.domain, target) if target else None
    inference = build_engine(engine, loaded, **engine_options)

    with read_rows(rows, loaded.domain, keep or []) as cases:
        request = Request(targets, probabilities, log_likelihood, error, max_error, time_limit)
        with closing(answers(inference, cases, request)) as blocks:
            write_blocks(blocks, output)

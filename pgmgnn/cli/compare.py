"""`pgmgnn compare`."""

import io
import itertools
import math
import time
import warnings
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pgmgnn.cli.options import (
    MODEL_HELP,
    PICTURE_SUFFIXES,
    EngineName,
    EvidenceFile,
    Observations,
    build_engine,
)
from pgmgnn.errors import ConvergenceWarning, TooLargeError
from pgmgnn.runtime.files import write_atomically

if TYPE_CHECKING:
    from pgmgnn.convert.factor_model import FactorModel

_DEFAULT_ENGINES = [EngineName.gnn, EngineName.bp, EngineName.trw]


def compare(
    models: Annotated[list[Path], typer.Argument(help=MODEL_HELP, show_default=False)],
    evidence: EvidenceFile = None,
    observe: Observations = None,
    engine: Annotated[
        list[EngineName] | None,
        typer.Option(case_sensitive=False, help="Can be repeated. By default gnn, bp and trw."),
    ] = None,
    checkpoint: Annotated[
        str | None, typer.Option(help="A shipped name or a file, for gnn.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(help="A .png, .svg or .pdf for the figure, or a .csv for the table."),
    ] = None,
) -> None:
    """Run engines side by side: their time, and their error where exact marginals fit in memory."""
    import pandas as pd

    from pgmgnn.cli.inputs import named_evidence
    from pgmgnn.cli.outputs import check_output, to_csv, to_screen
    from pgmgnn.formats.read import read_model

    check_output(output, [*PICTURE_SUFFIXES, ".csv"])
    engines = list(dict.fromkeys([EngineName.exact, *(engine or _DEFAULT_ENGINES)]))
    rows = []
    for path in dict.fromkeys(models):
        model = read_model(path)
        observed = named_evidence(model.domain, evidence, observe)
        rows += [
            {"model": str(path)} | row for row in _measure(model, observed, engines, checkpoint)
        ]
    table = pd.DataFrame(rows)
    print(to_screen(table))
    if output is not None and output.suffix.lower() == ".csv":
        write_atomically(output, to_csv(table).encode())
    elif output is not None:
        from pgmgnn.engines.picture.results import plot_comparison

        picture = io.BytesIO()
        plot_comparison(table).savefig(picture, format=output.suffix[1:].lower(), dpi=150)
        write_atomically(output, picture.getvalue())


def _measure(
    model: "FactorModel",
    observed: dict[Hashable, Hashable],
    engines: list[EngineName],
    checkpoint: str | None,
) -> Iterator[dict[str, object]]:
    """A row for each engine. The first is the exact one."""
    from pgmgnn.engines.results import mean_hellinger

    truth = None
    for name in engines:
        own_checkpoint = checkpoint if name == EngineName.gnn else None
        inference = build_engine(name, model, checkpoint=own_checkpoint)
        row = {"engine": name.value, "error": math.nan, "log_z": math.nan, "seconds": math.nan}
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            inference(_warm_up_model()).marginals()  # so that loading is not timed
            began = time.perf_counter()
            try:
                result = inference.marginals(observed)
            except TooLargeError:
                yield row | {"note": "does not fit in memory"}
                continue
        row["seconds"] = time.perf_counter() - began
        truth = result if name == EngineName.exact else truth
        if truth is not None:
            row["error"] = mean_hellinger(result, truth, observed)
        if result.log_z is not None:
            row["log_z"] = result.log_z
        yield row | {"note": "" if result.converged else "not converged"}


def _warm_up_model() -> "FactorModel":
    """Binary and pairwise, so that every checkpoint takes it, and too dense to be simplified."""
    from pgmgnn.convert.factor_model import FactorModel

    edges = list(itertools.combinations(range(6), 2))
    return FactorModel.pairwise([[0.0, 0.3]] * 6, edges, [[0.2, -0.2], [-0.2, 0.2]])

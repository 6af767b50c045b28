"""The arguments that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class EngineName(StrEnum):
    """The keys of `ENGINES`, which takes too long to import for `--help`."""

    auto = "auto"
    gnn = "gnn"
    vmpnn = "vmpnn"
    bp = "bp"
    trw = "trw"
    mplp = "mplp"
    exact = "exact"


PICTURE_SUFFIXES = ".png", ".svg", ".pdf"
MODEL_HELP = (
    "A .bif, .xmlbif, .net, .oobn, .xdsl, .dsc, .dne, .fg, .uai or .lg file, "
    "or a .gz, .xz or .bz2 of one."
)

Model = Annotated[Path, typer.Argument(help=MODEL_HELP, show_default=False)]
EngineChoice = Annotated[
    EngineName, typer.Option(case_sensitive=False, help="auto is exact wherever that fits.")
]
MaxError = Annotated[
    float | None,
    typer.Option(help="Work until every probability's error is this small, and no longer."),
]
EvidenceFile = Annotated[Path | None, typer.Option(help="A UAI evidence file.")]
Observations = Annotated[
    list[str] | None, typer.Option(metavar="VAR=STATE", help="An observation; can be repeated.")
]

"""The arguments that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from pgmgnn.engines.engine import Engine
    from pgmgnn.io.factor_model import FactorModel


class EngineName(StrEnum):
    auto = "auto"
    gnn = "gnn"
    vmpnn = "vmpnn"
    bp = "bp"
    trw = "trw"
    mplp = "mplp"
    exact = "exact"


MODEL_HELP = (
    "A .bif, .xmlbif, .net, .oobn, .xdsl, .dsc, .dne, .fg, .uai or .lg file, "
    "or a .gz, .xz or .bz2 of one."
)

Model = Annotated[Path, typer.Argument(help=MODEL_HELP, show_default=False)]
EngineChoice = Annotated[
    EngineName, typer.Option(case_sensitive=False, help="auto is exact wherever that fits.")
]
CheckpointChoice = Annotated[
    str | None, typer.Option(help="A shipped name or a file, for --engine gnn or vmpnn.")
]
EvidenceFile = Annotated[Path | None, typer.Option(help="A UAI evidence file.")]
Observations = Annotated[
    list[str] | None, typer.Option(metavar="VAR=STATE", help="An observation; can be repeated.")
]


def build_engine(name: EngineName, model: "FactorModel", checkpoint: str | None = None) -> "Engine":
    from pgmgnn.engines.named import ENGINES

    if checkpoint is not None and name not in (EngineName.gnn, EngineName.vmpnn):
        raise ValueError("--checkpoint needs --engine gnn or --engine vmpnn")
    options = {} if checkpoint is None else {"checkpoint": checkpoint}
    return ENGINES[name](model, **options)

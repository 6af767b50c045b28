"""The arguments that several commands share, and the engines' options as flags."""

import inspect
import re
from collections import defaultdict
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

if TYPE_CHECKING:
    from pgmgnn.convert.factor_model import FactorModel
    from pgmgnn.engines.named import Engine


class EngineName(StrEnum):
    """The keys of `ENGINES`, which takes too long to import for `--help`."""

    auto = "auto"
    gnn = "gnn"
    vmpnn = "vmpnn"
    bp = "bp"
    trw = "trw"
    mplp = "mplp"
    exact = "exact"


_OF_A_MODULE = "network", "mapping"  # A shell cannot pass a torch module.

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


def build_engine(name: str, model: "FactorModel", **options: object) -> "Engine":
    """The engine of this name, with the options that are not None."""
    given = {option: value for option, value in options.items() if value is not None}
    for option in given:
        if option not in _options_of(name):
            engines = [f"--engine {other}" for other in _engines() if option in _options_of(other)]
            raise ValueError(f"--{option.replace('_', '-')} needs {' or '.join(engines)}")
    return _engines()[name](model, **given)


def with_engine_flags(command: Callable[..., None], is_running: bool) -> Callable[..., None]:
    """Give a command a flag for each option of any engine, in place of its `**engine_options`.

    The engines take a while to import, so a command that is not running gets no flags.
    """

    @wraps(command)
    def flagged(**arguments: object) -> None:
        command(**arguments)

    *own, _ = inspect.signature(command).parameters.values()
    engines = _engines() if is_running else {}
    declared = {name: one for engine in engines for name, one in _options_of(engine).items()}
    flags = [_flag(parameter) for parameter in declared.values()]
    flagged.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    return flagged


def _engines() -> dict[str, Callable[..., "Engine"]]:
    from pgmgnn.engines.named import ENGINES

    return ENGINES


def _options_of(engine: str) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(_engines()[engine]).parameters
    options = {name: one for name, one in parameters.items() if one.kind == one.KEYWORD_ONLY}
    return {name: one for name, one in options.items() if name not in _OF_A_MODULE}


def _flag(parameter: inspect.Parameter) -> inspect.Parameter:
    """A flag whose default is None, so that each engine keeps its own."""
    types = (parameter.annotation, *get_args(parameter.annotation))
    kind = next((number for number in (bool, float, int) if number in types), str)
    option = typer.Option(help=_help(parameter.name))
    return parameter.replace(default=None, annotation=Annotated[kind | None, option])


def _help(option: str) -> str:
    """What the constructors' docstrings say under "Args"."""
    engines_by_text = defaultdict(list)
    for name, engine in _engines().items():
        docstring = inspect.getdoc(engine.__init__) or ""
        if entry := re.search(rf"^    {option}: (.*(?:\n {{8}}.*)*)", docstring, re.MULTILINE):
            engines_by_text[" ".join(entry[1].split())].append(name)
    return " ".join(f"[{', '.join(names)}] {text}" for text, names in engines_by_text.items())

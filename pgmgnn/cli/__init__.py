"""The `pgmgnn` command. Its modules import the library only once a command runs."""

import io
import re
import sys
import warnings
from collections.abc import Sequence

import typer

from pgmgnn.cli.compare import compare
from pgmgnn.cli.compile import compile_kernels
from pgmgnn.cli.options import with_engine_flags
from pgmgnn.cli.predict import predict
from pgmgnn.cli.solve import solve
from pgmgnn.cli.train import train

# The library's advice, in the words of the command line.
_FLAGS = {
    "raise the limit or use AutoInference": "use --engine auto",
    "GNNInference(model)": "--engine gnn",
    "AutoInference": "--engine auto",
    "GNNInference": "--engine gnn",
    "VMPNNInference": "--engine vmpnn",
    "ExactInference": "--engine exact",
    "mpe(time_limit=...)": "--time-limit",
    "time_limit": "--time-limit",
    "max_error": "--max-error",
    "a seed": "a --seed",
    "max_iterations": "--max-iterations",
    "error=True": "--error",
    "predict_probability": "--probabilities",
    "marginals() gives": "`pgmgnn solve` gives",
    "use map_query or": "use",
}
# A user's own names come in quotes, and stay as they are.
_ADVICE = re.compile(rf"(?<!\S)(?:'[^']*'|({'|'.join(map(re.escape, _FLAGS))})(?![_./]))")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A fault in its input gives one line on standard error, and exit status 1."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack the letters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say("warning", message)
        try:
            _app(arguments)(arguments, prog_name="pgmgnn")
        except (MemoryError, ModuleNotFoundError, OSError, RuntimeError, ValueError) as error:
            if isinstance(error, OSError) and error.filename is not None:
                _say("error", f"{error.filename}: {error.strerror}")
            else:
                _say("error", error)
            sys.exit(1)


def _app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        help="Learned inference for discrete graphical models.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.command()(with_engine_flags(solve, is_running="solve" in arguments[:1]))
    app.command()(compare)
    app.command()(with_engine_flags(predict, is_running="predict" in arguments[:1]))
    app.command()(train)
    app.command("compile")(compile_kernels)
    return app


def _say(kind: str, message: object) -> None:
    from tqdm import tqdm  # which first clears any bar from the line

    text = _ADVICE.sub(lambda found: _FLAGS.get(found[1], found[0]), " ".join(str(message).split()))
    tqdm.write(f"{kind}: {text or 'out of memory'}", file=sys.stderr)

"""Writing UAI model and result files."""

import math
from collections.abc import Iterable
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal

from pgmgnn.convert.factor_model import AnyModel, as_factor_model
from pgmgnn.errors import InvalidModelError
from pgmgnn.formats.read import MODEL_SUFFIXES, UAI_SUFFIXES
from pgmgnn.formats.text import archive_of, format_suffix
from pgmgnn.model.arrays import Floats
from pgmgnn.model.building import tabulated
from pgmgnn.runtime.files import PathLike, write_atomically
from pgmgnn.runtime.memory import refusing_without_memory, require_memory

_BYTES_PER_ENTRY = 100
_WIDE = Context(prec=17, Emax=MAX_EMAX, Emin=MIN_EMIN)


@refusing_without_memory("writing the full tables")
def write_uai(model: AnyModel, path: PathLike) -> None:
    """Write a model as a UAI MARKOV file. The format has no names: positions take their place.

    Args:
        model: A `FactorModel`, or any of pgmpy's discrete models.
        path: The file, which is replaced whole or not at all. One named `.lg` gets logs, and one
            that ends in `.gz`, `.xz` or `.bz2` is packed.

    Raises:
        ValueError: The suffix is that of another format, so `read_model` could not read the file.
        TooLargeError: The model's full tables are past a limit, or past the free memory.

    Examples:
        >>> from pgmgnn import ising_model, read_uai, write_uai
        >>> write_uai(ising_model("cycle", 5, seed=0), "cycle.uai")
        >>> read_uai("cycle.uai")
        FactorModel(5 variables, 10 factors)
    """
    suffix = format_suffix(path)
    if suffix in MODEL_SUFFIXES and suffix not in UAI_SUFFIXES:
        raise ValueError(
            f"{path}: {suffix} is the suffix of another format; end the name in .uai, or in .lg "
            "for logs. pgmpy's writers can save `model.to_pgmpy(directed=True)` in other formats"
        )
    spell = repr if suffix == ".lg" else _exp
    factors = tabulated(as_factor_model(model)).factors
    require_memory(_BYTES_PER_ENTRY * factors.num_entries, "writing the full tables")
    tables = list(factors.tables())
    lines = ["MARKOV", str(factors.num_variables), _line(factors.cardinalities), str(len(tables))]
    lines += [_line([len(scope), *scope]) for scope, _ in tables]
    lines += [f"\n{table.size}\n{_line(map(spell, table.ravel().tolist()))}" for _, table in tables]
    content = "\n".join([*lines, ""]).encode()
    archive = archive_of(path)
    write_atomically(path, archive.compress(content) if archive else content)


def format_mar(marginals: Iterable[Floats]) -> str:
    rows = [_line([len(marginal), *marginal.tolist()]) for marginal in marginals]
    return f"MAR\n{_line([len(rows), *rows])}\n"


def format_map(states: list[list[int]]) -> str:
    """Of several solutions the format counts the last, so these, given best first, go backwards."""
    return "MAP\n" + "-BEGIN-\n".join(f"{_line([len(one), *one])}\n" for one in reversed(states))


def format_mmap(values: dict[int, int]) -> str:
    return f"MMAP\n{_line([len(values), *map(_line, values.items())])}\n"


def format_pr(log_z: float) -> str:
    return f"PR\n{log_z / math.log(10)}\n"


def _line(items: Iterable[object]) -> str:
    return " ".join(map(str, items))


def _exp(log_value: float) -> str:
    """With no exponent, which pgmpy's reader would misread, wherever float64 can hold the value."""
    if abs(log_value) < 700 or log_value == -math.inf:
        text = repr(math.exp(log_value))
        return f"{Decimal(text):f}" if "e" in text else text
    if abs(log_value) > MAX_EMAX:
        raise InvalidModelError(f"the log value {log_value:g} is too extreme for a UAI file")
    value = _WIDE.exp(Decimal(log_value))  # which turns into neither zero nor infinity
    return f"{value:f}" if 0 < float(value) < math.inf else str(value)

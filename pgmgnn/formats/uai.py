"""The UAI competitions' model, evidence and query files, and toulbar2's LG, which holds logs.

MARKOV or BAYES; the number of variables and their cardinalities; the number of factors and each
one's scope; and each one's table. The last variable of a scope varies fastest.

pgmpy and aGrUM both write their tables in other orders. Each can be told from the file.
"""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pgmgnn.convert.factor_model import FactorModel, as_factor_model
from pgmgnn.formats.numerals import Numerals, table_sizes, without_comments
from pgmgnn.formats.text import fault, format_suffix, naming, read_text, shown
from pgmgnn.model.arrays import Ints, ranges, starts
from pgmgnn.model.building import assemble
from pgmgnn.model.checks import CPD_TOLERANCE, check_structure, directed_cycle
from pgmgnn.model.domain import Domain
from pgmgnn.model.from_arrays import from_factors
from pgmgnn.model.named import Model
from pgmgnn.runtime.files import PathLike

# Rounding to six digits stays within this. Past it, dropping a barren node would move the answer.
_ROUNDING = 1e-5
# aGrUM names the child after each scope of a BAYES file. In a MARKOV file it lists each table's
# variables after that table's size.
_AGRUM_CHILD = re.compile(r"\n\d++(?: \d++)++   # ")
_AGRUM_AXES = re.compile(r"# \{([\d, ]*+)\}")
_AGRUM_HEADER = "# nbr Factors"


def read_uai(path: PathLike) -> FactorModel:
    """Read a UAI model file, of the kind MARKOV or BAYES. Its tables are used as given.

    Args:
        path: The file. One named `.lg` holds logs. The name may end in `.gz`, `.xz` or `.bz2`.

    Returns:
        A model whose variables and states are named 0, 1, ...

    Raises:
        InvalidModelError: The file is faulty. The message gives the line.
        TooLargeError: The file is past a limit, or past the free memory.
    """
    with naming(path):
        text = read_text(path)
        is_bayes, numerals = _split_header(without_comments(text))
        model = _parse_model(numerals, holds_logs=format_suffix(path) == ".lg")
        by_agrum = _agrum_axes(model, text, is_bayes)
    if by_agrum:
        _say_reordered(path, "the tables have aGrUM's comments", "aGrUM")
        model = _with_axes(model, by_agrum)
    if not is_bayes or model.factors.arities.min(initial=1) == 0:
        return as_factor_model(model)

    factors = model.factors
    child = factors.edge_variable[factors.edge_start[1:] - 1]
    gap, pgmpy_gap = _gaps_from_one(model, child)
    if pgmpy_gap <= CPD_TOLERANCE and gap > min(CPD_TOLERANCE, 10 * pgmpy_gap + _ROUNDING):
        sign = "the tables sum to 1 only if the child varies slowest"
        _say_reordered(path, sign, "pgmpy's UAIWriter")
        model = _with_axes(model, [scope[::-1] for scope in _scopes(model)])
        gap = pgmpy_gap
    is_network = gap <= _ROUNDING and _is_acyclic(model, child)
    return as_factor_model(replace(model, child=child) if is_network else model)


def read_evidence(path: PathLike) -> dict[int, int]:
    """Read a UAI evidence file: a count and its pairs, after an optional sample count of 1.

    Args:
        path: The file. An empty one means no evidence.

    Returns:
        The state of each observed variable, both by position.

    Raises:
        ValueError: The count is wrong, or a variable is observed in two states.
    """
    with naming(path, ValueError):
        numbers = _whole_numbers(path, "a variable or state") or [0]
        if len(numbers) % 2 == 0:
            if numbers[0] != 1:
                raise ValueError(
                    "evidence is a count and then that many pairs, for one sample; "
                    f"found {len(numbers)} numbers that start with {numbers[0]}"
                )
            numbers = numbers[1:]
        count = numbers[0]
        variables = numbers[1::2]
        states = numbers[2::2]
        if count != len(variables):
            raise ValueError(f"the file declares {count} observations but holds {len(variables)}")
        evidence: dict[int, int] = {}
        for variable, state in zip(variables, states, strict=True):
            if evidence.setdefault(variable, state) != state:
                raise ValueError(f"variable {variable} is observed in two different states")
        return evidence


def read_query(path: PathLike) -> list[int]:
    """The variables of a marginal MAP query: a count, and then that many."""
    with naming(path, ValueError):
        count, *variables = _whole_numbers(path, "a variable") or [0]
        if count != len(variables):
            raise ValueError(f"the file declares {count} variables but holds {len(variables)}")
        return variables


def _whole_numbers(path: PathLike, what: str) -> list[int]:
    numerals = Numerals(without_comments(read_text(path)))
    return numerals.whole(np.arange(len(numerals)), what).tolist()


def _split_header(text: str) -> tuple[bool, Numerals]:
    header = re.search(r"\S+|\Z", text)
    assert header is not None
    lines = "\n" * text.count("\n", 0, header.start())
    if header[0].upper() not in ("MARKOV", "BAYES"):
        raise fault(
            len(lines) + 1, f"a UAI model starts with MARKOV or BAYES, but found {shown(header[0])}"
        )
    return header[0].upper() == "BAYES", Numerals(lines + text[header.end() :])


def _parse_model(numerals: Numerals, holds_logs: bool) -> Model:
    num_variables = numerals.count(0, "the number of variables")
    cardinalities = numerals.whole(np.arange(1, 1 + num_variables), "a cardinality", least=1)
    num_factors = numerals.count(1 + num_variables, "the number of factors")

    position = 2 + num_variables
    heads = np.empty(num_factors, np.int64)
    for factor in range(num_factors):
        heads[factor] = position
        position += 1 + numerals.count(position, "the size of a factor's scope")
    arities = numerals.values[heads].astype(np.int64)
    edge_start = starts(arities)
    edge_variable = numerals.whole(ranges(heads + 1, arities), "a variable in a scope")
    check_structure(cardinalities, edge_start, edge_variable, lambda at: numerals.line(heads[at]))

    needed = table_sizes(edge_start, cardinalities[edge_variable])
    sizes = np.minimum(needed, len(numerals)).astype(np.int64)
    tables = position + starts(sizes + 1)
    declared = numerals.values[np.minimum(tables[:-1], len(numerals) - 1)]
    if (wrong := (tables[:-1] < len(numerals)) & (declared != needed)).any():
        factor = int(wrong.argmax())
        raise numerals.fault(
            tables[factor],
            f"the table of factor {factor} declares {declared[factor]:g} entries, "
            f"but its scope needs {needed[factor]:g}",
        )
    if (cut := tables[1:] > len(numerals)).any():
        raise numerals.fault(
            len(numerals), f"the file ends before the table of factor {cut.argmax()} does"
        )
    numerals.expect_end(tables[-1])

    entries = ranges(tables[:-1] + 1, sizes)
    return assemble(
        Domain(cardinalities),
        edge_start,
        edge_variable,
        numerals.values[entries] if holds_logs else numerals.logs(entries),
        line=lambda entry: numerals.line(entries[entry]),
    )


def _gaps_from_one(model: Model, child: Ints) -> tuple[float, float]:
    """How far a sum over the child strays from 1: if it varies fastest, and if slowest."""
    fastest = slowest = 0.0
    widths = model.domain.cardinalities[child].tolist()
    with np.errstate(over="ignore"):
        for (_, log_table), width in zip(model.factors.tables(), widths, strict=True):
            table = np.exp(log_table)
            fastest = max(fastest, np.abs(table.reshape(-1, width).sum(axis=1) - 1).max())
            slowest = max(slowest, np.abs(table.reshape(width, -1).sum(axis=0) - 1).max())
            if min(fastest, slowest) > CPD_TOLERANCE:
                break
    return fastest, slowest


def _agrum_axes(model: Model, text: str, is_bayes: bool) -> list[list[int]] | None:
    """Each table's variables from the slowest on, if aGrUM wrote the file and its order differs."""
    if ("#" if is_bayes else _AGRUM_HEADER) not in text:
        return None
    comments = (_AGRUM_CHILD if is_bayes else _AGRUM_AXES).findall(text)
    if len(comments) != model.factors.num_factors:
        return None
    scopes = _scopes(model)
    if is_bayes:
        axes = [[*parents[::-1], child] for *parents, child in scopes]
    else:
        axes = [list(map(int, listed.replace(",", " ").split()))[::-1] for listed in comments]
    for factor, (scope, own) in enumerate(zip(scopes, axes, strict=True)):
        if sorted(scope) != sorted(own):
            raise ValueError(
                f"factor {factor} has the scope {scope}, but the comment on its table, in which "
                f"aGrUM gives the order, lists {own[::-1]}"
            )
    return None if axes == scopes else axes


def _say_reordered(path: PathLike, sign: str, writer: str) -> None:
    message = f"{path}: {sign}, so they are read in the order of {writer}, not of the format"
    warnings.warn(message, stacklevel=3)


def _with_axes(model: Model, axes: Sequence[Sequence[int]]) -> Model:
    """The same numbers, as tables over these variables."""
    tables = [table.ravel() for _, table in model.factors.tables()]
    return from_factors(model.domain.cardinalities, axes, tables)


def _scopes(model: Model) -> list[list[int]]:
    return [model.factors.scope(factor).tolist() for factor in range(model.factors.num_factors)]


def _is_acyclic(model: Model, child: Ints) -> bool:
    """Whether each variable has one table, and none is its own ancestor."""
    if not np.array_equal(np.sort(child), np.arange(len(model.domain))):
        return False
    scopes = _scopes(model)
    parents = [set(scopes[at]) - {own} for own, at in enumerate(np.argsort(child))]
    return not directed_cycle(parents)

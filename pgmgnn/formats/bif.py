"""BIF and its relative DSC.

BIF, as JavaBayes, bnlearn, pgmpy and aGrUM write it.

network NAME { property ...; }
variable NAME { type discrete [ 2 ] { STATE, STATE }; property ...; }
probability ( CHILD | PARENT, PARENT ) { (STATE, STATE) 0.1, 0.9; default ...; table ...; }

DSC, as bnlearn, GeNIe and Microsoft's MSBN write it: BIF's blocks, with rows labelled by number.

belief network "NAME"
node NAME { type : discrete [ 2 ] = { "STATE", "STATE" }; position : ...; }
probability ( CHILD | PARENT, PARENT ) { (0, 1) : 0.1, 0.9; default : ...; }
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgmgnn.formats.network import Family, Network, Node, flat_table, unsupported
from pgmgnn.formats.text import fault, shown
from pgmgnn.formats.tokens import C_COMMENTS, STRING, Tokens, numbers, splits, unquote
from pgmgnn.model.domain import suggest

_NUMBERS = r"([^;(){}\[\]]*+)(?:;|(?=\}))"
# A label ends at the first bracket that only numbers follow, since a state may hold brackets too.
_ROW = rf"\(([^{{}}]*?)\)\s*+[:=]?{_NUMBERS}"
_BLOCKS = "'network', 'variable' or 'probability'"
# The rest of a line, unless it may be part of a block.
_STRAY = r"[^{}\n]++(?:\n|\Z)(?!\s*+\{)"


class Probability(NamedTuple):
    """A block as it stands, kept until all variables are known. DSC has it too."""

    heading: str
    line: int
    rows: list[tuple[str, str, int]]  # label, numbers, line
    unlabelled: dict[str, list[float]]  # `table` and `default`


def parse_bif(text: str) -> Network:
    tokens = Tokens(text, C_COMMENTS)
    network = Network()
    blocks = []
    if not re.search(r"(?i)\bvariable\b", text):  # it is no BIF file, so nothing in it is stray
        tokens.expect(r"network\b", _BLOCKS)
        return network
    while not tokens.at_end:
        line = tokens.line
        if tokens.accept(rf"network\b\s*+(?:{STRING}|[^{{}}\n]*+)"):
            tokens.skip_block()
        elif tokens.accept(r"variable\b"):
            variable(tokens, network)
        elif tokens.accept(r"probability\b"):
            blocks.append(probability(tokens))
        elif stray := tokens.accept(_STRAY):
            network.remark_on_line(line, stray[0].strip(), "text between blocks is passed over")
        else:
            raise tokens.unexpected(_BLOCKS)
    for block in blocks:
        define(network, block, lambda parent: parent.states)
    return network


def variable(tokens: Tokens, network: Network) -> None:
    line = tokens.line
    name = tokens.name()
    states: list[str] = []
    for statement in tokens.block():
        if not tokens.accept(r"type\b\s*+(?:[:=]|is\b)?"):
            tokens.rest()
            continue
        if states:
            raise fault(statement, f"node {name!r} has a second type")
        if (kind := tokens.expect(r"(\w++)", "'discrete'")[1]).lower() != "discrete":
            raise unsupported(name, kind, statement)
        count = int(
            tokens.expect(r"\[\s*+(\d{1,9})\s*+\]\s*+=?", "the number of states, in [ ]")[1]
        )
        listed = tokens.expect(rf'\{{((?>(?:{STRING}|[^{{}}"]++)*))\}}', "the states, in { }")[1]
        states = next((names for names in splits(listed) if len(names) == count), [])
        if not states:  # the tables will show whether the list is right
            states = next(splits(listed))
            cause = "the states that are listed are used, although another number is declared"
            network.remark_on_line(statement, name, cause)
    network.declare(name, states, line)


def probability(tokens: Tokens) -> Probability:
    line = tokens.line
    heading = tokens.heading()
    block = Probability(heading, line, [], {})
    for line in tokens.block():
        if row := tokens.accept(_ROW):
            block.rows.append((row[1], row[2], line))
        # Microsoft's causal independence, whose rows are no rows of the table.
        elif function := tokens.accept(r"(?:property\s++)?function\b[\s:=]*+(max|plus)\b"):
            raise unsupported(heading.partition("|")[0].strip(), f"function {function[1]}", line)
        elif tokens.accept(r"property\b"):
            tokens.rest()
        else:
            row = tokens.expect(
                rf"(?:(table|default)\b\s*+[:=]?)?{_NUMBERS}", "a row, and then ';'"
            )
            if (keyword := (row[1] or "table").lower()) in block.unlabelled:
                raise fault(line, f"this block has a second {keyword}")
            block.unlabelled[keyword] = numbers(row[2], line)
    return block


def define(network: Network, block: Probability, labels: Callable[[Node], tuple[str, ...]]) -> None:
    """`labels` gives what the rows call a parent's states."""
    child, bar, parents = block.heading.partition("|")
    names = [unquote(child), *network.names_in(parents)] if bar else network.names_in(child) or [""]
    family = network.family(names[0], names[1:], block.line)
    rows = _labelled_rows(family, block, labels)
    width = len(family.child.states)

    if "table" in block.unlabelled:  # here the child varies slowest
        table = flat_table(family, block.unlabelled["table"]).reshape(width, -1).T
    elif "default" in block.unlabelled:
        network.reserve(family)
        default = _checked(family, block.unlabelled["default"], block.line)
        table = np.tile(default, (family.num_rows, 1))
    elif len(rows) == family.num_rows:
        table = np.empty((len(rows), width))
    else:
        missing = next(row for row in range(len(rows) + 1) if row not in rows)
        raise family.fault(f"has no row{family.given(missing)}")
    if rows:
        table[list(rows)] = list(rows.values())
    network.define(family, table)


def _labelled_rows(
    family: Family, block: Probability, labels: Callable[[Node], tuple[str, ...]]
) -> dict[int, list[float]]:
    values = [{label: at for at, label in enumerate(labels(parent))} for parent in family.parents]
    rows: dict[int, list[float]] = {}
    wanted = f"{family.child.name!r} has {len(values)} parents"
    for label, text, line in block.rows:
        row = 0
        for name, known in zip(_names(label, len(values), line, wanted), values, strict=True):
            if name not in known:
                cause = f"names the unknown state {shown(name)}; {suggest(name, list(known))}"
                raise family.fault(cause, line)
            row = row * len(known) + known[name]
        probabilities = _checked(family, numbers(text, line), line)
        if rows.setdefault(row, probabilities) != probabilities:
            raise family.fault(f"has two different rows{family.given(row)}", line)
    return rows


def _checked(family: Family, row: list[float], line: int) -> list[float]:
    if len(row) != (width := len(family.child.states)):
        raise family.fault(f"has a row of {len(row)} numbers, for {width} states", line)
    return row


def _names(text: str, count: int, line: int, wanted: str) -> list[str]:
    for names in splits(text):
        if len(names) == count:
            return names
    raise fault(line, f"{wanted}, but the list here is {shown(text.strip())}")


def parse_dsc(text: str) -> Network:
    tokens = Tokens(text, C_COMMENTS)
    network = Network()
    blocks = []
    tokens.accept(rf"(?:\w++\s++)?network\b[ \t]*+(?:{STRING}|\w*+)")
    while not tokens.at_end:
        if tokens.accept(r"node\b"):
            variable(tokens, network)
        elif tokens.accept(r"probability\b"):
            blocks.append(probability(tokens))
        # What MSBN keeps for its editor and its troubleshooter.
        elif tokens.accept(r"(?:properties|partitions|service|)\s*+(?=\{)"):
            tokens.skip_block()
        else:
            raise tokens.unexpected("'node' or 'probability'")
    for block in blocks:
        define(network, block, lambda parent: tuple(map(str, range(len(parent.states)))))
    return network

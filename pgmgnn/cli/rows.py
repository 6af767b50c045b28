"""Reading a CSV file of observations, of any length, in blocks of rows."""

import csv
import itertools
import pickle
import re
import shlex
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from pgmgnn.cli.inputs import Spellings, state_reader
from pgmgnn.formats.text import is_utf8, naming, read_lines
from pgmgnn.model.domain import Domain, suggest
from pgmgnn.planning.progress import Progress, expect_a_wait

# A block's cells and the probabilities of its answer come to about this many numbers.
BLOCK_NUMBERS = 2**21
MOST_BYTES_IN_MEMORY = 2**24  # Further blocks wait on disk.

_TOP_LINES = 1000  # in which the header must stand
_MOST_BLOCK_CHARACTERS = 2**25  # for rows with long notes
_REMEMBERED_SPELLINGS = 4096

_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 30


class Header(NamedTuple):
    line: int
    cells: list[str]
    separator: str


class Block(NamedTuple):
    """Some rows of the file. Both frames are indexed by line number."""

    cases: pd.DataFrame  # a categorical column of states for each variable in the file
    kept: pd.DataFrame  # the text of the columns to keep


class Rows:
    """The checked rows of a file. Iterating gives its blocks, of which there is at least one."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._always_observed: set[Hashable] | None = None
        self.num_blocks = 0
        self.num_rows = 0

    def add(self, block: Block) -> None:
        observed = {name for name, column in block.cases.items() if not column.hasnans}
        if self._always_observed is not None:
            observed &= self._always_observed
        self._always_observed = observed
        pickle.dump(block, self._spool)
        self.num_blocks += 1
        self.num_rows += len(block.cases)

    def is_always_observed(self, variable: Hashable) -> bool:
        return variable in (self._always_observed or ())

    def __iter__(self) -> Iterator[Block]:
        self._spool.seek(0)
        for _ in range(self.num_blocks):
            yield pickle.load(self._spool)


@contextmanager
def read_rows(path: Path, domain: Domain, keep: Sequence[str] = ()) -> Iterator[Rows]:
    """Read and check a whole file, and hold its rows in a temporary one.

    So a fault in the last line shows before any work is done, and the columns of the answer are
    known before its first row is written. The file is read once, and may be a pipe.
    """
    with SpooledTemporaryFile(MOST_BYTES_IN_MEMORY) as spool:
        rows = Rows(spool)
        with naming(path, ValueError), closing(read_lines(path)) as lines, Progress(True):
            expect_a_wait()
            for block, skipped in _blocks(lines, domain, keep):
                if skipped:
                    message = f"{path}: no answer for {_name_lines(skipped)}: every cell is empty"
                    warnings.warn(message, stacklevel=1)
                if len(block.cases) or not rows.num_blocks:
                    rows.add(block)
        if not rows.num_rows:
            warnings.warn(f"{path}: there are no rows below the header", stacklevel=1)
        yield rows


def _blocks(
    lines: Iterator[str], domain: Domain, keep: Sequence[str]
) -> Iterator[tuple[Block, list[int]]]:
    """Each block, with the lines in it that were skipped because all their cells are empty."""
    top = list(itertools.islice(lines, _TOP_LINES))
    header = _header(top, domain, keep)
    columns = _Columns(header, domain, keep)
    most_rows = max(1, BLOCK_NUMBERS // (columns.width + int(domain.cardinalities.sum())))

    # The rows lie end to end, since a list for each would keep the garbage collector busy.
    cells: list[str] = []
    filled: list[int] = []
    skipped: list[int] = []
    characters = 0
    for line, row in records(itertools.chain(top, lines), header.separator):
        if line <= header.line:
            continue
        if len(filled) + len(skipped) == most_rows or characters > _MOST_BLOCK_CHARACTERS:
            yield columns.block(filled, cells), skipped
            cells = []
            filled = []
            skipped = []
            characters = 0
        if text := "".join(row).strip():
            cells += row if len(row) == columns.width else columns.fit(line, row)
            filled.append(line)
            characters += len(text)
        elif len(row) > 1 or columns.width == 1:
            # This may be a case with no findings, but a spreadsheet's spare row looks the same.
            skipped.append(line)
    yield columns.block(filled, cells), skipped


def _header(top: list[str], domain: Domain, keep: Sequence[str]) -> Header:
    if header := find_header(top, Spellings([*domain.variables, *keep], "column")):
        return header
    for _ in records(top[:30], ","):  # This raises if the cause is the encoding or a quote.
        pass
    first_word = "".join("".join(top).split(maxsplit=1)[:1]).partition(",")[0]
    raise ValueError(
        f"no header row names a variable of the model; {suggest(first_word, domain.variables)}"
    )


class _Columns:
    """What each column of the file holds: a variable's states, text to keep, or nothing."""

    def __init__(self, header: Header, domain: Domain, keep: Sequence[str]) -> None:
        self._header = header.cells
        self._domain = domain
        try:
            self._kept = self._find_kept(keep)
            self._variables = self._find_variables()
        except ValueError as error:
            raise ValueError(f"line {header.line}: {error}") from None
        used = {*self._variables, *self._kept.values()}
        self.width = max(used) + 1
        self._unnamed = [index for index in range(self.width) if index not in used]
        self._readers = {
            index: lru_cache(_REMEMBERED_SPELLINGS)(state_reader(domain.states(variable)))
            for index, variable in self._variables.items()
        }

    def fit(self, line: int, cells: list[str]) -> list[str]:
        """Cut the empty cells off the end of a row that is too long."""
        if len(cells) < self.width:
            raise ValueError(f"line {line} has {len(cells)} cells, but the header has {self.width}")
        for index in range(self.width, len(cells)):
            _require_empty(line, index, cells[index])
        return cells[: self.width]

    def block(self, lines: list[int], cells: list[str]) -> Block:
        """Convert the rows of these lines, which lie end to end, a column at a time."""
        columns = [cells[index :: self.width] for index in range(self.width)]
        if any("".join(columns[index]).strip() for index in self._unnamed):
            self._raise_first_fault(lines, columns)
        cases = {}
        for index, variable in self._variables.items():
            try:
                codes = np.fromiter(map(self._readers[index], columns[index]), np.int32, len(lines))
            except ValueError:
                self._raise_first_fault(lines, columns)
                raise
            states = self._domain.states(variable)
            cases[self._domain.variables[variable]] = pd.Categorical.from_codes(codes, states)
        kept = {name: list(map(str.strip, columns[index])) for name, index in self._kept.items()}
        by_line = pd.Index(np.array(lines, np.int64))
        return Block(pd.DataFrame(cases, by_line), pd.DataFrame(kept, by_line, dtype=object))

    def _raise_first_fault(self, lines: list[int], columns: list[list[str]]) -> None:
        for line, *cells in zip(lines, *columns, strict=True):
            for index in self._unnamed:
                _require_empty(line, index, cells[index])
            for index, read_state in self._readers.items():
                try:
                    read_state(cells[index])
                except ValueError as error:
                    name = self._header[index].strip()
                    raise ValueError(f"line {line}, column {name!r}: {error}") from None

    def _find_kept(self, keep: Sequence[str]) -> dict[str, int]:
        """The column of each name to keep. One that is a variable gets the model's spelling."""
        variables = Spellings(self._domain.variables, "variable")
        headings = Spellings(self._header, "column")
        kept = {}
        for wanted in keep:
            index = headings.index(wanted)
            if self._header.count(self._header[index]) > 1:
                raise ValueError(f"column {wanted!r} is named twice")
            name = self._header[index].strip()
            if name in variables:
                name = str(self._domain.variables[variables.index(name)])
            kept[name] = index
        return kept

    def _find_variables(self) -> dict[int, int]:
        """The variable of each column that has one."""
        variables = Spellings(self._domain.variables, "variable")
        found = {}
        for index, heading in enumerate(self._header):
            if not heading.strip() or (index in self._kept.values() and heading not in variables):
                continue
            try:
                found[index] = variables.index(heading)
            except ValueError as error:
                flag = f"--keep {shlex.quote(heading.strip())}"
                raise ValueError(f"{error} (if it is no variable, {flag} copies it over)") from None
        # This refuses a variable that is named twice.
        self._domain.positions([self._domain.variables[variable] for variable in found.values()])
        return found


def _require_empty(line: int, index: int, cell: str) -> None:
    if cell.strip():
        raise ValueError(f"line {line}: column {index + 1} holds {cell!r} but has no name")


def _name_lines(lines: list[int]) -> str:
    """Such as "line 3", or "lines 3, 7 to 9"."""
    runs = np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)
    names = [f"{run[0]} to {run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs]
    return f"{'line' if len(lines) == 1 else 'lines'} {', '.join(names)}"


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line number and its cells. A cell in quotes may span several lines.

    Raises:
        ValueError: A quote is not closed, or the text is not UTF-8.
    """
    taken: list[str] = []  # the lines of the record that is being read

    def take() -> Iterator[str]:
        for line in lines:
            if not is_utf8(line):
                raise ValueError("the file is not UTF-8 text; save it as CSV UTF-8")
            taken.append(line)
            yield line
        taken.append("")  # A record that asks for a line past the end is in an open quote.

    number = 1
    try:
        for cells in _split(take(), separator):
            if len(taken) > 1 and not _has_closed_quotes("".join(taken), separator):
                raise _unclosed(number)
            yield number, cells
            number += len(taken)
            taken.clear()
    except csv.Error as error:  # A cell is past the csv module's limit on its length.
        if len(taken) > 1:
            raise _unclosed(number) from None
        raise ValueError(f"line {number}: {error}") from None


def find_header(top: list[str], known: Spellings) -> Header | None:
    """The first row that names a known column and is not a title, split so as to name the most."""
    best = None
    most_named = 0
    for separator in _SEPARATORS:
        rows = list(itertools.islice(_filled_rows(top, separator), _MOST_TITLE_ROWS))
        widths = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
        for (line, cells), width in zip(rows, widths, strict=True):
            named = sum(cell in known for cell in cells)
            is_title = width == 1 and max(widths) > 1
            if named and not is_title:
                if named > most_named:
                    best = Header(line, cells, separator)
                    most_named = named
                break
    return best


def _filled_rows(top: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows up to any fault. With the wrong separator, even a sound file may show one."""
    with suppress(ValueError):
        for line, cells in records(top, separator):
            if "".join(cells).strip():
                yield line, cells


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _has_closed_quotes(record: str, separator: str) -> bool:
    """Whether each cell that opens with a quote also ends with one.

    The csv module takes any later quote for the closing one, and swallows the rows in between. Its
    strict mode would notice, but also refuses a harmless space after a closing quote.
    """
    between = re.escape(separator)
    cell = rf'(?: *+"(?:[^"]++|"")*+" *+|(?! *")[^{between}\n]*+)'
    return re.fullmatch(rf"{cell}(?:{between}{cell})*+\n?", record) is not None


def _unclosed(line: int) -> ValueError:
    return ValueError(
        f"line {line}: a quote opens a cell, and none closes it; "
        'a quote inside a quoted cell is written twice, as in "5"" tall"'
    )

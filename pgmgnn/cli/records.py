"""Splitting a CSV file into records of cells, as people and spreadsheets save it."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from pgmgnn.cli.inputs import Spellings
from pgmgnn.io.text import is_utf8

_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 30


class Header(NamedTuple):
    line: int
    cells: list[str]
    separator: str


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

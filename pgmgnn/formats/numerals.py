"""The formats that are one long list of numbers."""

import itertools
import math
import re
from decimal import Decimal

import numpy as np

from pgmgnn.errors import InvalidModelError
from pgmgnn.formats.text import fault, shown
from pgmgnn.model.arrays import Floats, Ints, products
from pgmgnn.runtime.memory import require_memory

# Words take many times the memory of their numbers, so only some are held at a time.
_PIECE = re.compile(r".{1,1000000}\S*", re.DOTALL)
_BYTES_PER_NUMBER = 24  # on the way from here to a model's tables


def without_comments(text: str) -> str:
    """Lines keep their numbers. Two patterns that start with a literal are far faster than one."""
    return re.sub(r"\n[ \t]*c.*", "\n", re.sub("#.*", "", f"\n{text}"))[1:]


class Numerals:
    """The numbers of a text that has lost its comments. A position is an index into `values`."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._exact_logs: list[tuple[Ints, list[float]]] = []
        pieces = [np.zeros(0)]
        first = 0
        for piece in _PIECE.finditer(text):
            pieces.append(self._convert(piece[0].split(), first))
            first += len(pieces[-1])
            require_memory(_BYTES_PER_NUMBER * first, "reading the file")
        self.values = np.concatenate(pieces)

    def __len__(self) -> int:
        return len(self.values)

    def _convert(self, words: list[str], first: int) -> Floats:
        remaining = iter(words)
        try:
            values = np.fromiter(map(float, remaining), np.float64, len(words))
        except ValueError:
            at = len(words) - len(list(remaining)) - 1
            raise self.fault(
                first + at, f"expected a number, but found {shown(words[at])}"
            ) from None
        # 1e-400 is no zero, and 1e400 no infinity, although float64 reads them so.
        extreme = np.flatnonzero((np.abs(values) < np.finfo(float).tiny) | np.isposinf(values))
        spellings = [words[at] for at in extreme.tolist()]
        logs = {word: _decimal_log(word) for word in set(spellings)}
        if set(logs.values()) - {-math.inf}:
            self._exact_logs.append((first + extreme, [logs[word] for word in spellings]))
        return values

    def logs(self, positions: Ints) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(self.values)
        for extreme, exact in self._exact_logs:
            logs[extreme] = exact
        return logs[positions]

    def line(self, position: int) -> int:
        """The line of a number, or of the last one if the file ends before it."""
        end = 0
        for word in itertools.islice(re.finditer(r"\S+", self._text), int(position) + 1):
            end = word.end()
        return self._text.count("\n", 0, end) + 1

    def fault(self, position: int, cause: str) -> InvalidModelError:
        return fault(self.line(position), cause)

    def whole(self, positions: Ints, what: str, least: int = 0) -> Ints:
        values = self.values[positions]
        valid = (values >= least) & (values < 2**53) & (values == np.floor(values))
        if not valid.all():
            wrong = valid.argmin()
            kind = "a positive whole number" if least else "a whole number"
            raise self.fault(positions[wrong], f"{what} must be {kind}, not {values[wrong]:g}")
        return values.astype(np.int64)

    def count(self, position: int, what: str, each: int = 1) -> int:
        """How many items of `each` numbers follow, checked before anything of that size is made."""
        if position >= len(self):
            raise self.fault(position, f"the file ends before {what}")
        count = self.values.item(position)
        if count < 0 or not count.is_integer():
            raise self.fault(position, f"{what} must be a whole number, not {count:g}")
        if position + count * each >= len(self):
            raise self.fault(position, f"{what} is {count:g}, which is more than the file holds")
        return int(count)

    def expect_end(self, position: int) -> None:
        if position < len(self):
            raise self.fault(position, f"{len(self) - position} numbers follow the last table")


def table_sizes(edge_start: Ints, edge_cardinality: Ints) -> Floats:
    """As floats, since a faulty file can ask for any size."""
    with np.errstate(over="ignore"):
        return products(edge_cardinality.astype(np.float64), edge_start)


def _decimal_log(word: str) -> float:
    try:
        return float(Decimal(word).ln())
    except ArithmeticError:
        return math.nan

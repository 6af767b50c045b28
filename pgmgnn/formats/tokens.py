"""The tokenizer of the formats that are made of blocks and statements.

A grammar asks for the pattern that it expects next, because what ends a name depends on where it
stands: writers do not quote even `(0.5, 1.5]`. Every pattern runs in linear time.
"""

import functools
import re
from collections.abc import Iterator

from pgmgnn.errors import InvalidModelError
from pgmgnn.formats.text import fault, shown

STRING = r'"(?>(?:[^"\\]++|\\.)*)"'
# Writers do not quote an address such as `https://example.org`, and it starts no comment.
C_COMMENTS = r"//(?<!://)(?<!:///)[^\n]*|/\*.*?(?:\*/|\Z)"

_ESCAPE = re.compile(r'\\(?:(["\\])|\n\s*)')
_BRACKETS = r"[(\[][^()\[\]]*+[)\]]"
_NAME_BEFORE_COMMA = re.compile(rf"(?:[^,(\[]++|{_BRACKETS}|[(\[])+")
_NAME_BEFORE_COMMA_AND_SPACE = re.compile(rf"(?:[^,(\[]++|{_BRACKETS}|[(\[]|,(?!\s))+")
_SPACED_NAME = re.compile(rf"{STRING}?|(?:[^\s,(\[]++|{_BRACKETS}|[(\[])+", re.DOTALL)
_PUNCTUATION = str.maketrans("(),", "   ")


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.DOTALL | re.IGNORECASE)


@functools.cache
def _token(pattern: str) -> re.Pattern[str]:
    return _compiled(rf"(?:{pattern})\s*+")


class Tokens:
    """A place in a text that has lost its comments. It moves only forwards."""

    def __init__(self, text: str, comments: str) -> None:
        self._text = _compiled(rf"({STRING}?)|{comments}").sub(_without_comment, text)
        self._position = self._counted = 0
        self._line = 1
        self.accept("")

    @property
    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._position)
        self._counted = self._position
        return self._line

    @property
    def at_end(self) -> bool:
        return self._position == len(self._text)

    def accept(self, pattern: str) -> re.Match[str] | None:
        """Pass over this pattern, in any letter case, if it comes next."""
        if match := _token(pattern).match(self._text, self._position):
            self._position = match.end()
        return match

    def expect(self, pattern: str, what: str) -> re.Match[str]:
        if match := self.accept(pattern):
            return match
        raise self.unexpected(what)

    def unexpected(self, what: str) -> InvalidModelError:
        found = self._text[self._position : self._position + 40].partition("\n")[0].rstrip()
        return fault(
            self.line,
            f"expected {what}, but {f'found {shown(found)}' if found else 'the file ends'}",
        )

    def name(self) -> str:
        """The name of the block that follows, quoted or not."""
        return unquote(self.expect(rf'({STRING}|[^{{}};"\n]++)', "a name")[1])

    def heading(self) -> str:
        """What stands between the brackets of `( CHILD | PARENTS ) {`."""
        return self.expect(r"\(([^{};]*?)\)\s*+(?=\{)", "( CHILD | PARENTS ) and then '{'")[1]

    def block(self) -> Iterator[int]:
        """Pass over `{ ... }`, giving the line of each statement for the caller to read."""
        self.expect(r"\{", "'{'")
        while not self.accept(r"\}(?:\s*+;)?"):
            if self.at_end:
                raise self.unexpected("'}'")
            if not self.accept(";"):
                yield self.line

    def rest(self) -> str:
        """The rest of a statement, which may hold strings and whole blocks."""
        start = self._position
        depth = 0
        for mark in _compiled(rf"{STRING}?|[{{}};]").finditer(self._text, start):
            if depth == 0 and mark[0] in (";", "}"):
                self._position = mark.start()
                self.accept(";")
                return self._text[start : mark.start()].rstrip()
            depth += (mark[0] == "{") - (mark[0] == "}")
        raise fault(self.line, "the file ends inside this statement; is a quote or brace unclosed?")

    def skip_block(self) -> None:
        for _ in self.block():
            self.rest()


def _without_comment(match: re.Match[str]) -> str:
    text = match[0]
    if text.startswith("/*") and not text.endswith("*/"):
        raise fault(match.string.count("\n", 0, match.start()) + 1, "this comment is never closed")
    return match[1] or "\n" * text.count("\n") or " "


def unquote(text: str) -> str:
    text = text.strip()
    return _ESCAPE.sub(r"\1", text[1:-1]) if len(text) > 1 and text[0] == text[-1] == '"' else text


def words(text: str) -> list[str]:
    """The entries of a list, however it is nested."""
    return text.translate(_PUNCTUATION).split()


def numbers(text: str, line: int) -> list[float]:
    values = []
    for word in words(text):
        try:
            values.append(float(word))
        except ValueError:
            raise fault(line, f"expected a number, but found {shown(word)}") from None
    return values


def spaced_names(text: str) -> list[str]:
    """Names between spaces or commas. Those inside quotes or brackets belong to the name."""
    return [unquote(name) for name in _SPACED_NAME.findall(text)]


def splits(text: str) -> Iterator[list[str]]:
    """The ways to read a list of names, the likeliest first."""
    if '"' not in text:
        yield _stripped(text.split(","))
        yield _stripped(_NAME_BEFORE_COMMA.findall(text))
        yield _stripped(_NAME_BEFORE_COMMA_AND_SPACE.findall(text))
    yield spaced_names(text)


def _stripped(names: list[str]) -> list[str]:
    return list(filter(None, map(str.strip, names)))

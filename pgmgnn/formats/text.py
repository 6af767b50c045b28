"""A user's file: its archive, its text, and its name in an error."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

from pgmgnn.errors import InvalidModelError, TooLargeError
from pgmgnn.runtime.files import PathLike
from pgmgnn.runtime.memory import refusing_without_memory, require_memory

MAX_FILE_BYTES = 2**30
MAX_LINE_LENGTH = 2**24  # for a file that is read line by line
ARCHIVES: dict[str, ModuleType] = {".gz": gzip, ".xz": lzma, ".bz2": bz2}
_LEAST_BYTES_TO_PARSE_ONE = 4  # The formats take from 6 to 19 bytes for each byte of a file.
_SURROGATE = re.compile("[\udc80-\udcff]")


def archive_of(path: PathLike) -> ModuleType | None:
    return ARCHIVES.get(Path(path).suffix.lower())


def format_suffix(path: PathLike) -> str:
    """In lower case, and without the archive's: `.bif` for `Alarm.BIF.gz`."""
    return Path(Path(path).stem if archive_of(path) else path).suffix.lower()


def read_bytes(path: PathLike) -> bytes:
    """A file's content, unpacked if its name ends like an archive's."""
    content = io.BytesIO()
    with _opened(path) as file:
        # In pieces, so that a small archive of a huge text is refused without unpacking it all.
        while content.write(file.read(2**20)):
            if content.tell() > MAX_FILE_BYTES:
                raise TooLargeError(f"the file is over the limit of {MAX_FILE_BYTES:,} bytes")
    require_memory(_LEAST_BYTES_TO_PARSE_ONE * content.tell(), "reading the file")
    return content.getvalue()


def read_lines(path: PathLike) -> Generator[str, None, None]:
    """The lines of a file of any length, one at a time, decoded as `decode` does."""
    with _opened(path) as file, _as_text(file) as text:
        while line := text.readline(MAX_LINE_LENGTH + 1):
            if len(line) > MAX_LINE_LENGTH:
                raise TooLargeError(f"a line is over the limit of {MAX_LINE_LENGTH:,} characters")
            yield line


@contextmanager
def _opened(path: PathLike) -> Iterator[BinaryIO]:
    archive = archive_of(path)
    with (archive or io).open(path, "rb") as file:
        try:
            yield file
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            if archive is None:
                raise
            kind = "xz" if archive is lzma else archive.__name__
            raise ValueError(f"the file is not a whole {kind} archive ({error})") from None


def _as_text(file: BinaryIO) -> io.TextIOWrapper:
    return io.TextIOWrapper(file, "utf-8-sig", "surrogateescape")


def decode(content: bytes) -> str:
    """Bytes that are not UTF-8 become surrogates, so that they do no harm in a comment."""
    return _as_text(io.BytesIO(content)).read()


def read_text(path: PathLike) -> str:
    return decode(read_bytes(path))


def is_utf8(text: str) -> bool:
    return text.isascii() or _SURROGATE.search(text) is None


def shown(text: str) -> str:
    """A piece of a file, for an error message."""
    if not is_utf8(text[:40]):
        return "bytes that are not UTF-8 text; save the file as UTF-8"
    return repr(text[:40]) if text else "nothing"


def fault(line: int, cause: str) -> InvalidModelError:
    return InvalidModelError(f"line {line}: {cause}")


@contextmanager
def naming(path: PathLike, kind: type[ValueError] = InvalidModelError) -> Iterator[None]:
    """Put the file's name before any fault that is found in it."""
    try:
        with refusing_without_memory("reading the file"):
            yield
    except TooLargeError as error:
        raise TooLargeError(f"{path}: {error}") from None
    except ValueError as error:
        raise kind(f"{path}: {error}") from None

"""Writing a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path

PathLike = str | os.PathLike[str]


def write_atomically(path: PathLike, content: bytes | Iterable[bytes]) -> None:
    """Replace the file at `path`. On any failure, what was there stays as it was.

    Content that is too large to hold can be given in pieces, which are made as they are written.
    """
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.filename not in (None, str(draft), str(target)):  # It came from making a piece.
            raise
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)

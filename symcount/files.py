"""Writing an output file whole or not at all, and never over another unasked."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from symcount.errors import SymcountError


def require_free(path: str | os.PathLike[str], force: bool = False) -> None:
    """Refuse a path that cannot take a new file. Call it before long work, to fail early."""
    path = Path(path)
    if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113  (never raise)
        raise SymcountError(f"{path} is not a regular file; give the name of a file to write")
    if os.path.lexists(path) and not force:
        raise SymcountError(f"{path} exists; choose another name, or add --force to replace it")


@contextmanager
def new_file(path: str | os.PathLike[str], force: bool = False) -> Iterator[BinaryIO]:
    """A stream whose bytes take the name `path` only once the block ends without an error."""
    require_free(path, force)
    partial = Path(path).with_name(f".{os.urandom(6).hex()}.partial")
    try:
        stream = partial.open("xb")
        try:
            with stream:
                yield stream
            require_free(path, force)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise SymcountError(f"cannot write {path}: {error.strerror}; check its folder") from None

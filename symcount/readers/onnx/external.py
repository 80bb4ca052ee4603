"""The first bytes of tensors that are stored beside the model. No other file is ever opened."""

import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from symcount.files import note_input


def _blob_behind(link: Path) -> Path | None:
    """The file that a snapshot's link stands for, if it is a blob of that repository's cache.

    `CACHE/REPO/snapshots/…/NAME` links to `CACHE/REPO/blobs/ETAG`. That is the file, or links on
    to `CACHE/blobs/<2 hex digits>/<hash>`, a store that all repositories share.
    """
    folder = link.parent.resolve()
    repository = next((up.parent for up in folder.parents if up.name == "snapshots"), None)
    if repository is None or not link.is_symlink():
        return None
    blob = Path(os.path.normpath(folder / link.readlink()))
    real, shared = Path(os.path.realpath(link)), repository.parent / "blobs"
    is_shared = re.fullmatch("[0-9a-f]{64}", real.name) and real.parent == shared / real.name[:2]
    return real if blob.parent == repository / "blobs" and (real == blob or is_shared) else None


def data_file(model: Path, location: str) -> Path | None:
    """Where a file that a model names really is, unless that is outside the model's folder."""
    if "\0" in location or Path(location).is_absolute():
        return None
    named = model.parent / location
    real = Path(os.path.realpath(named))
    if real.is_relative_to(model.parent.resolve()):
        return real
    if ".." in Path(location).parts:
        return None
    # The model and its data may both be links into one folder.
    return real if real.parent == model.resolve().parent else _blob_behind(named)


class ExternalData(ExitStack):
    """A file that is missing or out of bounds reads as empty: counting goes on without values."""

    def __init__(self, model: Path | None) -> None:
        super().__init__()
        self._model = model
        self._location = ""
        self._stream: BinaryIO | None = None

    def read(self, tensor: Any, length: int) -> bytes:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        try:
            if not (stream := self._open(entries.get("location", ""))):
                return b""
            stream.seek(int(entries.get("offset") or 0))
            return stream.read(length)
        except (OSError, ValueError, OverflowError, RuntimeError, TypeError):
            return b""

    def _open(self, location: str) -> BinaryIO | None:
        if location != self._location and self._model is not None:
            self.close()  # one at a time, as every tensor may have a file of its own
            self._location, self._stream = location, None
            if (path := data_file(self._model, location)) and path.is_file():
                note_input(path)
                self._stream = self.enter_context(path.open("rb", buffering=0))
        return self._stream

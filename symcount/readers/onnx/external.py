"""The first bytes of tensors that are stored beside the model. No other file is ever opened."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from symcount.files import note_input


def data_file(model: Path, location: str) -> Path | None:
    """Where an external location really is, unless that is outside the model's folder.

    In a Hugging Face cache the model and its data are both links into one folder of blobs.
    """
    if "\0" in location or Path(location).is_absolute():
        return None
    real = Path(os.path.realpath(model.parent / location))
    is_twin_link = ".." not in Path(location).parts and real.parent == model.resolve().parent
    return real if is_twin_link or real.is_relative_to(model.parent.resolve()) else None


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

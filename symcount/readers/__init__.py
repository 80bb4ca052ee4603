"""From a file, a name or an object to a `Network`."""

import os
from pathlib import Path
from typing import Any

from symcount.errors import SymcountError
from symcount.graph import Network


def read(source: Any) -> Network:
    if hasattr(source, "SerializeToString"):
        from symcount.readers.onnx import read_proto

        return read_proto(source)
    if not isinstance(source, str | os.PathLike):
        kind = type(source).__name__
        raise SymcountError(f"cannot load a {kind}; give a path, a name, a dict or a ModelProto")
    from symcount.readers.onnx import read_file

    return read_file(Path(source))

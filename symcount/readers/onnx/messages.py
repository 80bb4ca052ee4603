"""ONNX's generated protobuf classes. Importing the `onnx` package takes longer than a count."""

import importlib.machinery
import importlib.util
from functools import cache
from typing import Any

from symcount.errors import SymcountError


@cache
def messages() -> Any:
    package = importlib.util.find_spec("onnx")
    assert package is not None
    spec = importlib.machinery.PathFinder.find_spec(
        "onnx_ml_pb2", package.submodule_search_locations
    )
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def require_text(*fields: object) -> None:
    """Protobuf hands back bytes for a string that is not UTF-8."""
    if bytes in map(type, fields):
        raise SymcountError("a name in the file is not UTF-8 text; export or download it again")

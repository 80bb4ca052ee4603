"""From a file, a name or an object to a `Network`. Each reader is imported when it is needed."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from symcount.errors import SymcountError, unknown_name
from symcount.graph import Network
from symcount.readers.spec.library import built_in
from symcount.readers.torch import is_module

if TYPE_CHECKING:
    from symcount.readers.constructor import Constructor

HUB_PREFIX = "hf:"
_MODEL_SUFFIXES = (".onnx", ".json")
_BEFORE_JSON = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"  # white space and byte order marks


def _is_python(source: object) -> bool:
    """Whether it is FILE.py:NAME or package.module:NAME, and not the name of a file."""
    if not isinstance(source, str | os.PathLike) or _mode(Path(source)):
        return False
    place, _, name = os.fspath(source).rpartition(":")
    is_module_name = "." in place and all(map(str.isidentifier, place.split(".")))
    return (place.endswith(".py") or is_module_name) and name.replace(".", "").isidentifier()


def _from_python(source: Any, inputs: Any, arguments: Mapping[str, Any]) -> "Constructor":
    from symcount.readers.constructor import Constructor
    from symcount.readers.user_code import find

    name = getattr(getattr(source, "func", source), "__name__", type(source).__name__)
    try:
        if _is_python(source):
            source = find(name := os.fspath(source))
        is_built = is_module(source) or not callable(source)
        return Constructor((lambda: source) if is_built else source, name, inputs, arguments, read)
    except SymcountError as error:
        raise error.at(name) from error.__cause__


def read(source: Any, inputs: Any = None, /, **arguments: Any) -> "Network | Constructor":
    """`inputs` are the example inputs of a PyTorch module, and `arguments` a constructor's."""
    if callable(source) or _is_python(source):
        return _from_python(source, inputs, arguments)
    if inputs is not None or arguments:
        raise SymcountError("inputs and arguments are for modules and constructors; use .at(…)")
    if hasattr(source, "SerializeToString"):
        from symcount.readers.onnx import read_proto

        return read_proto(source)
    if isinstance(source, Mapping):
        return _from_json(source, "config" if "model_type" in source else "spec", Path())
    if not isinstance(source, str | os.PathLike):
        kind = type(source).__name__
        raise SymcountError(
            f"cannot load a {kind}; give a path, a name, a dict, a ModelProto or a module"
        )
    name = os.fspath(source)
    if name.endswith(".py"):
        raise SymcountError(f"{name}: name a function or class in it, as in {name}:build")
    path = locate(source)
    if stat.S_ISDIR(_mode(path)):
        from symcount.readers.folder import read_folder

        return read_folder(path, name)
    if _holds_json(path):
        return _from_json(path, name, path.parent)
    from symcount.readers.onnx import read_file

    network = read_file(path)
    # A path in the cache would put the user's home folder into tables and reports.
    return network._replace(name=name) if name.startswith(HUB_PREFIX) else network


def _mode(path: Path) -> int:
    try:
        return path.stat().st_mode
    except (OSError, ValueError):
        return 0


def locate(source: str | os.PathLike[str]) -> Path:
    """The file that a name stands for, or the folder if it holds ONNX files.

    A file or a folder comes before a built-in spec of the same name.
    """
    name = os.fspath(source)
    path = Path(name)
    if isinstance(source, str) and name.startswith(HUB_PREFIX):
        from symcount.readers.hub import fetch

        path = fetch(name.removeprefix(HUB_PREFIX))
    is_folder = stat.S_ISDIR(_mode(path))
    if _mode(path) and not is_folder:
        return path
    if name and is_folder:
        from symcount.readers.folder import onnx_files

        files, config = onnx_files(path), path / "config.json"
        if _mode(config) and not (files and files[0].parent == path):
            return config
        if files:
            return path
    if isinstance(source, str) and name in built_in():
        return built_in()[name]
    if name and is_folder:
        raise SymcountError(f"{name}: this folder has no config.json or ONNX file; name a file")
    raise _missing(name)


def _models_in(folder: Path) -> list[str]:
    if not stat.S_ISDIR(_mode(folder)):
        return []
    return [file.name for suffix in _MODEL_SUFFIXES for file in folder.glob(f"*{suffix}")]


def _missing(name: str) -> SymcountError:
    from difflib import get_close_matches

    path = Path(name)
    if os.path.lexists(name):
        return SymcountError(f"{name}: this is a link to a file that is gone; fetch it again")
    if nearest := get_close_matches(path.name, _models_in(path.parent), n=1, cutoff=0.75):
        return SymcountError(f"{name}: no such file; did you mean {path.parent / nearest[0]}?")
    if path.suffix.lower() in _MODEL_SUFFIXES or len(path.parts) > 2 or path.is_absolute():
        fix = f"the built-in spec is {path.stem}" if path.stem in built_in() else "check the path"
        return SymcountError(f"{name}: no such file; {fix}")
    if len(path.parts) == 2:
        fix = f"check the path, or for a Hugging Face model write {HUB_PREFIX}{name}"
        return SymcountError(f"{name}: no such file; {fix}")
    error = unknown_name("file or built-in spec", name, built_in())
    return SymcountError(f"{error} (symcount specs lists them)")


def _holds_json(path: Path) -> bool:
    if path.suffix.lower() in _MODEL_SUFFIXES:
        return path.suffix.lower() == ".json"
    if not stat.S_ISREG(_mode(path)):  # a pipe, which ONNX's reader could not seek in
        return True
    try:
        with path.open("rb") as file:
            return file.read(256).lstrip(_BEFORE_JSON).startswith(b"{")
    except OSError as error:
        raise SymcountError(f"{path}: cannot read it: {error.strerror}") from None


def _from_json(
    source: Path | Mapping[Any, Any], name: str, folder: Path
) -> "Network | Constructor":
    from symcount.readers.json_file import as_json, read_json
    from symcount.readers.spec.network import read_spec

    try:
        data = read_json(source) if isinstance(source, Path) else as_json(source)
        if isinstance(data, dict) and "model_type" in data:
            from symcount.readers.config import read_config

            return read_config(data, name)
        return read_spec(data, name, folder)
    except SymcountError as error:
        raise error.at(name) from None

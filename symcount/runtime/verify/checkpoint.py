"""The parameters of a safetensors checkpoint, from its header alone."""

import json
import os
import re
from pathlib import Path
from typing import Any

from symcount.errors import SymcountError
from symcount.runtime.execute.onnx_file import file_beside
from symcount.runtime.verify.inventory import Entry, Inventory, squeezed

MAX_HEADER_BYTES = 100_000_000  # the format's own limit

# A checkpoint has no graph, so only PyTorch's usual names tell a buffer from a parameter.
_BUFFER = re.compile(
    r"(running_mean|running_var|num_batches_tracked|inv_freq|masked_bias|\.attn\.bias|_mask"
    r"|(cos|sin)_cached)$"
)
_TABLE = re.compile(r"embed|wte|shared", re.IGNORECASE)


def is_checkpoint(source: object) -> bool:
    suffixes = (".safetensors", ".safetensors.index.json")
    return isinstance(source, str | os.PathLike) and str(source).lower().endswith(suffixes)


def _shapes(path: Path) -> dict[str, tuple[str, list[int]]]:
    """Each tensor's type and shape."""
    if path.name.endswith(".json"):
        shards = dict.fromkeys(json.loads(path.read_bytes())["weight_map"].values())
        headers = [_header(file_beside(path, shard)) for shard in shards]
    else:
        headers = [_header(path)]
    return {
        name: (str(entry["dtype"]), [int(size) for size in entry["shape"]])
        for header in headers
        for name, entry in header.items()
        if name != "__metadata__"
    }


def _header(path: Path) -> Any:
    with path.open("rb") as stream:
        if stream.peek().startswith(b"version https://git-lfs"):
            raise SymcountError("this is a Git LFS pointer; run `git lfs pull` in its repository")
        length = int.from_bytes(stream.read(8), "little")
        if length > MAX_HEADER_BYTES:
            raise ValueError(length)
        return json.loads(stream.read(length))


def _in_natural_order(name: str) -> list[object]:
    return [(len(part), part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]


def read_checkpoint(path: Path) -> Inventory:
    try:
        tensors = _shapes(path)
    except OSError as error:
        raise SymcountError(f"{error.filename}: {error.strerror}; check the path") from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise SymcountError(
            f"{path} is not a safetensors file, or it is damaged; save or download it again"
        ) from None
    except SymcountError as error:
        raise error.at(str(path)) from None
    entries = []
    for name in sorted(tensors, key=_in_natural_order):
        dtype, shape = tensors[name]
        layer, _, part = name.rpartition(".")
        if _BUFFER.search(name) or dtype in ("I64", "BOOL"):
            continue
        op = "BatchNormalization" if f"{layer}.running_mean" in tensors else ""
        entry = Entry(name, squeezed(shape), "bias" if "bias" in part else "weight", op)
        entries.append(entry)
        if entry.is_matrix and (_TABLE.search(name) or name.endswith("head.weight")):
            entries.append(entry._replace(again=True))  # a tied table is saved once
    return Inventory(str(path), entries)

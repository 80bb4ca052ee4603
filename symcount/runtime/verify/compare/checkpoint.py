"""The tensors of a checkpoint, and which of them are parameters."""

import math
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from symcount.graph.dtypes import BITS, is_float
from symcount.graph.roles import Role
from symcount.readers.safetensors import SavedTensor, read_checkpoint
from symcount.runtime.build.weights import Array, numpy_type
from symcount.runtime.verify.compare.inventory import BUFFER_NAME, Inventory, WeightUse, squeezed

_CODES = re.compile(r"(weight|weight_packed|_blocks)$")
_TABLE = re.compile(r"embed|wte|shared", re.IGNORECASE)


class Checkpoint(NamedTuple):
    name: str
    arrays: Mapping[str, Array]  # its floats, in natural order; a file's are mapped into memory
    parameters: frozenset[str]
    is_quantized: bool = False

    def inventory(self) -> Inventory:
        uses = []
        for name in filter(self.parameters.__contains__, self.arrays):
            layer, _, part = name.rpartition(".")
            use = WeightUse(
                name,
                squeezed(self.arrays[name].shape),
                Role.BIAS if "bias" in part else Role.WEIGHT,
                is_batch_norm=f"{layer}.running_mean" in self.arrays,
            )
            uses.append(use)
            if use.is_matrix and (_TABLE.search(name) or name.endswith("head.weight")):
                uses.append(use._replace(again=True))  # a tied table is saved once
        return Inventory(self.name, uses)


def _in_natural_order(name: str) -> list[object]:
    return [(len(part), part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]


def _is_buffer(name: str, shape: tuple[int, ...]) -> bool:
    is_causal_mask = name.endswith(".bias") and len(shape) == 4 and shape[2] == shape[3] > 1
    return is_causal_mask or bool(BUFFER_NAME.search(name))


def open_checkpoint(path: Path, name: str) -> Checkpoint:
    tensors = read_checkpoint(path)

    @cache
    def mapped(file: Path) -> Array:
        return np.asarray(np.memmap(file, np.uint8, "r"))

    def array(tensor: SavedTensor) -> Array:
        end = tensor.offset + math.prod(tensor.shape) * BITS[tensor.dtype] // 8
        raw = mapped(tensor.path)[tensor.offset : end]
        return raw.view(numpy_type(tensor.dtype)).reshape(tensor.shape)

    floats = [
        own for own, tensor in tensors.items() if tensor.dtype in BITS and is_float(tensor.dtype)
    ]
    arrays = {own: array(tensors[own]) for own in sorted(floats, key=_in_natural_order)}
    parameters = frozenset(own for own in arrays if not _is_buffer(own, arrays[own].shape))
    is_quantized = any(_CODES.search(own) for own in tensors.keys() - arrays.keys())
    return Checkpoint(name, arrays, parameters, is_quantized)

"""Refusing a run that this machine's memory cannot hold."""

from collections.abc import Callable, Mapping
from pathlib import Path

import psutil

from symcount.dims import Dim, substitute
from symcount.errors import SymcountError
from symcount.graph import Tensor
from symcount.graph.dtypes import BITS, byte_size
from symcount.infer.trace import Value
from symcount.ledger.ledger import Ledger

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_bytes() -> int:
    """What is free, or the limit of the container that CI runs in."""
    free = int(psutil.virtual_memory().available)
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.is_file() else ""
    return min(free, int(limit)) if limit.isdigit() else free


def require_memory(needed: int) -> None:
    if needed > (available := available_bytes()):
        raise SymcountError(
            f"running it needs about {needed / 2**30:,.1f} GiB of memory, and this machine has "
            f"{available / 2**30:,.1f} GiB free; choose smaller sizes with --set or --input"
        )


def _bytes(tensor: Tensor | None) -> Dim:
    return byte_size(tensor.size, tensor.dtype) if tensor and tensor.dtype in BITS else 0


def _at(size: Dim, sizes: Mapping[str, Dim]) -> int:
    number = substitute(size, sizes)
    return number if isinstance(number, int) else 0


def tensor_bytes(value: Value | None, sizes: Mapping[str, Dim]) -> int:
    """0 where the size is not known."""
    return _at(_bytes(value.tensor if value else None), sizes)


def run_bytes(ledger: Ledger) -> Callable[[Mapping[str, Dim]], int]:
    """The weights, and twice what the largest node makes, since its input is alive as well."""
    trace = ledger.trace
    weights = sum(tensor_bytes(value, {}) for value in trace.stored)
    made = (value for step in trace.steps for value in step.outputs)
    tensors = {v.tensor._replace(value=None) for v in (*made, *trace.inputs.values()) if v.tensor}
    distinct = set(map(_bytes, tensors))
    return lambda sizes: weights + 2 * max((_at(size, sizes) for size in distinct), default=0)

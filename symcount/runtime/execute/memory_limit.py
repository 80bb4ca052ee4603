"""Refusing a run that this machine's memory cannot hold."""

from collections.abc import Mapping
from pathlib import Path

import psutil

from symcount.dims import Dim, substitute
from symcount.errors import SymcountError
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


def tensor_bytes(value: Value | None, sizes: Mapping[str, Dim]) -> int:
    """0 where the size is not known."""
    if value is None or value.tensor is None or value.tensor.dtype not in BITS:
        return 0
    size = substitute(byte_size(value.tensor.size, value.tensor.dtype), sizes)
    return size if isinstance(size, int) else 0


def run_bytes(ledger: Ledger, sizes: Mapping[str, Dim]) -> int:
    """The weights, and twice what the largest node makes, since its input is alive as well."""
    weights = sum(tensor_bytes(value, sizes) for value in ledger.trace.stored)
    made = {v.tensor: v for step in ledger.trace.steps for v in step.outputs}.values()
    largest = max(
        (tensor_bytes(v, sizes) for v in (*made, *ledger.trace.inputs.values())), default=0
    )
    return weights + 2 * largest

"""How a model is run, where that changes what a metric counts."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from symcount.dims import Dim
from symcount.errors import unknown_name
from symcount.graph import Tensor
from symcount.graph.dtypes import BITS, byte_size, is_float

ATTENTION = ("fused", "eager")
RECOMPUTE = ("none", "selective", "full")
CONVENTIONS = ("kaplan", "chinchilla", "chinchilla-table", "megatron")
_DTYPES = {
    "fp64": "float64", "fp32": "float32", "fp16": "float16", "half": "float16",
    "bf16": "bfloat16", "fp8": "float8e4m3fn", "fp4": "float4e2m1", "nf4": "uint4",
    **{name: name for name, bits in BITS.items() if bits and name != "bool"},
}  # fmt: skip


def one_of(kind: str, name: str, choices: Collection[str]) -> str:
    if name.lower() not in choices:
        raise unknown_name(kind, name, choices)
    return name.lower()


def _dtype(name: str | None) -> str | None:
    return name and _DTYPES[one_of("data type", name, _DTYPES)]


class Setup(NamedTuple):
    """`None` means "as the graph has it"."""

    dtype: str | None = None  # of every real-valued tensor
    weight_dtype: str | None = None
    cache_dtype: str | None = None
    attention: str | None = None
    recompute: str | None = None
    dropout: bool = False  # whether training keeps a transformer's dropout masks
    convention: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Setup":
        return cls(**{one_of("option", name, cls._fields): own for name, own in options.items()})

    def checked(self) -> "Setup":
        """With every name in full, and what a convention implies filled in."""
        convention = self.convention and one_of("convention", self.convention, CONVENTIONS)
        recompute = self.recompute or ("full" if convention == "megatron" else "none")
        return Setup(
            _dtype(self.dtype),
            _dtype(self.weight_dtype or self.dtype),
            _dtype(self.cache_dtype or self.dtype),
            self.attention and one_of("kind of attention", self.attention, ATTENTION),
            one_of("kind of recomputation", recompute, RECOMPUTE),
            self.dropout or convention == "megatron",
            convention,
        )

    def bytes(self, tensor: Tensor, elements: Dim | None = None) -> Dim:
        """Of an activation, or of so many elements of its type."""
        dtype = self.dtype if self.dtype and is_float(tensor.dtype) else tensor.dtype
        return byte_size(tensor.size if elements is None else elements, dtype)

"""Running a constructor without allocating or initializing its weights."""

import math
import re
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from symcount.readers.torch.values import mapped

_LARGEST_REAL = 1 << 18  # elements of a tensor that is made with values, as a mask or an input is
_MOST_REAL_WEIGHTS = 1 << 28  # of a model whose constructor reads its own weights
_FROM_SIZES = {torch.zeros, torch.ones, torch.full, torch.rand, torch.randn}
_KEEP_SHAPE = re.compile(
    r"(\w*(uniform|normal)|fill|zeros?|ones|constant|orthogonal|eye|dirac|copy|erfinv|clamp"
    r"|add|sub|mul|div|log|exp|sqrt)_"
)


def _elements(sizes: Any) -> int:
    return math.prod(sizes[0] if sizes and isinstance(sizes[0], tuple | list) else sizes)


class _Weightless(TorchFunctionMode):  # type: ignore[misc]
    """Uninitialized tensors and large ones go to the meta device. Small ones keep their values."""

    def __init__(self) -> None:
        super().__init__()
        self.spared = 0  # elements

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.empty or func in _FROM_SIZES:
            size = _elements((kwargs["size"],) if "size" in kwargs else args)
            is_real = size == 0 or (func is not torch.empty and size <= _LARGEST_REAL)
            if not is_real and "out" not in kwargs:
                self.spared += size
                kwargs = kwargs | {"device": "meta"}
            return func(*args, **kwargs)
        name, first = getattr(func, "__name__", ""), args[0] if args else kwargs.get("tensor")
        if isinstance(first, torch.Tensor) and first.is_meta:
            if _KEEP_SHAPE.fullmatch(name) or name in ("cuda", "cpu"):
                return first
            if name in ("mul", "div", "__rmul__") and isinstance(args[-1], float):
                return torch.empty(first.shape, dtype=first.dtype, device="meta")
            if name == "to":
                return first.to(torch._C._nn._parse_to(*args[1:], **kwargs)[1] or first.dtype)
            if name == "__set__" and isinstance(args[1], torch.Tensor):  # weight.data = …
                return func(first, args[1].to("meta"))
        try:
            return func(*args, **kwargs)
        except RuntimeError as error:
            if "meta" not in str(error) or name.endswith("_") != name.endswith("__"):
                raise
            args, kwargs = mapped(lambda tensor: tensor.to("meta"), torch.Tensor, (args, kwargs))
            return func(*args, **kwargs)


def construct(function: Callable[[], Any]) -> Any:
    """The function's result. If it needs its weights' values and is small, it gets real ones."""
    state, mode = torch.get_rng_state(), _Weightless()
    try:
        with warnings.catch_warnings(action="ignore"):
            try:
                with mode:
                    return function()
            except Exception as error:
                about_meta = re.search(r"\bmeta\b|incompatible tensor type", str(error), re.I)
                if not about_meta or mode.spared > _MOST_REAL_WEIGHTS:
                    raise
            return function()
    finally:
        torch.set_rng_state(state)

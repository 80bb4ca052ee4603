"""The table of lowerings.

A lowering takes the builder and the operator's own arguments, with values for tensors, and returns
its results. It raises `NotImplementedError` for a form that it does not cover.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Lowering = TypeVar("Lowering", bound=Callable[..., Any])
LOWERINGS: dict[str, Callable[..., Any]] = {}


def lowers(names: str) -> Callable[[Lowering], Lowering]:
    """`names` are operators, as "add", or single overloads, as "max.dim"."""

    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names.split(), function))
        return function

    return register


def require(condition: object) -> None:
    if not condition:
        raise NotImplementedError

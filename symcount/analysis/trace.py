"""The record of one walk over a graph: every tensor, and every node with what it read and cost."""

from collections.abc import Mapping
from typing import NamedTuple

from symcount.dims import Dim, Facts
from symcount.dims.sums import sum_over
from symcount.graph import Node, Stored, Tensor
from symcount.ops import Outcome, Rule


class Region(NamedTuple):
    """A nested graph, and how often it runs each time that the graph around it does."""

    parent: "Region | None"
    node: Node  # the Repeat, Loop, Scan or If
    times: Dim
    counter: str = ""  # of a Repeat, whose blocks each have their own stored tensors
    phase: int = 0  # this body serves the blocks phase, phase + period, …
    period: int = 1


def over_runs(size: Dim, region: Region | None) -> Dim:
    """The total of a cost that is paid each time a node in `region` runs."""
    while region is not None:
        size = sum_over(size, region.counter, region.times, region.phase, region.period)
        region = region.parent
    return size


def over_copies(size: Dim, region: Region | None) -> Dim:
    """The total of something stored in `region`: once for each block, but once for a loop."""
    while region is not None:
        if region.counter:
            size = sum_over(size, region.counter, region.times, region.phase, region.period)
        region = region.parent
    return size


class Value:
    """One tensor of the graph. `tensor` is `None` where its shape is not known."""

    __slots__ = ("maker", "name", "readers", "region", "stored", "tensor")

    def __init__(
        self,
        name: str,
        tensor: Tensor | None,
        region: Region | None,
        maker: "Step | None" = None,
        stored: Stored | None = None,
    ) -> None:
        self.name = name
        self.tensor = tensor
        self.region = region
        self.maker = maker
        self.stored = stored
        self.readers: list[Step] = []


class Step:
    """One node. Without an `outcome`, `problem` says why, or an input's shape was not known."""

    __slots__ = ("inputs", "node", "outcome", "outputs", "problem", "region", "rule")

    def __init__(
        self, node: Node, rule: Rule | None, inputs: list[Value | None], region: Region | None
    ) -> None:
        self.node = node
        self.rule = rule
        self.inputs = inputs
        self.region = region
        self.outputs: list[Value] = []
        self.outcome: Outcome | None = None
        self.problem = ""

    @property
    def tensors(self) -> list[Tensor | None]:
        return [value.tensor if value else None for value in self.inputs]


class Trace(NamedTuple):
    """A body is walked once however often it runs; its steps come before its node's own."""

    steps: list[Step]
    inputs: Mapping[str, Value]
    outputs: Mapping[str, Value]
    stored: list[Value]
    facts: Facts

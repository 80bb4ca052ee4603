"""How each size is used, gathered during the walk, for deciding afterwards what grows."""

from typing import NamedTuple

from symcount.dims import Dim
from symcount.graph import Node


class Produced(NamedTuple):
    size: Dim
    node: Node  # the learned layer that gives this axis its size


class Table(NamedTuple):
    rows: Dim
    by_input: bool  # looked up by an input's values, not by position


class Evidence:
    def __init__(self) -> None:
        self.produced: list[Produced] = []
        self.summed: list[Dim] = []  # by each contraction
        self.head_sizes: list[Dim] = []  # innermost axes where activations multiply each other
        self.indexed: list[Dim] = []  # axes from which single elements are picked
        self.sliced: list[Dim] = []
        self.tables: list[Table] = []
        self.kernels: list[tuple[str, Dim]] = []
        self.model_widths: list[Dim] = []  # what stages with attention carry, innermost first
        self.sizes_seen: dict[tuple[int, Dim], Dim] = {}  # by axis from the end, and number
        self.on_trunk: set[Dim] = set()
        self.has_groups = False

"""The final symbols, and the size in them of every unknown that is still free."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from string import ascii_lowercase

from symcount.dims import Dim, ratio, substitute, symbol, symbol_name
from symcount.dims.names import unused_name
from symcount.graph import Shape, SymbolInfo, Tensor
from symcount.ledger.rows import node_title, typical
from symcount.lift.depth.rerolling import Depth
from symcount.lift.sizes.axis_usage import AxisUsage
from symcount.lift.sizes.fixed import Fixed
from symcount.lift.sizes.unknowns import SizeKind, Solver
from symcount.lift.sizes.widths import Widths

_FIXED_NAMES = {
    Fixed.EXPERTS: "E",
    Fixed.CHOSEN: "k",
    Fixed.RANK: "r",
    Fixed.LATENT: "C_z",
    Fixed.STATE: "N",
    Fixed.BINS: "bins",
    Fixed.TOKEN_MIXING: "f_t",
}


class Naming:
    def __init__(self, solver: Solver, usage: AxisUsage, taken: Mapping[str, SymbolInfo]) -> None:
        self.solver = solver
        self.usage = usage
        self.symbols = dict(taken)
        self.sizes: dict[str, Dim] = {}  # by unknown
        self.fixed: dict[str, list[Dim]] = {}  # the sizes that stay, by what they are
        self._merged: dict[Hashable, Dim] = {}

    def final(self, size: Dim) -> Dim:
        """The size in the final symbols. An unknown that was given none is its number again."""
        size = self.solver.resolve(size)
        numbers = self.solver.numbers
        return substitute(size, {n: self.sizes.get(n, numbers[n]) for n in self.solver.free(size)})

    def _new(self, name: str, role: str, value: Dim, meaning: str) -> Dim:
        lettered = (name + letter for letter in ("", *ascii_lowercase[1:]) if name[-1].isdigit())
        name = unused_name(next((n for n in lettered if n not in self.symbols), name), self.symbols)
        self.symbols[name] = SymbolInfo(role, value, meaning)
        return symbol(name)

    def _give(
        self, unknown: str, name: str, role: str, meaning: str, group: Hashable = None
    ) -> None:
        """A symbol for one unknown, shared with those of its group that have the same number."""
        number = self.solver.numbers[unknown]
        key = (name, unknown if group is None else group, number)
        if key not in self._merged:
            self._merged[key] = self._new(name, role, number, meaning)
        self.sizes[unknown] = self._merged[key]

    def name_input_axes(self, inputs: Mapping[str, Tensor | None], has_batch: bool) -> None:
        """A static axis that reaches no layer follows a like one that does: a mask its tokens."""
        reached = set(self.solver.free(*self.usage.in_products, kinds=[SizeKind.INPUT]))
        like: dict[tuple[int, int], Dim] = {}  # by position and number
        unreached: dict[str, tuple[int, int]] = {}
        for name, tensor in inputs.items():
            shape = tensor.shape if tensor else ()
            for axis, size in enumerate(shape):
                if (unknown := self.solver.unknown(size, SizeKind.INPUT)) is None:
                    continue
                place = (axis, self.solver.numbers[unknown])
                if unknown not in reached:
                    unreached[unknown] = place
                    continue
                if unknown not in self.sizes:
                    usual, role = self._usual_name(axis, shape, has_batch)
                    self._give(unknown, usual, role, f"axis {axis} of {name}")
                like.setdefault(place, self.sizes[unknown])
        self.sizes |= {name: like[place] for name, place in unreached.items() if place in like}

    def _usual_name(self, axis: int, shape: Shape, has_batch: bool) -> tuple[str, str]:
        if axis == 0 and len(shape) > 1 and has_batch:
            return "B", "batch"
        channels = [n for n in (len(shape) - 1, 1) if self._is_channels(shape[n:][:1])]
        spatial = [n for n in range(1, len(shape)) if n != (channels or [1])[-1]]
        if len(shape) in (4, 5) and axis in spatial:
            return ("D", "H", "W")[-len(spatial) :][spatial.index(axis)], "resolution"
        return "S", "sequence"

    def _is_channels(self, sizes: Shape) -> bool:
        return sizes == (1,) or bool(self.solver.free(*sizes, kinds=[SizeKind.CHANNELS]))

    def _model_width(self, widths: Widths) -> tuple[Dim, str]:
        def grows(size: Dim) -> bool:
            return any(name in widths.growing for name in self.solver.free(size))

        for shapes in self.usage.attention_stages:
            if carried := [size for shape in shapes for size in shape if grows(size)]:
                return min(
                    carried, key=lambda n: typical(self.solver.exported(n))
                ), "the model width"
        size, node = next(entry for entry in self.usage.produced if grows(entry.size))
        if self.usage.head_sizes and self.usage.tables:
            return size, "the model width"
        return size, f"the width of {node_title(node)}"

    def name_one_width(self, widths: Widths) -> None:
        size, meaning = self._model_width(widths)
        number = self.solver.exported(size)
        d = self._new("d", "width", number, meaning)
        self.sizes |= {
            name: d * ratio(self.solver.numbers[name], number) for name in widths.growing
        }

    def name_each_width(self, widths: Widths, depths: Sequence[Depth]) -> None:
        stage_of = {node.outputs[0]: n for n, depth in enumerate(depths, 1) for node in depth.nodes}
        stages = {name: stage_of.get(node.outputs[0]) for name, node in widths.growing.items()}
        model_width = symbol_name(self.solver.resolve(self._model_width(widths)[0]))
        with_heads = {
            stages[name] for name in widths.growing if name in widths.heads | widths.head_sizes
        }
        for name, node in widths.growing.items():
            stage, number = stages[name], self.solver.numbers[name]
            suffix = str(stage) if stage and len(depths) > 1 else ""
            if name in widths.heads:
                peers = (n for n in widths.heads if n in stages and stages[n] == stage)
                is_most = all(self.solver.proves(number, self.solver.numbers[n]) for n in peers)
                usual, meaning = ("heads", "heads") if is_most else ("kv_heads", "key-value heads")
            elif name in widths.head_sizes:
                usual, meaning = "d_head", "the head size"
            elif name == model_width and self.usage.head_sizes:
                usual, meaning, suffix = "d", "the model width", ""
            elif stage in with_heads and node.outputs[0] not in self.usage.convolutions:
                usual, meaning = "d_ff", "the feed-forward width"
            else:
                usual, meaning = "c", f"the width of {node_title(node)}"
            in_stage = f" in stage {suffix}" if suffix and usual != "c" else ""
            self._give(name, usual + suffix, "width", meaning + in_stage, stage)

    def name_fixed_sizes(self, widths: Widths, free_sizes: bool) -> None:
        """Note what stays, or give it symbols if the user asked for them."""
        seen = {*self.sizes, *widths.growing}
        for size, usual, meaning in _usually_fixed(self.solver, self.usage, widths):
            if (name := self.solver.unknown(size)) and name not in seen:
                seen.add(name)
                if free_sizes:
                    self._give(name, usual, "fixed", meaning, group=meaning)
                else:
                    self.fixed.setdefault(meaning, []).append(self.solver.numbers[name])


def _usually_fixed(
    solver: Solver, usage: AxisUsage, widths: Widths
) -> Iterator[tuple[Dim, str, str]]:
    """Sizes that may stay, each with its usual symbol and its meaning. The first mention holds."""
    vocabulary = next((table.rows for table in usage.tables if table.by_input), 0)
    yield vocabulary, "V", "vocabulary"
    for rows, by_input in usage.tables:
        yield (rows, "rows", "table rows") if by_input else (rows, "P", "positions")
    for name, fixed in widths.fixed.items():
        yield symbol(name), _FIXED_NAMES[fixed], fixed.value
    for size, _ in usage.produced:
        if solver.unknown(size, SizeKind.WIDTH):
            is_vocabulary = solver.exported(size) == solver.exported(vocabulary)
            yield (size, "V", "vocabulary") if is_vocabulary else (size, "classes", "outputs")
    for name, kind in solver.kinds.items():
        if kind == SizeKind.CHANNELS:
            yield symbol(name), "C_in", "input channels"
    yield from ((symbol(name), "d_head", "head size") for name in sorted(widths.head_sizes))
    yield from ((symbol(name), "heads", "heads") for name in sorted(widths.heads))
    for role, size in usage.kernels:
        is_alone = sum(other == role for other, _ in usage.kernels) == 1
        yield size, role[0] if is_alone else f"{role[0]}{solver.exported(size)}", role

"""The operators that hold sizes as plain numbers, and those numbers rewritten as unknowns."""

from collections.abc import Callable, Mapping
from itertools import accumulate, pairwise
from typing import Any

from symcount.dims import Dim, ceiling, prod, ratio, symbols_of
from symcount.graph import Node, Shape, Tensor
from symcount.lift.options import LiftOptions
from symcount.lift.sizes.axis_usage import Evidence
from symcount.lift.sizes.reshapes import lifted_target
from symcount.lift.sizes.unknowns import Kind, Solver
from symcount.ops.common.shapes import axes_in, axis_in

_TO_THE_END = 2**63 - 1
Changes = dict[str, Any]  # operands and attributes by name; None removes one, "op" renames


class Site:
    """One node, with its inputs as lifted so far and its outputs' shapes as exported."""

    def __init__(
        self, node: Node, inputs: list[Tensor | None], given: Mapping[str, Any], made: list[Shape]
    ) -> None:
        self.node = node
        self.inputs = inputs
        self.given = given  # the operands and attributes: numbers, unless the file computes them
        self.made = made
        self.shape = inputs[0].shape if inputs and inputs[0] else ()


class Rewriter:
    def __init__(self, solver: Solver, evidence: Evidence, options: LiftOptions) -> None:
        self.solver = solver
        self.evidence = evidence
        self.options = options
        self._cuts: dict[tuple[Dim, int], Dim] = {}
        self._kernels: dict[tuple[str, Dim], Dim] = {}

    def _follows_the_input(self, size: Dim) -> bool:
        is_dynamic = bool(symbols_of(self.solver.exported(size)))
        return is_dynamic or bool(self.solver.free(size, kinds=[Kind.INPUT]))

    def _constant(self, number: Dim, default: Dim) -> Dim:
        """An unknown that becomes `default` unless an equation binds it."""
        size = self.solver.fresh(number, Kind.CONSTANT)
        self.solver.defaults.append((size, default))
        return size

    def _in_proportion(self, number: Dim, size: Dim) -> Dim:
        return self._constant(number, size * ratio(number, self.solver.exported(size)))

    def _cut(self, size: Dim, place: Dim) -> Dim:
        """A place along an axis. It moves with a width, and keeps to the nearer end of an input."""
        length = self.solver.exported(size)
        if not isinstance(place, int) or not isinstance(length, int) or place <= 0:
            return place
        if place >= length:
            return size
        if (size, place) not in self._cuts:
            if self._follows_the_input(size):
                nearer = place if 2 * place <= length else size - (length - place)
                self._cuts[size, place] = self._constant(place, nearer)
            else:
                self._cuts[size, place] = self._in_proportion(place, size)
        return self._cuts[size, place]

    def _make_multiple(self, size: Dim, step: int) -> None:
        """Keep a width that `step` divides divisible, so that no rounding enters it."""
        if isinstance(steps := ratio(self.solver.exported(size), step), int):
            self.solver.equal(size, step * self.solver.fresh(steps, Kind.FACTOR), "an axis")

    def reshape(self, site: Site) -> Changes:
        if 0 in site.made[0]:
            return {}
        given = site.given.get("shape", ())
        computed = {axis for axis, size in enumerate(given) if size == -1 or self.solver.free(size)}
        target = lifted_target(self.solver, site.shape, site.made[0], computed)
        return {"shape": target, "allowzero": None}

    def flatten(self, site: Site) -> Changes:
        axis = site.given.get("axis", 1)
        self.solver.remember_factors(site.shape[:axis])
        self.solver.remember_factors(site.shape[axis:])
        return {}

    def squeeze(self, site: Site) -> Changes:
        if site.given.get("axes"):
            return {}
        return {
            "axes": tuple(n for n, size in enumerate(site.shape) if self.solver.exported(size) == 1)
        }

    def expand(self, site: Site) -> Changes:
        target = site.given["shape"]
        own = ((1,) * len(target) + site.shape)[len(site.shape) :]
        fresh = (
            self.solver.fresh(n, Kind.CONSTANT) if size == 1 else 1
            for size, n in zip(own, target, strict=True)
        )
        return {"shape": tuple(fresh)}

    def fill(self, site: Site) -> Changes:
        name = "shape" if "shape" in site.given else "repeats"
        return {name: tuple(self.solver.fresh(size, Kind.CONSTANT) for size in site.given[name])}

    def slice(self, site: Site) -> Changes:
        starts, ends = list(site.given["starts"]), list(site.given["ends"])
        axes = axes_in(len(site.shape), site.given.get("axes") or range(len(starts)))
        steps = site.given.get("steps") or (1,) * len(starts)
        for n, (axis, step) in enumerate(zip(axes, steps, strict=True)):
            size = site.shape[axis]
            if not self.solver.free(size) or step < 0 or self.solver.free(starts[n], ends[n]):
                continue
            if site.made[0][axis] == 1 != self.solver.exported(size):
                starts[n], ends[n] = self._one_element(size, starts[n])
            else:
                starts[n], ends[n] = self._stretch(size, starts[n], ends[n], step)
        return {"starts": tuple(starts), "ends": tuple(ends)}

    def _one_element(self, size: Dim, start: Dim) -> tuple[Dim, Dim]:
        self.evidence.indexed.append(size)
        is_last = start in (-1, self.solver.exported(size) - 1)
        return (-1, _TO_THE_END) if is_last else (start, start + 1)

    def _stretch(self, size: Dim, start: Dim, end: Dim, step: int) -> tuple[Dim, Dim]:
        self.evidence.sliced.append(size)
        if not self._follows_the_input(size):
            if isinstance(end, int) and end < 0:  # all but a fixed few
                front = self.solver.fresh(self.solver.exported(size) + end, Kind.FACTOR)
                self.solver.equal(size, front - end, "an axis and its parts")
            if step > 1:
                self._make_multiple(size, step)
        end = self._cut(size, end)
        return self._cut(size, start) if step == 1 else start, _TO_THE_END if end == size else end

    def split(self, site: Site) -> Changes:
        axis = axis_in(len(site.shape), site.given.get("axis", 0))
        size, lengths = site.shape[axis], [shape[axis] for shape in site.made]
        if not self.solver.free(size):
            return {}
        if set(lengths) == {1}:
            self.solver.pin(size)
            return {}
        given = site.given.get("split", ())
        if self._follows_the_input(size) and (not given or self.solver.free(*given)):
            return {}
        if len(set(lengths)) == 1:
            return {"split": (ratio(size, len(lengths)),) * len(lengths), "num_outputs": None}
        if not self._follows_the_input(size):
            pieces = tuple(self.solver.fresh(length, Kind.FACTOR) for length in lengths)
            return {"split": pieces, "num_outputs": None}
        cuts = [0, *(self._cut(size, place) for place in accumulate(lengths[:-1])), size]
        return {"split": tuple(end - start for start, end in pairwise(cuts)), "num_outputs": None}

    def gather(self, site: Site) -> Changes:
        indices = site.inputs[1]
        exported = tuple(map(self.solver.exported, site.shape))
        if exported == (prod(site.made[0]),) and self.solver.free(*site.shape, kinds=[Kind.WIDTH]):
            # Every element of a flat tensor: PyTorch's way to write a strided view.
            return {**self.reshape(site), "op": "Reshape", "axis": None}
        if indices is not None and indices.value is not None:
            self.evidence.indexed.append(site.shape[site.given.get("axis", 0)])
        return {}

    def gather_nd(self, site: Site) -> Changes:
        if indices := site.inputs[1]:
            self.solver.pin(indices.shape[-1])  # a number of axes, not a size
        return {}

    def pad(self, site: Site) -> Changes:
        """Padding stays as it is, except on channels, where it makes up a width."""
        pads = site.given["pads"]
        axes = axes_in(len(site.shape), site.given.get("axes") or range(len(site.shape)))
        sizes = [site.shape[axis] for axis in axes] * 2
        is_width = [bool(self.solver.free(size, kinds=[Kind.WIDTH])) for size in sizes]
        padded = zip(pads, sizes, is_width, strict=True)
        return {
            "pads": tuple(self._in_proportion(n, size) if grows else n for n, size, grows in padded)
        }

    def resize(self, site: Site) -> Changes:
        if not site.given.get("sizes"):
            return {}
        axes = axes_in(len(site.shape), site.given.get("axes") or range(len(site.shape)))
        targets = zip(axes, site.given["sizes"], strict=True)
        return {"sizes": tuple(self._resized(site, axis, target) for axis, target in targets)}

    def _resized(self, site: Site, axis: int, target: Dim) -> Dim:
        size, exported = site.shape[axis], self.solver.exported
        if self.solver.free(target):
            return target
        if exported(size) == target:
            return size
        if not isinstance(target, int) or not isinstance(exported(size), int):
            return target
        seen = self.evidence.sizes_seen.get((axis - len(site.shape), target))
        scaled = ceiling(size * ratio(target, exported(size)))
        return self._constant(target, scaled if seen is None else seen)

    def average_pool(self, site: Site) -> Changes:
        """An adaptive pool is exported with whatever kernel gives its output at that one size."""
        kernel, spatial = site.given["kernel_shape"], site.shape[2:]
        if set(site.made[0][2:]) == {1} and kernel == tuple(map(self.solver.exported, spatial)):
            return {**dict.fromkeys(site.node.attrs), "op": "GlobalAveragePool"}
        if set(kernel) == {1} and site.made[0][2:] == tuple(map(self.solver.exported, spatial)):
            self.solver.pin(*spatial, kinds=[Kind.INPUT])
        return {}

    def instance_norm(self, site: Site) -> Changes:
        """On split channels it is a group norm, whose number of groups stays."""
        if self.solver.unknown(site.shape[1], Kind.FACTOR):
            self.solver.pin(site.shape[1])
        return {}

    def convolution(self, site: Site) -> Changes:
        weight = next(t for t in site.inputs[1:] if t and t.rank == len(site.shape))
        return {**self._kernel(site, weight.shape[2:]), **self._groups(site, weight.shape)}

    def _groups(self, site: Site, weight: Shape) -> Changes:
        solver, groups = self.solver, site.given.get("group", 1)
        is_transposed = "Transpose" in site.node.op
        channels = site.shape[-1 if site.given.get("channels_last") else 1]
        is_depthwise = groups == solver.exported(channels)
        if groups == 1 or not (is_depthwise or self.options.grow_groups):
            self.evidence.has_groups |= groups != 1
            return {}
        solver.pin(weight[1], kinds=[Kind.STORED])
        lifted = ratio(channels, ratio(solver.exported(channels), groups))
        if not is_transposed:
            solver.equal(weight[0], lifted * ratio(solver.exported(weight[0]), groups), "filters")
        return {"group": lifted}

    def _kernel(self, site: Site, kernel: Shape) -> Changes:
        exported = tuple(map(self.solver.exported, kernel))
        if not self.options.free_sizes or set(exported) == {1}:
            self.solver.pin(*kernel, kinds=[Kind.STORED, Kind.CONSTANT])
            return {}
        n, pads = len(kernel), site.given.get("pads") or (0,) * 2 * len(kernel)
        is_patch = site.given.get("strides") == exported and not any(pads)
        role = "patch" if is_patch else "kernel"
        for size, number in zip(kernel, exported, strict=True):
            if (role, number) not in self._kernels:
                self._kernels[role, number] = self.solver.fresh(number, Kind.KERNEL)
                self.evidence.kernels.append((role, self._kernels[role, number]))
            self.solver.equal(size, self._kernels[role, number], "kernels")
        if is_patch:
            return {"kernel_shape": None, "strides": kernel}
        gaps = site.given.get("dilations") or (1,) * n
        keeps_size = [pads[a] + pads[a + n] == gaps[a] * (exported[a] - 1) != 0 for a in range(n)]
        grown = (
            pad * ratio(kernel[a % n] - 1, exported[a % n] - 1) if keeps_size[a % n] else pad
            for a, pad in enumerate(pads)
        )
        return {"kernel_shape": None, "pads": tuple(grown) if any(pads) else None}


REWRITES: Mapping[str, Callable[[Rewriter, Site], Changes]] = {
    "Reshape": Rewriter.reshape,
    "Flatten": Rewriter.flatten,
    "Squeeze": Rewriter.squeeze,
    "Expand": Rewriter.expand,
    "Slice": Rewriter.slice,
    "Split": Rewriter.split,
    "Gather": Rewriter.gather,
    "GatherND": Rewriter.gather_nd,
    "Pad": Rewriter.pad,
    "Resize": Rewriter.resize,
    "AveragePool": Rewriter.average_pool,
    "InstanceNormalization": Rewriter.instance_norm,
    **dict.fromkeys(("ConstantOfShape", "Tile"), Rewriter.fill),
    **dict.fromkeys(
        ("Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "FusedConv", "DeformConv"),
        Rewriter.convolution,
    ),
}

"""Random graphs of the operators that change sizes, with the shape arithmetic of exporters."""

import math
import random

from onnx import TensorProto, ValueInfoProto, helper

from tests.graphs import Builder

_SCALES = (0.1, 0.25, 1 / 3, 0.35, 0.5, 0.6, 0.7, 0.9, 1.0, 1.1, 1.3, 1.5, 1.7, 2.0, 2.1, 2.3, 3.0)
_END = 2**63 - 1


class RandomGraph:
    """A chain of steps on an image. Each step takes and gives a tensor of four axes."""

    def __init__(self, seed, *, static):
        self.random, self.is_static = random.Random(seed), static
        self.net = Builder(self.pick(18, 19, 20, 22))
        self.channels = 4
        self.products = []  # a tensor's name, and the MACs for each of its elements
        self.exported = (1, 4, self.between(20, 48), self.between(20, 48))
        self.source = self.net.input("x", *(self.exported if static else ("B", 4, "H", "W")))
        steps = [self.conv, self.conv_transpose, self.pool, self.pool, self.resize, self.pad]
        steps += [self.computed_slice, self.computed_resize, self.computed_pad, self.computed_range]
        steps += [self.split, self.join, self.add, self.regroup, self.blocks, self.transpose]
        steps += [self.reduce, self.tile, self.squeeze, self.expand, self.branch, self.top]
        if not static:  # in a static export, a literal bound or size is taken to follow the input
            steps += [self.literal_slice, self.literal_slice, self.literal_resize, self.table]
        self.earlier = [self.source]
        for _ in range(self.between(1, 4)):
            self.earlier.append(self.pick(*steps)(self.earlier[-1]))
        self.output = self.pointwise(self.earlier[-1], 5)

    def pick(self, *options):
        return self.random.choice(options)

    def between(self, low, high, count=None):
        if count is None:
            return self.random.randint(low, high)
        return [self.between(low, high) for _ in range(count)]

    def window(self):
        attrs = {"kernel_shape": self.between(1, 5, 2), "strides": self.between(1, 3, 2)}
        padding = self.pick("", "", "", "VALID", "SAME_UPPER", "SAME_LOWER")
        pads = [self.between(0, kernel - 1) for kernel in attrs["kernel_shape"] * 2]
        dilations = self.pick([1, 1], self.between(1, 3, 2))
        return (
            attrs
            | {"dilations": dilations}
            | ({"auto_pad": padding} if padding else {"pads": pads})
        )

    def product(self, x, channels, kernel, **attrs):
        y = self.net.Conv(x, self.net.weight(channels, self.channels, *kernel), **attrs)
        self.products.append((y, self.channels * math.prod(kernel)))
        self.channels = channels
        return y

    def pointwise(self, x, channels):
        return self.product(x, channels, (1, 1))

    def conv(self, x):
        attrs = self.window()
        if "SAME" in attrs.get("auto_pad", ""):
            del attrs["dilations"]  # the runtime refuses that
        return self.product(x, 4, attrs["kernel_shape"], **attrs)

    def conv_transpose(self, x):
        attrs = self.window()
        attrs["output_padding"] = [self.between(0, stride - 1) for stride in attrs["strides"]]
        self.products.append((x, 4 * math.prod(attrs["kernel_shape"])))
        return self.net.ConvTranspose(x, self.net.weight(4, 4, *attrs["kernel_shape"]), **attrs)

    def pool(self, x):
        op, attrs = self.pick("MaxPool", "AveragePool", "LpPool"), self.window()
        is_same = "SAME" in attrs.get("auto_pad", "")
        if is_same:  # the runtime refuses the negative padding that a longer stride would need
            attrs["strides"] = list(map(min, attrs["strides"], attrs["kernel_shape"]))
        if op == "AveragePool" and (is_same or self.net.opset < 19):
            del attrs["dilations"]  # with SAME, ONNX's own tests disagree with the runtime
        return self.net.node(op, x, ceil_mode=self.between(0, 1), **attrs)

    def resize(self, x):
        return self.net.Resize(x, "", [1.0, 1.0, self.pick(*_SCALES), self.pick(*_SCALES)])

    def literal_resize(self, x):
        policy = self.pick("stretch", "not_larger", "not_smaller")
        sizes = self.between(1, 30, 2)
        return self.net.Resize(x, "", "", sizes, axes=[2, 3], keep_aspect_ratio_policy=policy)

    def pad(self, x):
        return self.net.Pad(x, self.between(-3, 3, 4), "", [2, 3])

    def literal_slice(self, x):
        start, end = (self.pick(self.between(-12, 12), 0, _END, -_END) for _ in "se")
        step = self.pick(1, 1, 2, 3, -1, -2)
        return self.net.Slice(x, [start], [end], [self.between(2, 3)], [step])

    def size(self, x):
        """Arithmetic on the size of an axis, as a vector of one element."""
        net, axis = self.net, self.between(2, 3)
        size = net.Shape(x, start=axis, end=axis + 1)
        for _ in range(self.between(0, 3)):
            op = self.pick("Add", "Sub", "Mul", "Div", "Mod", "fmod", "Min", "Max", "float", "if")
            number = [self.pick(1, 2, 2, 3, 4, 7, -2, -3)]
            if op == "float":
                real = net.Cast(size, to=TensorProto.FLOAT)
                real = net.node(self.pick("Mul", "Div"), real, [self.pick(*_SCALES)])
                rounded = net.node(self.pick("Floor", "Ceil", "Identity"), real)
                size = net.Cast(rounded, to=TensorProto.INT64)
            elif op == "if":
                test = net.node(self.pick("Less", "Equal", "Greater"), size, [self.between(1, 20)])
                size = net.Where(test, number, size)
            elif op == "fmod":
                size = net.Mod(size, number, fmod=1)
            else:
                size = net.node(op, *self.pick((size, number), (size, number), (number, size)))
        return size

    def varying_size(self, x):
        """A size that comes out constant would be taken for a literal one."""
        if not self.is_static:
            return self.size(x)
        return self.net.Add(self.size(x), self.net.Mod(self.net.Shape(self.source, start=3), [5]))

    def computed_slice(self, x):
        size = self.varying_size(x)
        bounds = self.pick(([0], size), (size, [_END]))
        return self.net.Slice(x, *bounds, [self.between(2, 3)])

    def computed_resize(self, x):
        sizes = self.net.Concat(self.varying_size(x), self.varying_size(self.source), axis=0)
        return self.net.Resize(x, "", "", sizes, axes=[2, 3])

    def computed_pad(self, x):
        return self.net.Pad(x, self.net.Concat([0], self.size(x), axis=0), "", [self.between(2, 3)])

    def computed_range(self, x):
        net, limit = self.net, self.net.Squeeze(self.size(x), [0])
        if self.pick(True, False):
            limit = net.Cast(limit, to=TensorProto.FLOAT)
            row = net.Range(0.0, limit, self.pick(*_SCALES))
        else:
            row = net.Range(self.between(-2, 3), limit, self.pick(1, 2, 3, -1))
            row = net.Cast(row, to=TensorProto.FLOAT)
        return net.Add(net.ReduceSum(x, [3]), row)

    def split(self, x):
        parts = self.between(2, 3)
        return self.pick(
            *self.net.Split(x, outputs=parts, axis=self.between(2, 3), num_outputs=parts)
        )

    def join(self, x):
        return self.net.Concat(x, self.pick(*self.earlier), axis=self.between(2, 3))

    def add(self, x):
        return self.net.Add(x, self.pick(*self.earlier))

    def table(self, x):
        rows = self.net.weight(1, 1, self.between(1, 24), 1)
        if self.pick(True, False):
            rows = self.net.Slice(rows, [0], self.net.Shape(x, start=2, end=3), [2])
        return self.net.Add(x, rows)

    def regroup(self, x):
        sizes = self.random.sample([self.size(x), [-1]], 2)
        return self.net.Reshape(x, self.net.Concat([0, 0], *sizes, axis=0))

    def blocks(self, x):
        self.channels = 16
        y = self.pointwise(self.net.SpaceToDepth(x, blocksize=2), self.pick(4, 16))
        if self.channels == 16:
            y, self.channels = self.net.DepthToSpace(y, blocksize=2), 4
        return y

    def transpose(self, x):
        return self.net.Transpose(x, perm=[0, 1, 3, 2])

    def reduce(self, x):
        return self.net.ReduceSum(x, [self.between(2, 3)])

    def tile(self, x):
        return self.net.Tile(x, self.net.Concat([1, 1, 2], self.net.Min(self.size(x), [3]), axis=0))

    def squeeze(self, x):
        return self.net.Unsqueeze(self.net.Squeeze(x, [axis := self.pick(0, 2)]), [axis])

    def expand(self, x):
        return self.net.Expand(x, self.net.Concat(self.size(x), [1], axis=0))

    def top(self, x):
        return self.net.TopK(x, self.size(x), outputs=2, axis=self.between(2, 3))[0]

    def branch(self, x):
        def body(node):
            node.output[0] += "_inner"
            return helper.make_graph([node], "branch", [], [ValueInfoProto(name=node.output[0])])

        test = self.net.node(self.pick("Less", "Equal"), self.size(x), [self.between(1, 20)])
        self.pad(x)
        self.transpose(x)
        otherwise, then = (body(self.net.nodes.pop()) for _ in range(2))
        return self.net.If(test, then_branch=then, else_branch=otherwise)

    def model(self, *, observed=False):
        """`observed` opens the input's axes, and gives out each step's result."""
        names = [*(name for name, _ in self.products), *self.earlier]
        model = self.net.model(*dict.fromkeys([self.output, *(names if observed else ())]))
        for axis in (0, 2, 3) if observed else ():
            model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"axis{axis}"
        return model

"""Hypothesis strategies for specs: every layer type, nested and shared, at odd sizes.

A spec has the width `d` and the depth `L`. Between the layers drawn here a tensor has `d`
channels, so that any of them fits inside a residual or a repeat.
"""

from hypothesis import strategies as st

ACTIVATIONS = (
    "relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "gelu_tanh", "mish", "sigmoid", "tanh",
    "softplus", "hardswish", "hardsigmoid", "silu", "softmax", "prelu", "identity", "dropout",
    "gelu_new", "relu2",
)  # fmt: skip
flags = st.booleans()
small = st.integers(1, 3)
widths = st.sampled_from(["d", "2*d", "d + 1", 3, 5])


def layer(kind, **keys):
    """Keys are strategies or plain values."""
    drawn = {k: v if isinstance(v, st.SearchStrategy) else st.just(v) for k, v in keys.items()}
    kinds = st.sampled_from(kind) if isinstance(kind, tuple) else st.just(kind)
    return st.fixed_dictionaries({"type": kinds, **drawn})


def row(*layers):
    return layer("sequence", layers=st.tuples(*layers).map(list))


def per_axis(sizes, axes):
    return st.lists(sizes, min_size=axes, max_size=axes)


anywhere = st.one_of(
    layer(ACTIVATIONS),
    layer(("scale", "shift")),
    layer(("layer_norm", "rms_norm", "batch_norm"), affine=flags),
)


def linear(features):
    return layer("linear", features=features, bias=flags, frozen=flags)


def nested(leaves, back_to_width):
    """Branches and repeats around layers that keep their input's shape."""

    def around(inner):
        layers = st.lists(inner, min_size=1, max_size=2)
        branches = st.lists(layers, min_size=2, max_size=2)
        growing = layer(
            "concat",
            branches=st.tuples(
                st.just([{"type": "identity"}]), back_to_width.map(lambda one: [one])
            ).map(list),
        )
        return st.one_of(
            layer("residual", layers=layers),
            layer(("add", "multiply"), branches=branches),
            row(layer("concat", branches=branches), back_to_width),
            layer("repeat", times=st.sampled_from(["L", "L + 1", 2]), layers=layers),
            layer("repeat", times=st.sampled_from(["L + 1", 2]), layers=layers, shared=True),
            row(layer("repeat", times="L", layers=growing.map(lambda one: [one])), back_to_width),
        )

    return st.recursive(leaves, around, max_leaves=4)


def image_blocks(axes):
    def conv(channels, groups=1):
        kernel, dilation = per_axis(st.integers(1, 4), axes), st.integers(1, 2)
        keys = {"kernel": kernel, "dilation": dilation, "groups": groups, "bias": flags}
        return layer("conv", channels=channels, padding="same", **keys)

    flat = st.one_of(
        row(conv(widths), conv("d")),
        row(conv("2*d", groups=st.sampled_from([2, "d"])), conv("d", groups=2)),
        anywhere,
        layer("group_norm", groups=st.sampled_from([1, 2, "d"]), affine=flags),
        layer(("conv_block", "separable_conv", "basic_block"), channels="d"),
        layer("bottleneck", hidden=widths, channels="d"),
        layer("inverted_residual", channels="d", expansion=small, se=flags),
        layer("stage", blocks="L + 1", block=layer("conv_block", channels="d")),
        layer("squeeze_excite", reduction=2),
        row(layer("channels_last"), linear("d"), layer("channels_first")),
    )
    if axes == 2:
        flat |= layer("window_attention", heads=2, size=st.integers(2, 3), shift=st.integers(0, 1))
    return nested(flat, conv("d"))


def resizers(axes):
    """Layers that change the resolution."""
    window = {"stride": per_axis(small, axes), "padding": per_axis(st.integers(0, 1), 2 * axes)}
    kernel = per_axis(st.integers(2, 3), axes)
    layers = st.one_of(
        layer(
            "conv", channels="d", kernel=kernel, dilation=st.integers(1, 2), bias=flags, **window
        ),
        layer("conv", channels="d", kernel=kernel, stride=small, padding="same"),
        layer("conv", channels="d", kernel=3, transposed=True, groups=st.integers(1, 2), **window),
        layer("conv", channels="d", kernel=kernel, transposed=True, stride=2, output_padding=1),
        layer(("max_pool", "avg_pool"), kernel=kernel, ceil=flags, **window),
        layer(("max_pool", "avg_pool"), kernel=kernel, ceil=True),
        layer("upsample", scale=per_axis(st.integers(1, 2), axes)),
        layer("pad", size=per_axis(st.integers(0, 2), axes)),
    )
    if axes == 2:
        layers |= layer("adaptive_avg_pool", size=per_axis(st.integers(5, 7), 2))
        layers |= row(layer("space_to_depth"), layer("conv", channels="d", kernel=1))
    return layers


def dense_blocks():
    return st.one_of(
        row(linear(widths), linear("d")),
        anywhere,
        layer(("feed_forward", "gated_mlp"), hidden=widths, bias=flags),
        layer("mixture", experts=3, active=st.integers(1, 2), hidden=widths),
        st.just(
            {
                "type": "repeat",
                "times": "L",
                "cycle": {"f": ["d", 3]},
                "layers": [{"type": "feed_forward", "hidden": "f"}],
            }
        ),
    )


def sequence_blocks():
    attention = layer(
        "attention", heads=2, kv_heads=st.integers(1, 2), head_size=st.sampled_from([2, 4]),
        bias=flags, fused=flags, causal=flags, rotary=flags, qk_norm=flags,
    )  # fmt: skip
    recurrent = layer(("rnn", "gru", "lstm"), features=widths, bidirectional=flags, bias=flags)
    flat = st.one_of(
        attention,
        layer("transformer_block", attention=attention, pre_norm=flags),
        layer("latent_attention", heads=2, kv_rank=3, head_size=3, rotary_size=2),
        row(recurrent, linear("d")),
        dense_blocks(),
    )
    return nested(flat, linear("d"))


def tied_pair():
    """A layer, its transpose and a second use of it."""
    return [
        {"type": "linear", "name": "down", "features": 3},
        {"type": "linear", "features": "d", "tie": "down"},
        {"type": "linear", "features": 3, "share": "down"},
    ]


@st.composite
def document(draw, shape, layers, dtype="float32", layout=None, least_depth=0):
    roles = {"S": "sequence", "D": "resolution", "H": "resolution", "W": "resolution"}
    symbols = {
        "d": {"role": "width", "value": draw(st.sampled_from([4, 6, 10]))},
        "L": {"role": "depth", "value": draw(st.integers(least_depth, 3))},
        **{
            name: {"role": roles[name], "value": draw(st.integers(11, 19))}
            for name in shape
            if name in roles
        },
    }
    inputs = {"x": {"shape": shape, "dtype": dtype, "layout": layout}}
    return {"symcount": 1, "symbols": symbols, "inputs": inputs, "layers": layers}


@st.composite
def image_specs(draw):
    axes = draw(st.sampled_from([2, 2, 1, 3]))
    size = ["D", "H", "W"][-axes:]
    layers = [draw(layer("conv", channels="d", kernel=small, bias=flags))]
    for _ in range(draw(st.integers(1, 2))):
        layers += [draw(resizers(axes)), draw(image_blocks(axes))]
    if draw(flags):  # a long skip
        layers[0]["name"] = "stem"
        layers += [{"type": "upsample", "to": "stem"}, {"type": "concat", "with": "stem"}]
    pool = layer(("global_avg_pool", "global_max_pool", "flatten"))
    as_tokens = row(
        layer("tokens") | layer("patch_embedding", features="d", patch=2),
        layer("class_token"),
        layer("positions"),
        layer("select"),
    )
    layers += [draw(pool | as_tokens), draw(linear(small))]
    if draw(flags):
        return draw(
            document(["B", *size, 3], [{"type": "channels_first"}, *layers], layout="channels_last")
        )
    return draw(document(["B", 3, *size], layers, layout="channels_first"))


@st.composite
def sequence_specs(draw):
    layers = [{"type": "embedding", "name": "embed", "vocabulary": 23, "features": "d"}]
    layers += draw(
        st.lists(layer("positions", rows=40, first=small) | layer("class_token"), max_size=1)
    )
    layers += draw(st.lists(sequence_blocks(), min_size=1, max_size=3))
    moves = row(
        layer("split", parts={"a": 1, "b": "d - 1"}),
        layer("expand", shape=[1, 1, 4]),
        layer("reshape", shape=[0, 0, 2, 2]),
        layer("transpose", order=[0, 1, 3, 2]),
    )
    layers.append(
        draw(layer("linear", features=23, tie="embed", bias=flags) | linear(widths) | moves)
    )
    return draw(document(["B", "S"], layers, dtype="int64"))


@st.composite
def vector_specs(draw):
    blocks = st.lists(nested(dense_blocks(), linear("d")), min_size=1, max_size=3)
    layers = [draw(linear("d")), *draw(blocks), *(tied_pair() if draw(flags) else [])]
    return draw(document(["B", draw(st.integers(2, 9))], layers))


@st.composite
def scalable_specs(draw):
    """Every hidden width is a multiple of `d`, heads keep their size, and one stage is `L` deep."""
    hidden = st.sampled_from(["2*d", "3*d", "4*d"])
    activation = layer(("relu", "gelu", "silu"))
    norm = layer(("layer_norm", "rms_norm"))
    if draw(flags):
        shape, dtype = ["B", 3, "H", "W"], "float32"
        stem = layer("conv", channels="d", kernel=small, stride=small, bias=flags)
        block = st.one_of(
            layer("basic_block", channels="d"),
            layer("bottleneck", hidden=hidden, channels="d"),
            layer("inverted_residual", channels="d", expansion=st.integers(2, 4)),
        )
        head = row(layer("global_avg_pool"), linear(7))
    else:
        shape, dtype = ["B", "S"], "int64"
        stem = layer("embedding", vocabulary=23, features="d")
        attention = layer("attention", heads="d/2", bias=flags, fused=flags, causal=flags)
        mlp = layer(("feed_forward", "gated_mlp"), hidden=hidden, activation=activation)
        block = layer("transformer_block", attention=attention, mlp=mlp, norm=norm, pre_norm=flags)
        head = linear(7)
    stage = {"type": "repeat", "times": "L", "layers": [draw(block)]}
    return draw(document(shape, [draw(stem), stage, draw(head)], dtype, least_depth=2))

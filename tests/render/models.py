"""Models whose counts are known from the tensors that they were built of."""

from pathlib import Path

from tests.graphs import Builder

SPECS = sorted(path.stem for path in (Path(__file__).parents[2] / "specs").glob("*.json"))
HOSTILE = [
    r"\input{x}",
    "a_b%c",
    "</script><script>window.ran = 1</script>",
    "=cmd()",
    "\x1b[31mred\x07",
    "卷积层",
    "<img src=x onerror='window.ran = 1'>",
    '$x^2$ & #1 ~ |a| `b` "c" ^^5cinput',
    "[1]*\nline",
    "W" * 150,
    "é--ß!`\u202e",
]


def hostile():
    """A chain of 4×4 products, one for each name, with such names on its input and axes too."""
    net = Builder()
    x = net.input(r"\end{document}</title>输入", r"\input{axis}", "</script>", "W" * 60, 4)
    for name in HOSTILE:
        x = net.MatMul(x, net.weight(4, 4), name=name)
    return net.model(x)


def incomplete():
    """A product of 8·6 weights, an operator that no one knows, and a product of 6·2 more."""
    net = Builder()
    x = net.MatMul(net.input("x", 1, 8), net.weight(8, 6), name="first")
    x = net.node("Mystery", x, name="odd one", domain="org.example")
    return net.model(net.MatMul(x, net.weight(6, 2), name="last"))


def convolutions():
    """3 → 8 → 16 channels in 3×3 windows, the second with a stride of 2, at any resolution."""
    net = Builder()
    x = net.input("image", "batch", 3, "height", "width")
    x = net.Conv(x, net.weight(8, 3, 3, 3), net.weight(8), pads=[1] * 4, name="/stem/Conv")
    x = net.Relu(x, name="/act/Relu")
    x = net.Conv(x, net.weight(16, 8, 3, 3), pads=[1] * 4, strides=[2, 2], name="/down/Conv")
    return net.model(x)


def unrepeated(layers):
    """Two nodes for each layer, and no two neighbours of the same width."""
    net = Builder()
    x, width = net.input("x", "batch", 3), 3
    for n in range(layers):
        weight = net.weight(width, width := 2 + n * n % 13)
        x = net.Relu(net.MatMul(x, weight, name=f"dense{n}"))
    return net.model(x), net.learned

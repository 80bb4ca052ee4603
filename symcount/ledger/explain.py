"""A layer's textbook formula: its own rule, applied to inputs whose axes are generic symbols."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from symcount.dims import Dim, Facts, prod, quotient, substitute, symbol, symbols_of, total
from symcount.dims.forms import Arranger, Form
from symcount.dims.substitution import coefficients
from symcount.errors import SymcountError
from symcount.graph import Shape, Tensor
from symcount.infer.trace import Step
from symcount.ledger.ledger import Layer

_SPATIAL = ("D", "H", "W")
# The order in which a textbook writes them.
_ORDER = [
    *("B", "S", "n", "Dout", "Hout", "Wout", "Sout", "D", "H", "W", "heads", "Skv", "ways"),
    *("k", "kd", "kh", "kw", "V", "Cin", "n_in", "Cout", "n_out"),
]


class Derivation(NamedTuple):
    metric: str  # "params" or "macs"
    form: Form
    values: Mapping[str, Dim]
    result: Dim  # for one run


class _Names:
    """Hands out generic symbols, and remembers the size that each stands for."""

    def __init__(self) -> None:
        self.values: dict[str, Dim] = {}

    def __call__(self, name: str, value: Dim) -> Dim:
        self.values[name] = value
        return symbol(name)

    def spatial(self, sizes: Shape, suffix: str = "") -> Shape:
        names = ("S",) if len(sizes) == 1 else _SPATIAL[-len(sizes) :]
        return tuple(self(name + suffix, size) for name, size in zip(names, sizes, strict=True))


Generic = tuple[list[Shape], dict[str, Dim]]  # input shapes, and attributes to replace


def _convolution(name: _Names, step: Step, x: Shape, w: Shape, out: Shape) -> Generic:
    kernel, group = w[2:], step.node.attrs.get("group", 1)
    axes = ["k"] * len(kernel) if len(set(kernel)) == 1 else ["kd", "kh", "kw"][-len(kernel) :]
    taps = [name(axis, size) for axis, size in zip(axes, kernel, strict=True)]
    c_in = name("Cin", x[1])
    is_depthwise = group != 1 and group == x[1] == out[1]
    c_out = c_in if is_depthwise else name("Cout", out[1])
    groups = c_in if is_depthwise else 1 if group == 1 else name("g", group)
    whole, shared = (c_out, c_in) if step.node.op == "Conv" else (c_in, c_out)
    weight = (whole, quotient(shared, groups) or 0, *taps)
    return [(name("B", x[0]), c_in, *name.spatial(x[2:])), weight, (c_out,)], {"group": groups}


def _product(name: _Names, step: Step, x: Shape, w: Shape, out: Shape) -> Generic:
    assert step.outcome is not None
    columns = out[-1] if len(w) > 1 else 1
    n_in, n_out = name("n_in", step.outcome.summed), name("n_out", columns)
    rows = name("n", prod(out[:-1] if len(w) > 1 else out))
    return [(rows, n_in), (n_in, n_out), (n_out,)], {"transA": 0, "transB": 0}


def _embedding(name: _Names, step: Step, x: Shape, w: Shape, out: Shape) -> Generic:
    return [(name("V", x[0]), name("d", prod(x[1:]))), w], {"axis": 0}


def _norm(name: _Names, step: Step, x: Shape, w: Shape, out: Shape) -> Generic:
    channels = name("C", prod(w))
    return [(1, channels), *[(channels,)] * 4], {"axis": -1, "num_groups": 1}


def _recurrent(name: _Names, step: Step, x: Shape, w: Shape, out: Shape) -> Generic:
    recurrent = step.tensors[2]
    assert recurrent is not None
    hidden, features = name("h", recurrent.shape[2]), name("n_in", x[2])
    ways, rows = w[0], hidden * (quotient(w[1], recurrent.shape[2]) or 0)
    steps, batch = x[1::-1] if step.node.attrs.get("layout") else x[:2]
    sequence = (name("S", steps), name("B", batch), features)
    shapes = [sequence, (ways, rows, features), (ways, rows, hidden), (ways, 2 * rows)]
    return shapes, {"hidden_size": hidden, "layout": 0}


def _attention(name: _Names, step: Step, x: Shape, w: Shape, out: Shape) -> Generic:
    assert step.outcome is not None
    _, keys, values, scores = step.outcome.outputs
    batch, heads, length, past = map(name, ("B", "heads", "S", "Skv"), scores.shape)
    head = name("dh", keys.shape[3])
    value_head = head if values.shape[3] == keys.shape[3] else name("dv", values.shape[3])
    return [(batch, heads, length, head), (batch, 1, past, head), (batch, 1, past, value_head)], {}


_NORMS = ("Batch", "Instance", "Group", "Layer", "RMS")
_GENERICS: Mapping[str, Callable[[_Names, Step, Shape, Shape, Shape], Generic]] = {
    **dict.fromkeys(("Conv", "ConvTranspose"), _convolution),
    **dict.fromkeys(("MatMul", "Gemm"), _product),
    **dict.fromkeys((f"{kind}Normalization" for kind in _NORMS), _norm),
    **dict.fromkeys(("RNN", "GRU", "LSTM"), _recurrent),
    "Gather": _embedding,
    "Attention": _attention,
}


def _textbook(layer: Layer, name: _Names) -> dict[str, list[Dim]]:
    """Candidate formulas for each metric. The one that gives the layer's number is shown."""
    step, node = layer.step, layer.step.node
    x, w = (*step.tensors, None, None)[:2]
    if node.domain or node.op not in _GENERICS or not (step.rule and step.outcome and x and w):
        return {}
    out = step.outcome.outputs[0].shape
    try:
        shapes, attrs = _GENERICS[node.op](name, step, x.shape, w.shape, out)
        inputs = [Tensor(shape) for shape in shapes[: len(step.inputs)]]
        with Facts().in_force():
            generic = step.rule.apply(node._replace(attrs={**node.attrs, **attrs}), inputs)
    except (SymcountError, ValueError):
        return {}
    macs = generic.macs
    if node.op == "Conv":
        positions = generic.outputs[0].shape[2:]
        macs = (quotient(macs, prod(positions)) or 0) * prod(name.spatial(out[2:], "out"))
    sizes = [prod(shape) for shape in (shapes[:1] if node.op == "Gather" else shapes[1:])]
    return {"params": [total(sizes[:n]) for n in range(1, len(sizes) + 1)], "macs": [macs]}


def _by_shapes(shapes: Sequence[Shape], name: _Names) -> Dim:
    """A sum of products of plain sizes, for a layer that has no textbook formula."""
    sizes = ([size for size in shape if size != 1] for shape in shapes)
    return total(prod(name(f"n{len(name.values) + 1}", size) for size in own) for own in sizes)


def _arranged(formula: Dim) -> Form:
    """With a layer's outputs, which every term has, written last: (k·k·Cin + 1)·Cout."""
    present = symbols_of(formula)
    names = [*(n for n in _ORDER if n in present), *sorted(present.difference(_ORDER))]
    shared = (n for n in reversed(names) if min(coefficients(formula, n) or [0]) > 0)
    last = next(shared, None)
    return Arranger({n: "width" if n == last else "fixed" for n in names}).by_width(formula)


def derivations(layer: Layer) -> list[Derivation]:
    name, outcome = _Names(), layer.step.outcome
    tensors = [value.tensor for value in layer.parameters if value.tensor]
    results = {"params": total(t.size for t in tensors), "macs": outcome.macs if outcome else 0}
    candidates, found = _textbook(layer, name), []
    for metric, result in results.items():
        if result == 0:
            continue
        fitting = (f for f in candidates.get(metric, ()) if substitute(f, name.values) == result)
        if (formula := next(fitting, None)) is None:
            if metric == "params" or outcome is None:
                formula = _by_shapes([tensor.shape for tensor in tensors], name)
            else:
                outputs = quotient(result, outcome.summed) or 0
                formula = name("outputs", outputs) * name("n_in", outcome.summed)
        found.append(Derivation(metric, _arranged(formula), dict(name.values), result))
    return found

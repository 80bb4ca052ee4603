"""Which initializer suits each weight, with its fan-in, fan-out and standard deviation."""

from typing import NamedTuple

from symcount.ledger.ledger import Layer, Ledger
from symcount.structure.parameters import Origin
from symcount.ledger.rows import layer_name
from symcount.infer.queries import is_product, reads_elements, tensor_of
from symcount.infer.trace import Step, Value
from symcount.dims import Dim, prod
from symcount.errors import unknown_name
from symcount.graph import Shape

SCHEMES = ("auto", "xavier", "kaiming", "kaiming-out", "lecun", "orthogonal")
RECURRENT = ("RNN", "GRU", "LSTM")
_RECTIFIERS = (
    "Relu", "LeakyRelu", "PRelu", "Clip", "Elu", "Celu", "Gelu", "HardSwish", "Mish", "Softplus",
    "Swish", "ThresholdedRelu",
)  # fmt: skip
_ACTIVATIONS = {
    **dict.fromkeys((*_RECTIFIERS, "Silu"), "kaiming"),
    **dict.fromkeys(("Tanh", "Sigmoid", "HardSigmoid", "Softmax"), "xavier"),
    "Selu": "lecun",
}
_LOOKAHEAD = 5  # nodes between a layer and its activation: a bias, a norm, a shortcut, views


class Initializer(NamedTuple):
    """How one weight matrix, kernel or embedding table is drawn."""

    value: Value
    layer: str
    activation: str  # "" for none
    scheme: str
    fan_in: Dim
    fan_out: Dim
    matrix: tuple[Dim, Dim]  # the rows and columns of each orthogonal block

    @property
    def shape(self) -> Shape:
        return tensor_of(self.value).shape

    @property
    def deviation(self) -> float | None:
        """`None` while a width is symbolic."""
        fan_in, fan_out, (rows, columns) = self.fan_in, self.fan_out, self.matrix
        sizes = [size for size in (fan_in, fan_out, rows, columns) if isinstance(size, int)]
        if len(sizes) < 4 or 0 in sizes:
            return None
        fan_in, fan_out, rows, columns = sizes
        variance = {
            "xavier": 2 / (fan_in + fan_out),
            "kaiming": 2 / fan_in,
            "kaiming-out": 2 / fan_out,
            "lecun": 1 / fan_in,
            "orthogonal": 1 / max(rows, columns),
        }
        return float(variance[self.scheme] ** 0.5)


def _spelt_out(step: Step) -> str:
    """The activation that starts at this node, where it takes several."""
    op, after = step.node.op, step.outputs[0].consumers if step.outputs else []
    gates_itself = any(r.node.op == "Mul" and step.inputs[0] in r.inputs for r in after)
    if op in ("Sigmoid", "HardSigmoid") and gates_itself:
        return "Silu" if op == "Sigmoid" else "HardSwish"
    return "Gelu" if op == "Erf" else op


def _passes_on(step: Step) -> bool:
    return bool(step.rule and step.outcome) and reads_elements(step) and not is_product(step)


def _activation(step: Step) -> str:
    front = [step]
    for _ in range(_LOOKAHEAD):
        consumers = {r: None for current in front for v in current.outputs for r in v.consumers}
        for consumer in consumers:
            if (name := _spelt_out(consumer)) in _ACTIVATIONS:
                return name
        front = list(filter(_passes_on, consumers))
    return ""


def _fans(ledger: Ledger, step: Step, value: Value) -> tuple[Dim, Dim] | None:
    """How many weights lead to one output, and from one input; `None` if this is no matrix."""
    assert value.tensor is not None
    op, shape = step.node.op, value.tensor.shape
    if step.outcome is None or len(shape) < 2:
        return (shape[0], 1) if shape and op == "MatMul" else None
    if op in RECURRENT:
        return (shape[-1], step.outcome.outputs[0].shape[-1]) if len(shape) == 3 else None
    if op == "Gather":
        return shape[-2 if len(shape) > 2 else -1], shape[-1]  # stacked experts, or a table
    if step.outcome.macs == 0:
        return None
    fan_in = step.outcome.summed
    if "Conv" in op:
        return fan_in, prod(shape) // fan_in * prod(shape[2:]) // step.node.attrs.get("group", 1)
    if op in ("MatMul", "Gemm"):  # as the product sees it, after any Transpose or Split
        fixed = (v for v in step.inputs[:2] if v and ledger.roles.origin(v) == Origin.FIXED)
        shape = next((v.tensor.shape[-2:] for v in fixed if v.tensor), shape)
    elif op != "Einsum":  # a fused operator, which may hold several products
        return (shape[-2], shape[-1]) if shape[-2] == fan_in else (shape[-1], shape[-2])
    return fan_in, prod(shape) // fan_in


def _initializer(ledger: Ledger, layer: Layer, value: Value, scheme: str) -> Initializer | None:
    step, op = layer.step, layer.step.node.op
    fans = _fans(ledger, step, value) if ledger.uses[value].role == "weight" else None
    if fans is None or value.tensor is None:
        return None
    shape = value.tensor.shape
    activation = "Tanh" if op in RECURRENT else "" if op == "Gather" else _activation(step)
    matrix = (shape[0], prod(shape[1:]))
    if op in RECURRENT:
        matrix = (fans[1], fans[0])
    elif "Conv" not in op and len(shape) > 2:
        matrix = (shape[-2], shape[-1])
    if scheme == "auto":
        is_recurrent = op in RECURRENT and step.inputs[2] is value
        scheme = "orthogonal" if is_recurrent else _ACTIVATIONS.get(activation, "xavier")
    return Initializer(value, layer_name(layer), activation, scheme, *fans, matrix)


def initializers(ledger: Ledger, scheme: str = "auto") -> list[Initializer]:
    """One for each weight that is drawn at random. Biases start at zero and scales at one."""
    if scheme not in SCHEMES:
        raise unknown_name("initializer", scheme, SCHEMES)
    found = (
        _initializer(ledger, layer, value, scheme)
        for layer in ledger.layers
        if layer.cost.params != 0
        for value in layer.parameters
    )
    return [initializer for initializer in found if initializer]

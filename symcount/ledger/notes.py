"""The notes under a ledger: what the totals leave open, and where they are not the model's own."""

from collections.abc import Iterable, Iterator

from symcount.dims import Dim, symbols_of
from symcount.infer.trace import Trace, Value
from symcount.ops.microsoft.blocked import BLOCKED


def _is_blank(weight: Value) -> bool:
    return weight.producer is not None and weight.producer.node.op == "ConstantOfShape"


def on_open_sizes(trace: Trace, totals: Iterable[Dim]) -> Iterator[str]:
    """What the symbols from data mean that the totals or the outputs have."""
    shapes = (value.tensor.shape for value in trace.outputs.values() if value.tensor)
    shown = symbols_of(*totals, *(size for shape in shapes for size in shape))
    for name, meaning in trace.facts.data_sizes.items():
        if name in shown:
            yield f"{name} depends on the data: {meaning}. For a number, add --set {name}=…"


def caveats(trace: Trace) -> Iterator[str]:
    layers = [step for step in trace.steps if step.node.op in ("Conv", "Gemm")]
    weights = (value for step in layers for value in step.inputs[1:2] if value)
    inputs = set(trace.inputs.values())
    if blank := sum(w in inputs or _is_blank(w) for w in weights):
        yield f"The file does not store the weights of {blank} of its layers; they are not counted."
    if any(step.node.domain == BLOCKED for step in layers):
        yield (
            "ONNX Runtime padded this file's channels to whole blocks, and the totals include "
            "that padding. For the model's own, count it as saved below ORT_ENABLE_ALL."
        )

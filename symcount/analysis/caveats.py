"""Notes on a file whose own count is not that of the model that it was made from."""

from collections.abc import Iterator

from symcount.analysis.trace import Trace
from symcount.ops.microsoft.blocked import BLOCKED


def caveats(trace: Trace) -> Iterator[str]:
    layers = [step for step in trace.steps if step.node.op in ("Conv", "Gemm")]
    weights = (value for step in layers for value in step.inputs[1:2] if value)
    if blank := sum(bool(w.maker and w.maker.node.op == "ConstantOfShape") for w in weights):
        yield f"The file does not store the weights of {blank} of its layers; they are not counted."
    if any(step.node.domain == BLOCKED for step in layers):
        yield (
            "ONNX Runtime padded this file's channels to whole blocks, and the totals include "
            "that padding. For the model's own, count it as saved below ORT_ENABLE_ALL."
        )

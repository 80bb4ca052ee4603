"""Patterns of neighbouring nodes that tell what a stored tensor is, where no rule can."""

from collections.abc import Iterator

from symcount.graph import Tensor
from symcount.graph.dtypes import BITS, is_float, is_integer
from symcount.infer.queries import is_product, tensor_of
from symcount.infer.trace import Step, Value

_LOOKAHEAD = 8  # nodes between a mask and its Softmax
_INTEGER_PRODUCTS = ("MatMulInteger", "ConvInteger", "MatMulInteger16")


def plain_op(step: Step) -> str:
    """The operator's name, with a quantized one under that of its float form."""
    return step.node.op.removeprefix("QLinear")


def is_real(value: Value) -> bool:
    return value.tensor is None or is_float(value.tensor.dtype)


def varying_axes(value: Value) -> int:
    return sum(size != 1 for size in value.tensor.shape) if value.tensor else 1


def differs_by_head(value: Value) -> bool:
    return value.tensor is not None and value.tensor.rank > 2 and value.tensor.shape[-3] != 1


def _is_view(step: Step) -> bool:
    return step.rule is not None and step.rule.kind == "view"


def _next_steps(step: Step) -> list[Step]:
    return [consumer for value in step.outputs for consumer in value.consumers]


def _producers_through_views(value: Value | None) -> Iterator[Step]:
    """The node that made a value, and while that is a view, the one before."""
    for _ in range(_LOOKAHEAD):
        if value is None or value.producer is None:
            return
        yield (producer := value.producer)
        value = producer.inputs[0] if _is_view(producer) and producer.inputs else None


def is_arithmetic(step: Step) -> bool:
    return step.node.op in ("Add", "Sub", "Mul", "Div", "Concat", "Where")


def fills(where: Step) -> bool:
    """Whether a Where puts one number in the places that it selects, as a mask is made."""
    return any(value and not varying_axes(value) for value in where.inputs[1:])


def picks_anchors(gather: Step, table: Value) -> bool:
    """Whether a Gather takes boxes, or what nodes laid out, and hands them to no layer."""
    is_stored = all(map(_is_view, _producers_through_views(table)))
    are_boxes = table.tensor is not None and table.tensor.shape[-1:] == (4,)
    feeds_layer = any(map(is_product, _next_steps(gather)))
    return (are_boxes or not is_stored) and not feeds_layer


def takes_coordinate(gather: Step) -> bool:
    """Whether a Gather takes one of the four columns of boxes that nodes laid out."""
    boxes, index = (*gather.inputs, None, None)[:2]
    if not (boxes and boxes.producer and boxes.tensor and index and index.tensor):
        return False
    is_last_axis = gather.node.attrs.get("axis") in (-1, boxes.tensor.rank - 1)
    return is_last_axis and boxes.tensor.shape[1:] == (4,) and index.tensor.rank == 0


def is_table(value: Value) -> bool:
    """Whether a Gather from this is an embedding: of floats, or of quantized rows."""
    tensor = value.tensor
    if tensor is None or is_real(value):
        return not _gathers_rotations(value)
    return _are_codes(tensor) and tensor.rank > 1


def _are_codes(tensor: Tensor | None) -> bool:
    return tensor is not None and is_integer(tensor.dtype) and BITS[tensor.dtype] <= 8


def reaches_softmax(step: Step) -> bool:
    front = [step]
    for _ in range(_LOOKAHEAD):
        front = list({after: None for current in front for after in _next_steps(current)})
        if any(plain_op(after) == "Softmax" for after in front):
            return True
        front = [s for s in front if s.rule and s.rule.kind in ("view", "elementwise")]
    return False


def _has_stored_operand(product: Step) -> bool:
    return any(value and value.stored for value in product.inputs[:2])


def takes_scores(step: Step) -> bool:
    """Whether a node works on a product of data with data, however that was scaled or reshaped."""
    back = [step]
    for _ in range(2 * _LOOKAHEAD):
        back = list({v.producer: None for s in back for v in s.inputs if v and v.producer})
        products = (s for s in back if s.outcome is None or is_product(s))
        if any(not _has_stored_operand(product) for product in products):
            return True
        back = [s for s in back if s.rule and s.rule.kind in ("view", "elementwise")]
    return False


def is_half_of_a_rotation(product: Step, table: Value) -> bool:
    """Whether this is one product of x·cos ± x'·sin, whose two tables have one shape."""
    shape = table.tensor and table.tensor.shape
    for joint in _next_steps(product):
        twins = [
            value.producer for value in joint.inputs if value and value.producer is not product
        ]
        if joint.node.op in ("Add", "Sub") and twins and (twin := twins[0]):
            others = [value for value in twin.inputs if value and value is not table]
            if twin.node.op == "Mul" and any(v.tensor and v.tensor.shape == shape for v in others):
                return True
    return False


def _gathers_rotations(table: Value) -> bool:
    """Whether the rows looked up here are cosines or sines for a rotary embedding."""
    value = table
    for _ in range(_LOOKAHEAD):
        consumer = value.consumers[0] if value.consumers else None
        if consumer is None or not consumer.outputs:
            return False
        if not _is_view(consumer):
            is_rotation = consumer.node.op == "Mul" and is_half_of_a_rotation(consumer, value)
            return is_rotation and value.tensor is not None and value.tensor.rank > 3
        value = consumer.outputs[0]
    return False


def is_then_rescaled(difference: Step) -> bool:
    """Whether x − m goes on as a norm does. A flow's layer scales by a learned exp(s) instead."""
    for after in _next_steps(difference):
        others = [value for value in after.inputs if value and value.producer is not difference]
        if after.node.op in ("Mul", "Div") and others:
            return all(
                producer.node.op != "Exp" for producer in _producers_through_views(others[0])
            )
    return False


def scales_centred(step: Step) -> bool:
    """Whether this is the Mul of (x − mean)·(1/std), and no shift follows as in a learned norm."""
    centred = any(
        value and value.producer and value.producer.node.op == "Sub" for value in step.inputs
    )
    shifted = any(after.node.op == "Add" for after in _next_steps(step))
    return step.node.op == "Mul" and centred and not shifted


def is_folded_statistic(producer: Step, slot: int) -> bool:
    """Whether this input is the variance or the mean in γ/√(var + ε) or β − mean·scale."""
    if producer.node.op == "Sub":
        return slot == 1 and all(value and varying_axes(value) == 1 for value in producer.inputs)
    return producer.node.op == "Sqrt"


def _is_input_scale(value: Value | None) -> bool:
    if value is None or varying_axes(value) or not is_real(value):
        return False
    return any(
        producer.node.op == "DynamicQuantizeLinear" for producer in _producers_through_views(value)
    )


def _is_integer_product(value: Value | None, depth: int = 2) -> bool:
    """Whether it still lacks its weights' scale, though it may have its bias and its input's."""
    for producer in _producers_through_views(value):
        if producer.node.op in _INTEGER_PRODUCTS:
            return True
        is_shift = producer.node.op == "Add" and not is_real(producer.outputs[0])
        if is_shift or (producer.node.op == "Mul" and any(map(_is_input_scale, producer.inputs))):
            return depth > 0 and any(_is_integer_product(v, depth - 1) for v in producer.inputs)
    return False


def shifts_integer_product(step: Step) -> bool:
    is_integer_sum = step.node.op == "Add" and not is_real(step.outputs[0])
    return is_integer_sum and any(map(_is_integer_product, step.inputs))


def rescales_integers(step: Step) -> bool:
    """Whether a Mul turns an integer product back into floats, or makes the scale for that."""
    is_mul = step.node.op == "Mul"
    return is_mul and any(_is_input_scale(v) or _is_integer_product(v) for v in step.inputs)


def dequantizes_by_hand(step: Step, operand: Value) -> bool:
    """Whether this is the zero point or the scale in (Cast(codes) − zero point)·scale."""
    for codes in step.inputs if step.node.op in ("Sub", "Mul") else ():
        if codes and codes is not operand and varying_axes(codes) > varying_axes(operand):
            cast = codes.producer
            if cast and cast.node.op == "Sub" and cast.inputs[0]:
                cast = cast.inputs[0].producer
            return bool(cast and cast.node.op == "Cast" and _are_codes(cast.tensors[0]))
    return False


def is_placeholder_bias(step: Step, bias: Value) -> bool:
    """Gemm needed a third input until opset 11, so exporters gave it a zero, or made β zero."""
    if step.node.op != "Gemm":
        return False
    result, is_zero = step.outputs[0].tensor, bias.tensor and bias.tensor.value == (0,)
    return step.node.attrs.get("beta") == 0 or bool(is_zero and result and result.shape[-1] != 1)


def product_before(step: Step) -> Step | None:
    """The contraction whose result this node takes, through views and dequantizing."""
    for value in step.inputs:
        for producer in _producers_through_views(value):
            if is_product(producer):
                return producer
            if rescales_integers(producer) and not rescales_integers(step):
                return product_before(producer)
    return None


def follows_one_column(step: Step) -> bool:
    """Whether an Add gives its bias to a layer with a single output."""
    product, result = product_before(step), step.outputs[0].tensor
    if product is None or product.rule is None or result is None:
        return False
    biases = (slot for slot, role in product.rule.roles.items() if role == "bias")
    if any(any(product.inputs[slot : slot + 1]) for slot in biases):
        return False
    if product.node.op == "MatMul" and _has_stored_operand(product):
        weight = next(value for value in product.inputs if value and value.stored)
        return product.outcome is not None and tensor_of(weight).size == product.outcome.summed
    return (result.shape[1:2] if "Conv" in product.node.op else result.shape[-1:]) == (1,)

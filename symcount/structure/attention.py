"""Attention, found by its structure: one fused operator, or two products around a softmax."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from symcount.dims import Dim, ratio
from symcount.graph.tensor import Mask
from symcount.infer.queries import given, is_product, reads_elements, tensor_of
from symcount.infer.trace import Step, Value
from symcount.ledger.ledger import Ledger
from symcount.structure.masks import read_mask
from symcount.structure.parameters import Origin

_MOST_STEPS_BETWEEN = 48
_REARRANGING = frozenset(
    {"Reshape", "Transpose", "Unsqueeze", "Squeeze", "Expand", "Tile", "Cast", "Identity"}
)
# Where each fused operator takes its mask and its past keys.
_FUSED = {
    ("", "Attention"): (3, 4),
    ("com.microsoft", "Attention"): (5, 4),
    ("com.microsoft", "QAttention"): (None, 8),
    ("com.microsoft", "MultiHeadAttention"): (5, 6),
    ("com.microsoft", "GroupQueryAttention"): (None, 3),
}


class Attention(NamedTuple):
    steps: tuple[Step, ...]  # the last one makes the output
    operands: tuple[Value, ...]  # queries, keys and values before heads are copied; may be packed
    scores: Dim  # elements, over the batch and the heads
    queries: Dim  # positions
    keys: Dim
    head_sizes: Dim  # of a key and a value together
    heads: Dim | None  # unknown where they share an axis with the batch
    kv_heads: Dim
    cached: Dim  # elements for each key position, over the batch
    causal: bool
    window: Dim | None
    stored_mask: bool

    @property
    def last(self) -> Step:
        return self.steps[-1]

    @property
    def output(self) -> Value:
        return self.last.outputs[0]

    @property
    def macs(self) -> Dim:
        return self.scores * self.head_sizes


MaskReader = Callable[[Value], Mask]


def _input(step: Step, slot: int | None) -> Value | None:
    return step.inputs[slot] if slot is not None and slot < len(step.inputs) else None


def _fused(step: Step, read: MaskReader) -> Attention:
    assert step.outcome is not None
    attrs, result = step.node.attrs, step.outcome.outputs[0]
    mask, past = (_input(step, slot) for slot in _FUSED[step.node.domain, step.node.op])
    projects = step.node.op.endswith("Attention") and tensor_of(_input(step, 1)).rank == 2
    operands = tuple(given(step.inputs[: 1 if projects else 3]))
    batch, queries = result.shape[0], result.shape[-2]
    if result.rank == 4:
        heads, value_head = result.shape[1], result.shape[3]
    else:
        heads = attrs.get("q_num_heads") or attrs["num_heads"]
        value_head = ratio(result.shape[2], heads)
    kv_heads, keys, head = attrs.get("kv_num_heads") or heads, queries, value_head
    present = step.outcome.outputs[1] if len(step.outcome.outputs) > 1 else None
    if present is not None and present.rank >= 4:
        kv_heads, keys, head = present.shape[-3:]
    hidden = read(mask) if mask else Mask()
    is_causal = attrs.get("is_causal") or attrs.get("unidirectional") or hidden.causal
    window = attrs.get("_window") or attrs.get("local_window_size", -1)
    latent = attrs.get("_cache")
    return Attention(
        steps=(step,),
        operands=operands,
        scores=batch * heads * queries * keys,
        queries=queries,
        keys=keys,
        head_sizes=head + value_head,
        heads=heads,
        kv_heads=1 if latent else kv_heads,
        cached=batch * (latent or kv_heads * (head + value_head)),
        causal=bool(is_causal or past or step.node.op == "GroupQueryAttention"),
        window=hidden.window if window == -1 else window,
        stored_mask=hidden.stored,
    )


def _multiplies_data(step: Step, ledger: Ledger) -> bool:
    if not is_product(step) or len(step.inputs) != 2:
        return False
    return all(ledger.roles.origin(value) != Origin.FIXED for value in given(step.inputs))


def _path_to_product(first: Step) -> list[Step] | None:
    """The steps from `first` to the one product that its result reaches, past a softmax."""
    between, ends = [first], set()
    for step in between:
        for consumer in (consumer for value in step.outputs for consumer in value.consumers):
            if is_product(consumer):
                ends.add(consumer)
            elif reads_elements(consumer) and consumer not in between:
                between.append(consumer)
        if len(between) > _MOST_STEPS_BETWEEN:
            return None
    normalizes = any(step.node.op in ("Softmax", "BiasSoftmax", "Exp") for step in between)
    return [*between, *ends] if normalizes and len(ends) == 1 else None


def _before_rearranging(value: Value) -> tuple[Value, list[Step]]:
    """A product's operand as it was before it was scaled and its heads were copied."""
    steps = []
    while (producer := value.producer) and sum(map(reads_elements, value.consumers)) == 1:
        is_scaling = producer.node.op in ("Mul", "Div") and tensor_of(producer.inputs[1]).size == 1
        if not (is_scaling or producer.node.op in _REARRANGING) or producer.inputs[0] is None:
            break
        steps.append(producer)
        value = producer.inputs[0]
    return value, steps


def _spelled_out(path: list[Step], read: MaskReader) -> Attention:
    first, *between, last = path
    assert first.outcome is not None and last.outcome is not None
    made = {value for step in path for value in step.outputs}
    scores, keys = first.outcome.outputs[0], last.outcome.summed
    query, key = given(first.inputs)
    if keys not in tensor_of(key).shape:
        query, key = key, query
    value = next((value for value in given(last.inputs) if value not in made), key)
    operands, preludes = zip(*map(_before_rearranging, (query, key, value)), strict=True)
    masks = [read(v) for step in between for v in given(step.inputs) if v not in made]
    head_sizes = ratio(first.outcome.macs + last.outcome.macs, scores.size)
    cached = ratio(tensor_of(operands[1]).size + tensor_of(operands[2]).size, keys)
    lengths = scores.shape[-2:]
    return Attention(
        steps=(*(step for prelude in preludes for step in prelude), *path),
        operands=operands,
        scores=scores.size,
        queries=lengths[0] if lengths[-1] == keys else lengths[-1],
        keys=keys,
        head_sizes=head_sizes,
        heads=scores.shape[1] if scores.rank == 4 else None,
        kv_heads=ratio(cached, head_sizes * (scores.shape[0] if scores.rank > 3 else 1)),
        cached=cached,
        causal=any(mask.causal for mask in masks) or _extends_an_input(operands[1]),
        window=next((mask.window for mask in masks if mask.window), None),
        stored_mask=any(mask.stored for mask in masks),
    )


def _extends_an_input(keys: Value) -> bool:
    """Whether new keys are appended to past ones that the model is given."""
    if keys.producer is None or keys.producer.node.op != "Concat":
        return False
    past = keys.producer.inputs[0]
    return past is not None and past.producer is None and past.stored is None


def find_attention(ledger: Ledger) -> Iterator[Attention]:
    read = cache(lambda mask: read_mask(mask, ledger))
    ends: set[Step] = set()
    for step in ledger.trace.steps:
        if step.outcome and (step.node.domain, step.node.op) in _FUSED:
            yield _fused(step, read)
        elif step not in ends and _multiplies_data(step, ledger):
            path = _path_to_product(step)
            if path and _multiplies_data(path[-1], ledger) and path[-1] not in ends:
                ends.add(path[-1])
                yield _spelled_out(path, read)

"""The key-value cache, and the cost of decoding one more token with it."""

from collections.abc import Iterator

from symcount.dims import Dim, minimum, ratio, symbols_of
from symcount.graph.dtypes import byte_size
from symcount.infer.queries import given, is_product, tensor_of
from symcount.infer.trace import Value
from symcount.metrics.traffic import weights_read
from symcount.metrics.workload import Flow, Share, Work
from symcount.structure.attention import Attention
from symcount.structure.dataflow import upstream


def cached_attention(flow: Flow) -> list[Attention]:
    """A decoder's attention to its own past, and to what an encoder made."""
    decoded = flow.links.downstream(a.output for a in flow.attention if a.causal)
    return [
        attention
        for attention in flow.attention
        if attention.causal
        or (attention.operands[0] in decoded and attention.operands[-1] not in decoded)
    ]


def cache_notes(flow: Flow) -> list[str]:
    if not any(attention.stored_mask and not attention.window for attention in flow.attention):
        return []
    return [
        "Attention's masks are constants in this file. Where they show no window, none was taken."
    ]


def _positions(attention: Attention) -> Dim:
    return minimum(attention.keys, attention.window) if attention.window else attention.keys


def cache_share(flow: Flow, attention: Attention) -> Share:
    dtype = flow.setup.cache_dtype or tensor_of(attention.output).dtype
    return flow.share(attention.last, byte_size(attention.cached * _positions(attention), dtype))


def kv_cache(flow: Flow) -> Iterator[Share]:
    return (cache_share(flow, attention) for attention in cached_attention(flow))


def cache_tensors(flow: Flow) -> set[Value]:
    """The cache where an export takes and returns it, so that it is not counted twice."""
    trace = flow.ledger.trace
    inputs, returned = set(trace.inputs.values()), set(trace.outputs.values())
    found: set[Value] = set()
    for body in flow.links.bodies.values():
        carried = len(body.control.inputs)
        returned.update(value for position, value in body.outputs.items() if position >= carried)
        found.update(body.control.outputs[carried:])
    for attention in cached_attention(flow):
        producers = [value.producer for value in attention.operands[1:] if value.producer]
        for step in (*attention.steps, *(m for m in producers if m.node.op == "Concat")):
            found.update(v for v in given(step.inputs) if v in inputs and tensor_of(v).rank > 3)
            found.update(v for v in step.outputs if v in returned and v is not attention.output)
        found.update(value for value in attention.operands[1:] if value in returned)
    return {flow.base(value) for value in found}


def _for_each_token(flow: Flow) -> Iterator[tuple[Work, Dim]]:
    """The work that a new token causes, with the number of tokens that the graph does it for."""
    if first := flow.first_causal:
        inputs = set(flow.ledger.trace.inputs.values())
        decoding = flow.links.downstream(inputs.intersection(upstream(first.operands[:1])))
        yield from ((w, first.queries) for w in flow.work if not decoding.isdisjoint(w.inputs))


def _for_one(macs: Dim, tokens: Dim) -> Dim:
    """A layer that the graph applies to the last token alone costs as much as it does now."""
    if isinstance(macs, int) and isinstance(tokens, int):
        return macs if macs % tokens else macs // tokens
    return ratio(macs, tokens) if symbols_of(tokens) <= symbols_of(macs) else macs


def decode_macs(flow: Flow) -> Iterator[Share]:
    for work, tokens in _for_each_token(flow):
        if attention := work.attention:
            square = attention.queries * attention.keys
            yield flow.share(work.step, ratio(attention.macs, square) * _positions(attention))
        if is_product(work.step) and work.step.outcome:
            macs = work.step.outcome.macs
            if attention:  # some fused operators hold the projections too
                macs = macs - attention.macs if len(attention.steps) == 1 else 0
            yield flow.share(work.step, _for_one(macs, tokens))


def decode_bytes(flow: Flow) -> Iterator[Share]:
    """The weights and the cache, each read once. One token's activations are left out."""
    for work, tokens in _for_each_token(flow):
        learns = is_product(work.step) or flow.layers[work.step].parameters
        if learns and not work.attention and not work.step.node.op.startswith("Gather"):
            yield flow.share(work.step, weights_read(flow, work.step, tokens))
    yield from kv_cache(flow)

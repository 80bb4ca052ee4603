"""The gated delta rule with its heads apart, as Qwen3-Next and Kimi Linear are exported."""

from typing import Any

from symcount.dims import Dim, divide_exactly, prod
from symcount.errors import SizeError
from symcount.graph import Tensor
from symcount.graph.roles import Role
from symcount.ops.common.shapes import require_rank, require_shape
from symcount.ops.registry import MICROSOFT, Result, rule
from symcount.ops.traits import LinearAttention


@rule(
    "GatedDeltaNet",
    domain=MICROSOFT,
    weights=7,
    biases=8,
    others={3: Role.INDEX, 6: Role.INITIAL_STATE, 9: Role.INDEX, 10: Role.CONSTANT},
)
def gated_delta_net(
    q: Tensor, *rest: Any, update_rule: str = "gated_delta", state_update_capacity: int = 0
) -> Result:
    """Each token writes the state and reads it with its query; the delta rule also with its key."""
    given: list[Any] = [*rest, *[None] * 7]
    k, v, starts, decay, beta, past, rates = given[:7]
    if k is None:  # queries, keys and values are side by side
        tokens, (_, heads, value_head, head) = q.shape[:-1], require_rank(past, 4)
        key_heads = divide_exactly(q.shape[-1] - heads * value_head, 2 * head, "key heads")
    else:
        tokens, (key_heads, head), (heads, value_head) = q.shape[:-2], q.shape[-2:], v.shape[-2:]
        require_shape(k, q.shape, "the sizes of queries and keys")
        require_shape(v, (*tokens, heads, value_head), "the sizes of queries and values")
    divide_exactly(heads, key_heads, "key heads")
    if len(tokens) == 1 and not (starts or past):
        raise SizeError("neither cu_seqlens nor initial_state gives the number of sequences")
    batch: Dim = tokens[0] if len(tokens) == 2 else starts.size - 1 if starts else past.shape[0]
    state = Tensor((batch, heads, value_head, head))
    require_shape(past, state.shape, "the sizes of the state")
    require_shape(beta, (*tokens, heads), "heads and their gates")
    require_shape(rates, (heads,), "heads and their gates")
    if decay is not None:
        require_shape(decay, (*tokens, heads, head)[: decay.rank], "heads and their gates")
    decays = prod(decay.shape[len(tokens) :]) if decay else heads
    update = state_update_capacity * (decays + key_heads * head + heads * value_head)
    return Result(
        (*tokens, heads, value_head),
        state,
        Tensor((batch, update)),
        macs=prod(tokens) * heads * head * value_head * (3 if "delta" in update_rule else 2),
        summed=head,
        trait=LinearAttention(state.size, tokens[-1], (0, 1, 2) if k else (0,), "float32"),
    )

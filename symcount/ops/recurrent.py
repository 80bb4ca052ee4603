"""Recurrent layers. Each step multiplies by every input and recurrent weight once."""

from typing import Any

from symcount.dims import Dim, require_equal
from symcount.graph import Tensor
from symcount.graph.roles import Role
from symcount.ops.common.shapes import require_rank, require_shape
from symcount.ops.registry import Result, rule
from symcount.ops.traits import Recurrent

STATE_INPUTS = {4: Role.INDEX, 5: Role.INITIAL_STATE, 6: Role.INITIAL_STATE}


def recurrent(
    gates: int,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    first_hidden: Tensor | None = None,
    first_cell: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    hidden_size: Dim | None = None,
    direction: str = "forward",
    layout: int = 0,
    **_: Any,
) -> Result:
    first, second, features = require_rank(x, 3)
    steps, batch = (second, first) if layout else (first, second)
    ways = 2 if direction == "bidirectional" else 1
    hidden = require_equal(r.shape[-1], hidden_size or r.shape[-1], "hidden sizes")
    state = (batch, ways, hidden) if layout else (ways, batch, hidden)
    require_shape(w, (ways, gates * hidden, features), "the sizes of the input weights")
    require_shape(r, (ways, gates * hidden, hidden), "the sizes of the recurrent weights")
    require_shape(b, (ways, 2 * gates * hidden), "the sizes of the biases")
    require_shape(peepholes, (ways, 3 * hidden), "the sizes of the peepholes")
    require_shape(lengths, (batch,), "batch sizes")
    for initial in (first_hidden, first_cell):
        require_shape(initial, state, "the sizes of the initial state")
    sequence = (batch, steps, ways, hidden) if layout else (steps, ways, batch, hidden)
    macs = steps * batch * ways * gates * hidden * (features + hidden)
    trait = Recurrent(gates, features, hidden, steps, batch, ways)
    return Result(sequence, state, state, macs=macs, summed=features + hidden, trait=trait)


def _register(op: str, gates: int) -> None:
    @rule(op, weights=(1, 2, 7), biases=3, others=STATE_INPUTS, sizes=["hidden_size"])
    def layer(x: Tensor, w: Tensor, r: Tensor, *rest: Tensor | None, **attrs: Any) -> Result:
        return recurrent(gates, x, w, r, *rest, **attrs)


_register("RNN", gates=1)
_register("GRU", gates=3)
_register("LSTM", gates=4)

"""Repeat. Each body is interpreted once, with the number of its block as a symbol."""

from symcount.dims import Dim, require_at_least
from symcount.dims.sums import index_symbol
from symcount.graph import Repeat, Shape, Tensor
from symcount.infer.state import Scope, State
from symcount.infer.trace import Region, Step, Value
from symcount.ops import Outcome
from symcount.ops.common.shapes import require_shape


def _grown(tensor: Tensor | None, growth: Shape, blocks: Dim) -> Tensor | None:
    if tensor is None:
        return None
    steps = growth or (0,) * tensor.rank
    shape = tuple(size + step * blocks for size, step in zip(tensor.shape, steps, strict=True))
    return Tensor(shape, tensor.dtype)


def repeat(state: State, step: Step, scope: Scope) -> list[Value]:
    blocks: Repeat = step.node.attrs["repeat"]
    require_at_least(blocks.times, 0, lambda: "the depth is too small; raise it")
    index = index_symbol(blocks.counter)
    entering = list(zip(step.tensors, blocks.growth or [()] * len(step.inputs), strict=True))
    leaving: list[Value] = []
    for phase, body in enumerate(blocks.bodies):
        period = len(blocks.bodies)
        region = Region(scope.region, step.node, blocks.times, blocks.counter, phase, period)
        carried = [
            Value(name, _grown(tensor, growth, index), region, step)
            for name, (tensor, growth) in zip(body.inputs, entering, strict=True)
        ]
        results = state.interpret_nested(body, carried, scope, region)
        for result, (tensor, growth) in zip(results, entering, strict=False):
            if wanted := _grown(tensor, growth, index + 1):
                require_shape(result.tensor, wanted.shape, "a block's input and output sizes")
        leaving += results[len(carried) :]
    step.outcome = Outcome(())
    final = [_grown(tensor, growth, blocks.times) for tensor, growth in entering]
    final += (value.tensor for value in leaving)
    names = step.node.outputs
    return [Value(name, t, scope.region, step) for name, t in zip(names, final, strict=True)]

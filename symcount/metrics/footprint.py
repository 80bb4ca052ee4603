"""The bytes on one device, by what they hold, for serving and for training."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from symcount.dims import Dim, ceil_div, ceiling, minimum, ratio, total
from symcount.errors import SymcountError
from symcount.graph.dtypes import BITS, byte_size, is_float
from symcount.graph.roles import PARAMETER_ROLES, Role
from symcount.infer.queries import first_of, tensor_of
from symcount.infer.trace import Step, over_copies
from symcount.ledger.ledger import Layer
from symcount.metrics.autograd import Kept, kept_tensors
from symcount.metrics.kv_cache import cache_notes, caches
from symcount.metrics.liveness import greatest, in_extreme_blocks, peak
from symcount.metrics.options import one_of
from symcount.metrics.traffic import weight_bytes
from symcount.metrics.workload import Flow
from symcount.structure.dataflow import block_around


class Optimizer(NamedTuple):
    states: int  # for each parameter
    bits: int | None = None  # of one; by default those of the weights that it updates


OPTIMIZERS = {
    "adam": Optimizer(2),
    "adamw": Optimizer(2),
    "adam8bit": Optimizer(2, 8),
    "momentum": Optimizer(1),
    "lion": Optimizer(1),
    "sgd": Optimizer(0),
}
# Cross-entropy holds the log-probabilities, their gradient and that of the logits, in float32.
_LOSS_COPIES = 3
_NOT_BUFFERS = (*PARAMETER_ROLES, Role.CONSTANT, Role.INDEX)


class Plan(NamedTuple):
    """How a model is trained, and spread over devices."""

    optimizer: str = "adam"
    master_weights: bool = True  # a float32 copy of weights that are narrower
    zero: int = 0
    data_parallel: int = 1
    tensor_parallel: int = 1
    pipeline_parallel: int = 1
    sequence_parallel: bool = False

    def checked(self) -> "Plan":
        for name in ("data_parallel", "tensor_parallel", "pipeline_parallel"):
            if not isinstance(devices := getattr(self, name), int) or devices < 1:
                raise SymcountError(f"--{name.replace('_', '-')} must be 1 or more, not {devices}")
        if self.zero not in range(4):
            raise SymcountError(f"ZeRO has the stages 0 to 3, not {self.zero}")
        if self.zero and self.data_parallel == 1:
            raise SymcountError("ZeRO shards over several devices; add --data-parallel N")
        if self.sequence_parallel and self.tensor_parallel == 1:
            raise SymcountError("sequence parallelism needs --tensor-parallel N too")
        return self._replace(optimizer=one_of("optimizer", self.optimizer, OPTIMIZERS))

    def sharded(self, size: Dim, stage: int) -> Dim:
        return ceil_div(size, self.data_parallel) if self.zero >= stage else size


def real_type(flow: Flow) -> str:
    """That of the activations, and so of gradients."""
    types = (tensor_of(work.outputs[0]).dtype for work in reversed(flow.work))
    return flow.setup.dtype or next(filter(is_float, types), "float32")


def require_even_heads(flow: Flow, plan: Plan) -> None:
    for heads in (block.trait.heads for block in flow.attention if block.shows_heads):
        if isinstance(heads, int) and heads % plan.tensor_parallel:
            raise SymcountError(
                f"--tensor-parallel {plan.tensor_parallel} cannot split {heads} attention heads "
                f"evenly; choose a divisor of {heads}"
            )


def estimated_parts(flow: Flow, plan: Plan) -> set[str]:
    """Those that rest on more than the graph states, beside the activations."""
    setup = flow.setup
    lacks_scales = {  # a quantized tensor comes with scales, whose number depends on the method
        "weights": setup.weight_dtype and BITS[setup.weight_dtype] <= 8,
        "kv_cache": setup.cache_dtype and BITS[setup.cache_dtype] < 8,
        "optimizer": OPTIMIZERS[plan.optimizer].bits,
    }
    parts = {part for part, is_estimate in lacks_scales.items() if is_estimate}
    return parts | {"kv_cache"} if cache_notes(flow) else parts


def _devices_sharing(layer: Layer, plan: Plan) -> int:
    """Tensor parallelism splits only matrices."""
    has_matrix = any(tensor_of(value).rank > 1 for value in layer.parameters)
    return plan.tensor_parallel if has_matrix else 1


def _on_one_device(flow: Flow, plan: Plan, size_of: Callable[[Layer], Dim]) -> Dim:
    """The fullest pipeline stage is the first or the last."""
    layers = [layer for layer in flow.ledger.layers if layer.cost.params != 0]
    sizes = [ratio(size_of(layer), _devices_sharing(layer, plan)) for layer in layers]
    if plan.pipeline_parallel > 1:
        inside = [n for n, layer in enumerate(layers) if block_around(layer.step.region)]
        first, end = (inside[0], inside[-1] + 1) if inside else (0, len(layers))
        ends = greatest((total(sizes[:first]), total(sizes[end:])))
        sizes = [ends, ratio(total(sizes[first:end]), plan.pipeline_parallel)]
    return ceiling(total(sizes))


def _held(flow: Flow, plan: Plan) -> dict[str, Dim]:
    sizes = {layer.step: size for layer, size in weight_bytes(flow) if layer}
    weights = _on_one_device(flow, plan, lambda layer: sizes.get(layer.step, 0))
    buffers = (value for value, use in flow.ledger.uses.items() if use.role not in _NOT_BUFFERS)
    return {
        "weights": plan.sharded(weights, stage=3),
        "buffers": total(over_copies(flow.bytes(value), value.region) for value in buffers),
    }


def serving(flow: Flow, plan: Plan) -> dict[str, Dim]:
    devices = plan.tensor_parallel
    cache = total(ratio(c.share.size, minimum(devices, c.heads or devices)) for c in caches(flow))
    return {
        **_held(flow, plan),
        "kv_cache": ratio(cache, plan.pipeline_parallel),
        "activations": peak(flow),
    }


def _split(kept: Kept, plan: Plan) -> Dim:
    is_whole = kept.whole and not plan.sequence_parallel
    return kept.size if is_whole else ratio(kept.size, plan.tensor_parallel)


def _largest_block(sizes: Iterable[tuple[Step, Dim]]) -> Dim:
    """The most that these sizes add up to in one block, or outside all blocks."""
    blocks: dict[int, list[Dim]] = {}
    for step, size in sizes:
        in_one_run = greatest(in_extreme_blocks(size, step.region))
        blocks.setdefault(id(block_around(step.region)), []).append(in_one_run)
    return greatest(map(total, blocks.values()))


def _workspace(flow: Flow, plan: Plan, remade: list[Kept]) -> Dim:
    """What the backward pass needs for a while: first for the loss, then for one block."""
    devices = plan.tensor_parallel
    logits = first_of(flow.ledger.trace.outputs)
    for_loss = flow.setup.bytes(logits) + _LOSS_COPIES * byte_size(logits.size, "float32")
    one_block = _largest_block((kept.step, _split(kept, plan)) for kept in remade)
    gradients = ratio(peak(flow), devices)
    size = greatest((ratio(for_loss, devices), gradients + one_block))
    if plan.zero == 3:  # a block's weights are gathered, and its gradients made whole
        layers = flow.ledger.layers
        gathered = ((layer.step, total(map(flow.bytes, layer.parameters))) for layer in layers)
        size += ratio(2 * _largest_block(gathered), devices)
    return size


def training(flow: Flow, plan: Plan) -> dict[str, Dim]:
    optimizer = OPTIMIZERS[plan.optimizer]
    trainable = _on_one_device(flow, plan, lambda layer: layer.cost.trainable)
    dtype = real_type(flow)
    if not is_float(dtype):
        raise SymcountError(
            f"gradients cannot be {dtype}; train with a --dtype such as bf16, and give quantized "
            f"weights as --weight-dtype {dtype}"
        )
    master = 32 if plan.master_weights and BITS[dtype] < 32 else 0
    bits = master + optimizer.states * (optimizer.bits or master or BITS[dtype])
    lasting, remade = kept_tensors(flow)
    activations = total(flow.share(kept.step, _split(kept, plan)).size for kept in lasting)
    return {
        **_held(flow, plan),
        "gradients": plan.sharded(byte_size(trainable, dtype), stage=2),
        "optimizer": plan.sharded(ceil_div(trainable * bits, 8), stage=1),
        "activations": activations,
        "workspace": _workspace(flow, plan, remade),
    }

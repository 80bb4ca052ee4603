"""LoRA: the two thin matrices that are trained beside each target layer, as peft adds them."""

from typing import NamedTuple

from symcount.dims import Dim, ratio, total
from symcount.errors import SymcountError, unknown_name
from symcount.infer.queries import given, operands_of, tensor_of
from symcount.infer.trace import Step, Value
from symcount.ledger.ledger import Ledger
from symcount.ledger.matrices import Matrix, output_head, path_of, weight_matrices
from symcount.ledger.module_names import FUSED, Pattern, read_patterns
from symcount.ops.traits import Contraction
from symcount.readers.config.adapter import Lora
from symcount.structure.parameters import Origin

ALL_LINEAR = "all-linear"


class Adapter(NamedTuple):
    """Of one layer. Its rank is 0 where a whole copy of the layer is trained."""

    step: Step
    params: Dim  # in one block
    rank: int = 0
    rows: Dim = 0  # that it is applied to
    inputs: Dim = 0  # of its first matrix; 0 if it shares that of the layer before
    macs: Dim = 0
    weights: tuple[Value, ...] = ()  # that the copy replaces


def _follows(pattern: Pattern, matrix: Matrix) -> bool:
    """Whether it is a later part of one fused matrix, with which it shares an adapter."""
    return matrix.path[-1] in FUSED.get(pattern.words[-1], ())[1:]


def _targets(ledger: Ledger, lora: Lora) -> list[tuple[Matrix, bool]]:
    linear = [
        m for m in weight_matrices(ledger) if isinstance(m.step.trait, Contraction) and m.path
    ]
    excluded = read_patterns((*lora.excluded, *lora.trained))
    linear = [m for m in linear if not any(pattern.covers(m.path) for pattern in excluded)]
    if not linear:
        raise SymcountError("LoRA adapts linear layers, and this model has none; drop --lora")
    if not lora.targets or ALL_LINEAR in lora.targets:
        head = output_head(ledger)
        return [(m, False) for m in linear if m.step is not head and m.path[-1] != "router"]
    found: dict[Matrix, bool] = {}
    for name in lora.targets:
        patterns = read_patterns([name])
        if any(patterns.values()):
            raise SymcountError(f"the LoRA target {name} names single blocks; name it for all")
        hits = {m: _follows(p, m) for p in patterns for m in linear if p.names(m.path)}
        if not hits:
            raise unknown_name("LoRA target", name, [ALL_LINEAR, *(m.path[-1] for m in linear)])
        found |= hits
    return list(found.items())


def _trained_copies(ledger: Ledger, lora: Lora) -> list[Adapter]:
    """peft lists the heads of every task there, so a name that no layer has is no fault."""
    patterns, copies = read_patterns(lora.trained), []
    for layer in ledger.layers if patterns else ():
        step = layer.step
        if any(pattern.covers(path_of(step)) for pattern in patterns):
            fixed = (v for v in given(step.inputs) if ledger.roles.origin(v) == Origin.FIXED)
            tied = [v for v in fixed if v in operands_of(step)] if layer.cost.macs != 0 else []
            if weights := tuple(layer.parameters or tied):
                size = total(tensor_of(value).size for value in weights)
                copies.append(Adapter(step, size, weights=weights))
    return copies


def find_adapters(ledger: Ledger, lora: Lora) -> list[Adapter]:
    adapters = []
    ranks = [(pattern, rank) for name, rank in lora.ranks for pattern in read_patterns([name])]
    for matrix, follows in _targets(ledger, lora):
        assert matrix.step.outcome is not None
        rank = next((own for pattern, own in ranks if pattern.names(matrix.path)), lora.rank)
        inputs = 0 if follows else matrix.inputs
        each = rank * (inputs + matrix.outputs)
        rows = ratio(matrix.step.outcome.macs, matrix.inputs * matrix.outputs)
        params = matrix.stacked * (each + lora.magnitudes * matrix.outputs)
        adapters.append(Adapter(matrix.step, params, rank, rows, inputs, rows * each))
    return adapters + _trained_copies(ledger, lora)

"""Whether a model is the same architecture as another, and if not, where they part."""

from collections import Counter
from collections.abc import Sequence

from symcount.dims import Dim, substitute, total
from symcount.errors import SymcountError
from symcount.graph import show_shape
from symcount.graph.binding import Settings, apply
from symcount.graph.dtypes import is_float
from symcount.infer.trace import Step
from symcount.ledger.ledger import Ledger
from symcount.runtime.results import InputShapes, Reconciliation, Verdict
from symcount.runtime.verify.inventory import Entry, Inventory
from symcount.runtime.verify.matching import Matching, total_size
from symcount.runtime.verify.messages import (
    counted,
    listed,
)
from symcount.runtime.verify.weights import Scan
from symcount.structure.parameters import Origin

_FIX = "export the intended configuration, or compare with the one that was exported"
_MOST_WIDTHS = 5


def _error(verdict: Verdict, node: str, message: str) -> None:
    verdict.add("error", "architecture", node, message, _FIX)


def _names(entries: Sequence[Entry]) -> str:
    return listed(list(dict.fromkeys(entry.name for entry in entries)))


def _whole_blocks(surplus: int, parameters: int, fuller: Inventory) -> str:
    """The last blocks of the fuller model, if their matrices are just what the other lacks."""
    sizes: Counter[str] = Counter()
    for entry in fuller.entries:
        if entry.is_matrix and entry.block and not entry.again:
            sizes[entry.block] += entry.size
    for size in sorted(set(sizes.values()), reverse=True):
        alike = [block for block, own in sizes.items() if own == size]
        if surplus % size == 0 and 0 < (count := surplus // size) <= len(alike):
            blocks = counted(count, "block")
            counts = f"{fuller.name} has {len(alike)} of them, the other {len(alike) - count}"
            return f"{blocks} like {alike[-1]}, with {parameters:,} parameters; {counts}"
    return ""


def _report_widths(verdict: Verdict, pairs: Sequence[tuple[Entry, Entry]], other: str) -> None:
    groups: dict[object, list[tuple[Entry, Entry]]] = {}
    for ours, theirs in pairs:
        groups.setdefault((ours.key, theirs.key), []).append((ours, theirs))
    for (ours, theirs), *more in list(groups.values())[:_MOST_WIDTHS]:
        here, there = Counter(ours.shape), Counter(theirs.shape)
        widths = [" and ".join(map(str, only)) or "1" for only in (here - there, there - here)]
        message = (
            f"wrong width, {widths[0]} instead of {widths[1]}: {ours.name} has a "
            f"{show_shape(ours.shape)} {ours.role}, where {theirs.name} of {other} has "
            f"{show_shape(theirs.shape)}"
        )
        _error(verdict, ours.node, f"{message}; so do {len(more)} more" if more else message)


def _report_rest(verdict: Verdict, found: Matching, ours: Inventory, theirs: Inventory) -> None:
    """Matrices tell the most; vectors are named only if the matrices agree."""
    left, right = ([e for e in side if e.is_matrix] for side in (found.ours, found.theirs))
    if not left and not right:
        left, right = found.ours, found.theirs
    surplus = total_size(right) - total_size(left)
    gap = abs(total_size(found.theirs) - total_size(found.ours))
    if len(left) == len(right):
        _report_widths(verdict, list(zip(left, right, strict=True)), theirs.name)
    elif surplus > 0 and (blocks := _whole_blocks(surplus, gap, theirs)):
        _error(verdict, "", f"lost from {theirs.name}: {blocks}")
    elif surplus < 0 and (blocks := _whole_blocks(-surplus, gap, ours)):
        _error(verdict, left[0].node, f"not in {theirs.name}: {blocks}")
    else:
        if right:
            missing = f"{_names(right)} ({total_size(right):,} parameters)"
            _error(verdict, "", f"nothing here matches these of {theirs.name}: {missing}")
        if left:
            extra = f"{_names(left)} ({total_size(left):,} parameters)"
            _error(verdict, left[0].node, f"nothing in {theirs.name} matches {extra}")


def _report_sharing(verdict: Verdict, found: Matching, other: str, scan: Scan) -> None:
    twins = {*scan.copies, *(original for original, _ in scan.copies.values())}
    varied = {value for values in scan.matrices.values() for value in values}
    is_one_type = len({value.tensor.dtype for value in varied if value.tensor}) == 1
    for ours, _ in found.split:
        is_real = ours.value and ours.value.tensor and is_float(ours.value.tensor.dtype)
        if is_real and is_one_type and ours.value in varied and ours.value not in twins:
            message = f"{ours.name} has a weight of its own, where {other} has a shared or tied one"
            _error(verdict, ours.node, message)
    if tied := [ours for ours, _ in found.merged if ours.is_matrix]:
        message = f"{_names(tied)} shares its weight here, but has its own in {other}"
        fix = "if the two are not meant to be equal, export the model with them untied"
        verdict.add("warning", "architecture", tied[0].node, message, fix)


def _heads(step: Step) -> Dim | None:
    if step.node.op != "Softmax" and "Attention" not in step.node.op:
        return None
    stated = step.node.attrs.get("q_num_heads") or step.node.attrs.get("num_heads")
    first = step.tensors[0]
    before = step.inputs[0].producer if step.inputs[0] else None
    is_of_classes = step.node.op == "Softmax" and not any(v.consumers for v in step.outputs)
    if stated or first is None or first.rank != 4 or is_of_classes or before is None:
        return stated
    return first.shape[1] if isinstance(first.shape[1], int) else None


def _head_counts(ledger: Ledger) -> dict[Dim, Step]:
    steps = reversed(ledger.trace.steps)
    return {heads: step for step in steps if (heads := _heads(step)) is not None}


def _learned_macs(ledger: Ledger, shapes: Sequence[tuple[int, ...]]) -> tuple[Dim, Dim] | None:
    """The MACs of convolutions, and of the other layers with weights, for these first inputs."""
    given = dict(zip(ledger.inputs, shapes, strict=False))
    try:
        sizes = apply(ledger.network, Settings({}, given), fill=True).values
    except SymcountError:
        return None
    origin = ledger.roles.origin
    macs: tuple[list[Dim], list[Dim]] = ([], [])
    for step, cost, _ in ledger.layers:
        is_learned = any(v and origin(v) == Origin.FIXED for v in step.inputs[:4])
        if is_learned and cost.macs != 0 and origin(step.outputs[0]) == Origin.LEARNED:
            if "Attention" in step.node.op:
                return None  # its projections cannot be told from its scores
            macs["Conv" not in step.node.op].append(substitute(cost.macs, sizes))
    return total(macs[0]), total(macs[1])


def _compare_graphs(
    verdict: Verdict, found: Matching, ours: Ledger, theirs: Ledger, other: str, inputs: InputShapes
) -> None:
    """What equal parameters can hide: other heads, strides, or runs of a shared block."""
    here, there = _head_counts(ours), _head_counts(theirs)
    if here and there and here.keys() != there.keys():
        counts = [" or ".join(map(str, side)) for side in (here, there)]
        node = next((step for n, step in here.items() if n not in there), *list(here.values())[:1])
        message = f"attention has {counts[0]} heads here, and {counts[1]} in {other}"
        _error(verdict, node.node.name, message)
    shapes = list(inputs.values())[: None if len(ours.inputs) == len(theirs.inputs) else 1]
    macs = [_learned_macs(ledger, shapes) for ledger in (ours, theirs)]
    if ours.totals.idle != 0 or theirs.totals.idle != 0 or macs[0] is None or macs[1] is None:
        return
    own, wanted = total(macs[0]), total(macs[1])
    if isinstance(own, int) and isinstance(wanted, int) and own != wanted:
        message = (
            f"the weights agree, but are used in {own:,} MACs here and {wanted:,} in {other}, for "
            f"an input of {show_shape(shapes[0])}"
        )
        reused = [e for e in (*found.our_reuses, *found.their_reuses) if e.is_matrix]
        is_certain = macs[0][0] != macs[1][0] or reused
        fix = "compare the strides, padding and number of shared blocks with `symcount diff`"
        verdict.add("error" if is_certain else "warning", "architecture", "", message, fix)


def _quantization(inventory: Inventory) -> list[tuple[str, int]]:
    values = (entry.value for entry in inventory.entries if entry.is_matrix)
    dtypes = {v.tensor.dtype for v in values if v and v.tensor and not is_float(v.tensor.dtype)}
    reason = f"weights quantized to {' and '.join(sorted(dtypes))}, whose scales are not counted"
    return [(reason, 0)] if dtypes else []


def check_architecture(
    verdict: Verdict, ours: Inventory, theirs: Inventory, scan: Scan, inputs: InputShapes
) -> bool:
    """Whether the two are the same."""
    before, found = len(verdict.errors), Matching(ours, theirs)
    adjustments = [*_quantization(ours), *found.adjustments]
    if found.ours or found.theirs:
        _report_rest(verdict, found, ours, theirs)
        adjustments.append(("not explained", total_size(found.theirs) - total_size(found.ours)))
    else:
        _report_sharing(verdict, found, theirs.name, scan)
        if ours.ledger and theirs.ledger and inputs:
            _compare_graphs(verdict, found, ours.ledger, theirs.ledger, theirs.name, inputs)
        if found.dropped_biases:
            message = f"the biases of {_names(found.dropped_biases)} in {theirs.name} are not here"
            fix = "none, if they are all zero, as before training; else export the model again"
            verdict.add("warning", "architecture", "", message, fix)
    verdict.reconciliation = Reconciliation(theirs.name, ours.params, adjustments, theirs.params)
    if is_same := len(verdict.errors) == before:
        verdict.checked.append(f"the architecture is that of {theirs.name}")
    return is_same

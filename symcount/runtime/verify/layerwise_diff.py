"""Comparing two exports of the same weights, to find the first layer that diverges."""

from collections.abc import Mapping, Sequence

import numpy as np

from symcount.errors import SymcountError
from symcount.infer.trace import Value
from symcount.runtime.build.weights import Array, numpy_type
from symcount.runtime.execute.runner import RuntimeFailure
from symcount.runtime.results import Verdict
from symcount.runtime.verify.closeness import difference, errors_of, tolerance_for
from symcount.runtime.verify.messages import producer_name
from symcount.runtime.verify.reference import sizes_of
from symcount.runtime.verify.shapes import Run
from symcount.runtime.verify.trial import Trial

_QUANTILES = 33


def _sketch(array: Array) -> Array:
    """Evenly spaced order statistics, which no Transpose or Reshape changes."""
    ordered = np.sort(array, axis=None)
    places = np.linspace(0, ordered.size - 1, min(ordered.size, _QUANTILES), dtype=np.int64)
    return np.take(ordered, places)


def _first_divergence(
    trial: Trial, ours: Mapping[str, Array], theirs: Mapping[str, Array], tolerance: float
) -> Value | None:
    """The first tensor that has no twin in the other model, nor leads to one that has.

    Exporters name, fuse and order nodes differently, so twins are found by their values.
    """
    sketches: dict[int, list[Array]] = {}
    for array in theirs.values():
        sketches.setdefault(array.size, []).append(_sketch(array))
    agreed: set[Value | None] = set()
    for value in trial.activations:
        own, alike = _sketch(ours[value.name]), sketches.get(ours[value.name].size, ())
        if any(not (errors_of(own, other) > tolerance).any() for other in alike):
            agreed.add(value)
    for step in reversed(trial.ledger.trace.steps):
        if not agreed.isdisjoint(step.outputs):
            agreed.update(step.inputs)
    for value in trial.activations:
        rule = value.producer.rule if value.producer else None
        if rule and rule.kind != "view" and value not in agreed:
            return value
    return None


def _paired(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """By name if the names agree, else by position."""
    if set(theirs) <= set(ours):
        return {name: name for name in theirs}
    return dict(zip(ours, theirs, strict=False))


def _in_its_types(twin: Trial, fed: Mapping[str, Array]) -> dict[str, Array]:
    inputs = twin.ledger.trace.inputs
    return {n: a.astype(numpy_type(t.dtype)) for n, a in fed.items() if (t := inputs[n].tensor)}


def check_twin(
    verdict: Verdict, trial: Trial, twin: Trial, run: Run, tolerance: float | None
) -> None:
    """Compare with another export of the same weights, on the same inputs."""
    name, inputs = twin.subject.network.name, twin.ledger.trace.inputs
    try:
        pairs = _paired(list(run.fed), list(inputs))
        fed = _in_its_types(twin, {theirs: run.fed[ours] for ours, theirs in pairs.items()})
        sizes = sizes_of(twin, fed)
        outputs = twin.observe(fed, sizes).outputs
    except (SymcountError, RuntimeFailure) as reason:
        verdict.skipped.append(
            f"values against {name}: it does not take the same inputs ({reason})"
        )
        return
    tolerance = tolerance_for(trial, twin) if tolerance is None else tolerance
    for ours, theirs in _paired(list(run.seen.outputs), list(outputs)).items():
        actual, wanted = np.asarray(run.seen.outputs[ours]), np.asarray(outputs[theirs])
        if how := difference(actual, wanted, tolerance):
            values = trial.record(run.fed, run.sizes), twin.record(fed, sizes)
            # A fault may grow on its way, so the layers are held to a tighter standard.
            first = _first_divergence(trial, *values, tolerance / 10)
            start = (
                f"this is the first layer to diverge from {name}" if first else f"against {name}"
            )
            node = producer_name(first or trial.ledger.trace.outputs.get(ours))
            fix = "compare this layer's weights and attributes in the two files"
            verdict.add("error", "numerical", node, f"{start}; output {ours} {how}", fix)
            return
    verdict.checked.append(f"the outputs equal those of {name}, at a tolerance of {tolerance:g}")

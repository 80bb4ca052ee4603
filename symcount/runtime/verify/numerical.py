"""Checks on values: finite outputs, a reference's outputs, and another export's layers."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from symcount.analysis.roles import PARAMETER_ROLES
from symcount.analysis.settings import Settings, apply
from symcount.analysis.trace import Value
from symcount.dims import Dim
from symcount.errors import SymcountError, unknown_name
from symcount.graph import show_shape
from symcount.graph.dtypes import is_float
from symcount.runtime.memory import require_memory, run_bytes
from symcount.runtime.results import Verdict, show_inputs
from symcount.runtime.runner import RuntimeFailure
from symcount.runtime.verify.shapes import Run, report_failure
from symcount.runtime.verify.trial import Trial
from symcount.runtime.verify.weights import describe_non_finite
from symcount.runtime.weights import Array, numpy_type

# The error allowed, as a share of an element's size plus the tensor's root mean square.
TOLERANCES = {"float64": 1e-8, "float32": 1e-4, "float16": 2e-2, "bfloat16": 1e-1}
QUANTIZED_TOLERANCE = 0.25
_HUGE = 1e30  # stands for minus infinity in a mask
_QUANTILES = 33


def tolerance_for(*trials: Trial) -> float:
    """By the coarsest type that the models store their weights in or compute with."""
    dtypes = set()
    for trial in trials:
        learned = (v for v, use in trial.ledger.uses.items() if use.role in PARAMETER_ROLES)
        dtypes |= {value.tensor.dtype for value in (*learned, *trial.activations) if value.tensor}
    return max((TOLERANCES.get(d, QUANTIZED_TOLERANCE) for d in dtypes), default=0.0)


def _is_real(array: Any) -> bool:
    return isinstance(array, np.ndarray) and is_float(array.dtype.name)


def _errors(actual: Array, wanted: Array) -> Array:
    """Each element's error, on the scale that the tolerances use."""
    if not _is_real(actual):
        return np.where(actual == wanted, 0.0, np.inf)
    actual, wanted = actual.astype(np.float64), wanted.astype(np.float64)
    ordinary = wanted[np.abs(wanted) < _HUGE]
    typical = np.sqrt(np.mean(ordinary**2)) if ordinary.any() else 1.0
    with np.errstate(invalid="ignore"):
        errors = np.abs(actual - wanted) / (np.abs(wanted) + typical)
    same = (actual == wanted) | (np.isnan(actual) & np.isnan(wanted))
    return np.where(same, 0.0, np.where(np.isnan(errors), np.inf, errors))


def difference(actual: Array, wanted: Array, tolerance: float) -> str:
    """How two arrays differ, or "" if they agree."""
    if actual.shape != wanted.shape:
        return f"is {show_shape(actual.shape)} instead of {show_shape(wanted.shape)}"
    errors = _errors(actual, wanted)
    if not (wrong := int((errors > tolerance).sum())):
        return ""
    worst = np.unravel_index(errors.argmax(), errors.shape)
    return (
        f"differs in {wrong:,} of {errors.size:,} elements at a tolerance of {tolerance:g}, "
        f"most at {list(map(int, worst))}: {actual[worst]!s} instead of {wanted[worst]!s}"
    )


def _maker(value: Value | None) -> str:
    return value.maker.node.name if value and value.maker else ""


def _first_non_finite(trial: Trial, run: Run) -> Value | None:
    """The first NaN; failing that the first infinity, which a mask may hold on purpose."""
    values = trial.record(run.fed, run.sizes)
    for is_bad in (np.isnan, np.isinf):
        for value in trial.activations:
            if is_bad(values[value.name]).any():
                return value
    return None


def check_finite_outputs(verdict: Verdict, trial: Trial, runs: Sequence[Run]) -> None:
    for run in runs:
        for name, output in run.seen.outputs.items():
            if _is_real(output) and not np.isfinite(output).all():
                source = _first_non_finite(trial, run)
                inputs = show_inputs(trial.input_shapes(run.sizes))
                message = f"at {inputs}, output {name} has {describe_non_finite(output)}"
                message += f"; the first are in {source.name}" if source else ""
                fix = (
                    "look there for a bad weight, a division by zero, or a type that is too narrow"
                )
                severity = "error" if trial.has_real_weights else "warning"
                verdict.add(severity, "non-finite", _maker(source), message, fix)  # type: ignore[arg-type]
                return
    verdict.checked.append("the outputs are finite")


def read_reference(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as stream:
            require_memory(sum(entry.file_size for entry in zipfile.ZipFile(stream).infolist()))
            stream.seek(0)
            return dict(np.load(stream, allow_pickle=False))
    except OSError as error:
        raise SymcountError(f"{path}: {error.strerror or error}; check the path") from None
    except (zipfile.BadZipFile, ValueError, EOFError, MemoryError):
        raise SymcountError(
            f"{path} is not an archive of plain arrays; write it with numpy.savez(path, NAME=array)"
        ) from None


def _reference_inputs(trial: Trial, arrays: Mapping[str, Array]) -> dict[str, Array]:
    inputs, outputs = trial.ledger.trace.inputs, trial.subject.network.graph.outputs
    for name, array in arrays.items():
        if name not in inputs and name not in outputs:
            raise unknown_name("input or output", name, [*inputs, *outputs])
        if not isinstance(array, np.ndarray):
            raise SymcountError(f"{name} is not an array; write the file with numpy.savez")
    if missing := [name for name in inputs if name not in arrays]:
        raise SymcountError(f"there is no array for the input {missing[0]}; add one of that name")
    if arrays.keys().isdisjoint(outputs):
        raise SymcountError(f"there is no array for an output; add one named {outputs[0]}")
    fed = {}
    for name, value in inputs.items():
        assert value.tensor is not None
        wanted = numpy_type(value.tensor.dtype)
        if not np.can_cast(arrays[name].dtype, wanted, "same_kind"):
            raise SymcountError(f"{name} is {arrays[name].dtype}; save it as {value.tensor.dtype}")
        fed[name] = arrays[name].astype(wanted)
    return fed


def sizes_of(trial: Trial, fed: Mapping[str, Array]) -> Mapping[str, Dim]:
    shapes = {name: array.shape for name, array in fed.items()}
    sizes = apply(trial.ledger.network, Settings({}, shapes), fill=False).values
    require_memory(run_bytes(trial.ledger, sizes))
    return sizes


def check_reference(
    verdict: Verdict, trial: Trial, name: str, arrays: Mapping[str, Array], tolerance: float | None
) -> None:
    try:
        fed = _reference_inputs(trial, arrays)
        sizes = sizes_of(trial, fed)
    except SymcountError as error:
        raise error.at(name) from None
    try:
        outputs = trial.observe(fed, sizes).outputs
    except RuntimeFailure as failure:
        report_failure(verdict, trial, failure, f"the inputs of {name}", "error")
        return
    tolerance = tolerance_for(trial) if tolerance is None else tolerance
    for output in (output for output in outputs if output in arrays):
        actual, wanted = np.asarray(outputs[output]), arrays[output]
        if _is_real(actual) and wanted.dtype.kind not in "fiub":
            raise SymcountError(f"{name}: {output} is {wanted.dtype}; save it as {actual.dtype}")
        if how := difference(actual, wanted, tolerance):
            kind = "numerical" if actual.shape == wanted.shape else "shape"
            fix = "check the weights and evaluation mode; --against a good export names the layer"
            node = _maker(trial.ledger.trace.outputs.get(output))
            verdict.add("error", kind, node, f"against {name}, output {output} {how}", fix)
        else:
            worst = _errors(actual, wanted).max(initial=0)
            verdict.checked.append(
                f"output {output} equals {name}: error {worst:.2g}, tolerance {tolerance:g}"
            )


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
        if any(not (_errors(own, other) > tolerance).any() for other in alike):
            agreed.add(value)
    for step in reversed(trial.ledger.trace.steps):
        if not agreed.isdisjoint(step.outputs):
            agreed.update(step.inputs)
    computed = (v for v in trial.activations if v.maker and v.maker.rule and v not in agreed)
    return next((v for v in computed if v.maker and v.maker.rule.kind != "view"), None)  # type: ignore[union-attr]


def _paired(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """By name if the names agree, else by position."""
    if set(theirs) <= set(ours):
        return {name: name for name in theirs}
    return dict(zip(ours, theirs, strict=False))


def check_twin(
    verdict: Verdict, trial: Trial, twin: Trial, run: Run, tolerance: float | None
) -> None:
    """Compare with another export of the same weights, on the same inputs."""
    name, inputs = twin.subject.network.name, twin.ledger.trace.inputs
    try:
        pairs = _paired(list(run.fed), list(inputs))
        fed = _reference_like(twin, {theirs: run.fed[ours] for ours, theirs in pairs.items()})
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
            node = _maker(first or trial.ledger.trace.outputs.get(ours))
            fix = "compare this layer's weights and attributes in the two files"
            verdict.add("error", "numerical", node, f"{start}; output {ours} {how}", fix)
            return
    verdict.checked.append(f"the outputs equal those of {name}, at a tolerance of {tolerance:g}")


def _reference_like(twin: Trial, fed: Mapping[str, Array]) -> dict[str, Array]:
    inputs = twin.ledger.trace.inputs
    return {n: a.astype(numpy_type(t.dtype)) for n, a in fed.items() if (t := inputs[n].tensor)}

"""Comparing a model's outputs with those saved in an .npz file."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from symcount.dims import Dim
from symcount.errors import SymcountError, unknown_name
from symcount.graph.binding import Settings, apply
from symcount.runtime.build.weights import Array, numpy_type
from symcount.runtime.execute.memory_limit import require_memory, run_bytes
from symcount.runtime.execute.runner import RuntimeFailure
from symcount.runtime.results import Verdict
from symcount.runtime.verify.closeness import difference, errors_of, is_real, tolerance_for
from symcount.runtime.verify.messages import (
    producer_name,
)
from symcount.runtime.verify.shapes import report_failure
from symcount.runtime.verify.trial import Trial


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
    if not any(arrays[name].size for name in outputs if name in arrays):
        raise SymcountError("its outputs are empty, so nothing can be compared; save a real batch")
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
        if is_real(actual) and wanted.dtype.kind not in "fiub":
            raise SymcountError(f"{name}: {output} is {wanted.dtype}; save it as {actual.dtype}")
        if how := difference(actual, wanted, tolerance):
            kind = "numerical" if actual.shape == wanted.shape else "shape"
            fix = "check the weights and evaluation mode; --against a good export names the layer"
            node = producer_name(trial.ledger.trace.outputs.get(output))
            verdict.add("error", kind, node, f"against {name}, output {output} {how}", fix)
        else:
            worst = errors_of(actual, wanted).max(initial=0)
            verdict.checked.append(
                f"output {output} equals {name}: error {worst:.2g}, tolerance {tolerance:g}"
            )

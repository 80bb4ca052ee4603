"""The order of the checks, and which of them a model allows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import TYPE_CHECKING, Any

from symcount.errors import SymcountError
from symcount.graph.binding import Settings, apply
from symcount.runtime.build.builder import Builder
from symcount.runtime.build.weights import Array
from symcount.runtime.execute.runner import Runner, RuntimeFailure
from symcount.runtime.ledgers import ledger_of, unsized
from symcount.runtime.model_under_test import blueprint_of, parts_of, subject_of
from symcount.runtime.results import Verdict
from symcount.runtime.verify.architecture import check_architecture
from symcount.runtime.verify.checkpoint import read_checkpoint
from symcount.runtime.verify.dynamic_axes import check_baked_axes
from symcount.runtime.verify.finite import check_finite_outputs
from symcount.runtime.verify.formula import check_lifted, check_totals
from symcount.runtime.verify.inventory import Inventory, inventory
from symcount.runtime.verify.layerwise_diff import check_twin
from symcount.runtime.verify.messages import listed
from symcount.runtime.verify.reference import check_reference, read_reference
from symcount.runtime.verify.shapes import Run, check_shapes, report_failure
from symcount.runtime.verify.trial import Bench, Trial
from symcount.runtime.verify.weights import Scan, check_weights

if TYPE_CHECKING:
    from symcount.analysis import Analysis

Progress = Callable[[str], None]


def _other_inventory(other: Analysis | Path, first_input: Sequence[tuple[int, ...]]) -> Inventory:
    """A spec takes the model's input size where it can, since its weights may depend on that."""
    if isinstance(other, Path):
        return read_checkpoint(other)
    with other.naming_errors():
        if other.network.is_export:
            return inventory(ledger_of(unsized(other.network), other.overrides), other.network.name)
        plan = blueprint_of(other)
        given = dict(zip(plan.network.graph.inputs, first_input, strict=False))
        try:
            fitted = apply(plan.network, Settings({}, given), fill=False).values
        except SymcountError:
            fitted = {}
        values = {**fitted, **plan.values}
        return inventory(Builder(plan._replace(values=values)).ledger, other.network.name)


def _check_against(
    verdict: Verdict,
    trial: Trial,
    other: Analysis | Path,
    scan: Scan,
    runs: Sequence[Run],
    tolerance: float | None,
) -> None:
    inputs = trial.input_shapes(runs[0].sizes) if runs else {}
    theirs = _other_inventory(other, list(inputs.values())[:1])
    unknown = [*trial.ledger.uncounted, *(theirs.ledger.uncounted if theirs.ledger else ())]
    if trial.rejection or unknown:
        cause = trial.rejection or f"no rule counts {unknown[0].node} ({unknown[0].op})"
        message = f"it cannot be compared with {theirs.name}: {cause}"
        verdict.add("error", "architecture", "", message, "add a rule for it with symcount.rule")
        return
    is_same = check_architecture(
        verdict, inventory(trial.ledger, verdict.model), theirs, scan, inputs
    )
    if isinstance(other, Path) or not other.network.is_export or not (is_same and runs):
        return
    with other.naming_errors():
        twin = Trial(subject_of(other, Path(mkdtemp(dir=trial.bench.scratch))), trial.bench)
        has_weights = trial.has_real_weights and twin.has_real_weights
        if has_weights and scan.shares_weights(Scan(twin)):
            check_twin(verdict, trial, twin, runs[0], tolerance)
        else:
            verdict.skipped.append(f"values against {theirs.name}: it has other weights, or none")


def _check_formulas(verdict: Verdict, trial: Trial, model: Analysis, run: Run) -> None:
    if builder := trial.subject.builder:
        check_totals(verdict, trial, ledger_of(builder.rolled), {}, run)
    elif not trial.rejection and not trial.ledger.uncounted:
        try:
            check_lifted(verdict, trial, model.lifted(), run)
        except SymcountError as error:
            verdict.skipped.append(f"the lifted formula: {error}")


def _check_model(verdict: Verdict, trial: Trial, progress: Progress) -> tuple[Scan, Sequence[Run]]:
    builder, export = trial.subject.builder, trial.export
    progress("reading the weights")
    scan = Scan(trial) if builder else check_weights(verdict, trial)
    progress("running")
    baked = [] if builder else check_baked_axes(verdict, trial)
    runs = check_shapes(verdict, trial, baked)
    if export.absent:
        files = listed(sorted(export.missing_files))
        verdict.skipped.append(
            f"the values of {len(export.absent):,} weights and of the outputs: {files} is missing, "
            "so zeros stood in"
        )
    elif runs and not scan.spoiled:
        check_finite_outputs(verdict, trial, runs)
    verdict.skipped += (f"other sizes: {note}" for note in (builder.notes if builder else ()))
    return scan, runs


def _check_reference(
    verdict: Verdict, trial: Trial, path: Path, arrays: Mapping[str, Array], tolerance: float | None
) -> None:
    if trial.has_real_weights:
        check_reference(verdict, trial, str(path), arrays, tolerance)
        return
    why = "its weights file is missing" if trial.export.absent else "it has no trained weights"
    raise SymcountError(f"{why}, so it cannot equal {path}; verify the whole exported model")


def verify(model: Analysis, runner: Runner, **options: Any) -> Verdict:
    """Each file of a folder in turn."""
    whole = Verdict(model.network.name)
    for part in parts_of(model):
        verdict = _verify_file(part, runner, **options)
        whole.findings += verdict.findings
        whole.checked += verdict.checked
        whole.skipped += verdict.skipped
        whole.runs += verdict.runs
        whole.reconciliation = verdict.reconciliation
    return whole


def _verify_file(
    model: Analysis,
    runner: Runner,
    *,
    against: Analysis | Path | None,
    reference: Path | None,
    tolerance: float | None,
    timeout: float | None,
    progress: Progress,
) -> Verdict:
    verdict = Verdict(model.network.name)
    arrays = read_reference(reference) if reference else {}
    with TemporaryDirectory() as folder, model.naming_errors():
        progress("analysing")
        trial = Trial(subject_of(model, Path(folder)), Bench(runner, Path(folder), timeout))
        try:
            scan, runs = _check_model(verdict, trial, progress)
            if reference:
                _check_reference(verdict, trial, reference, arrays, tolerance)
            if against is not None:
                progress("comparing")
                _check_against(verdict, trial, against, scan, runs, tolerance)
            if runs and verdict.ok:
                progress("confirming the formulas")
                _check_formulas(verdict, trial, model, runs[0])
        except RuntimeFailure as failure:
            report_failure(verdict, trial, failure, "it again", "error")
    verdict.findings.sort(key=lambda finding: finding.severity)
    return verdict

"""Running a model at several sizes, and comparing every shape with what was promised."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from symcount.dims import Condition, Constraints, Dim, substitute, symbol, symbols_of
from symcount.errors import SizeError
from symcount.graph import Shape, show_shape
from symcount.runtime.build.weights import Array
from symcount.runtime.execute.input_sizes import RUNS, Point, customs, find_point, targets
from symcount.runtime.execute.runner import RuntimeFailure
from symcount.runtime.results import Severity, Verdict, show_inputs
from symcount.runtime.verify.declared import Declared, declared_outputs
from symcount.runtime.verify.messages import (
    counted,
    producer_name,
)
from symcount.runtime.verify.trial import Observation, Trial

_FIXES = {
    "runtime": "mend that node in the model's code, or give sizes that it accepts with --input",
    "crash": "try another version of ONNX Runtime, and report the file to its makers",
    "hang": "look for a loop that never ends, or raise --timeout",
}


class Run(NamedTuple):
    sizes: Point
    fed: Mapping[str, Array]
    seen: Observation


def choose_points(trial: Trial, baked: Sequence[Condition]) -> list[Point]:
    """Sizes that meet the model's conditions, with what the user chose in every one."""
    needed = trial.ledger.conditions.plus(baked)
    fixed = {name: size for name, size in trial.chosen.items() if isinstance(size, int)}
    tied = [Condition(symbol(n), "=", size) for n, size in trial.chosen.items() if n not in fixed]
    usual = customs(trial.ledger, trial.axes)
    choices = [(needed.plus([*tied, *usual]), fixed), (needed.plus(tied), fixed)]
    if baked or not trial.chosen:  # at last any sizes, to hear what the runtime says
        choices += [(needed, {}), (Constraints(), {})]
    for conditions, given in choices:
        points: list[Point] = []
        for run in range(RUNS):
            point = find_point(targets(trial.axes, run), conditions, given)
            if point is None:
                break
            if point not in points:
                points.append(point)
        if points:
            return points
    broken = [c for c in needed if not c.symbols.isdisjoint(trial.chosen) and not c.holds(fixed)]
    raise SizeError(f"these sizes do not fit; this model needs {' and '.join(map(str, broken))}")


def report_failure(
    verdict: Verdict, trial: Trial, failure: RuntimeFailure, inputs: str, severity: Severity
) -> None:
    doing = "load the model" if trial.cannot_load else f"run {inputs}"
    fix = _FIXES[failure.kind]
    if trial.cannot_load and failure.kind == "runtime":
        fix = "export it again, with operators, types and an opset that this runtime has"
    verdict.add(
        severity, failure.kind, failure.node, f"ONNX Runtime cannot {doing}: {failure}", fix
    )


def _differs(promised: Sequence[Dim | None], actual: Sequence[int]) -> bool:
    if len(promised) != len(actual):
        return True
    return any(isinstance(a, int) and a != b for a, b in zip(promised, actual, strict=True))


def _compare_predictions(verdict: Verdict, trial: Trial, runs: Sequence[Run]) -> None:
    """Only the first tensor that differs is named, since the rest follow from it."""
    for run in runs:
        at = cache(lambda size, sizes=run.sizes: substitute(size, sizes))
        for value in trial.predicted:
            assert value.tensor and value.producer
            predicted: Shape = tuple(map(at, value.tensor.shape))
            if _differs(predicted, actual := run.seen.shapes[value.name]):
                node = value.producer.node
                message = (
                    f"at {show_inputs(trial.input_shapes(run.sizes))}, {value.name} is "
                    f"{show_shape(actual)} in ONNX Runtime, but {show_shape(predicted)} by the "
                    f"rule for {node.op}"
                )
                fix = "spell out this node's padding or sizes, which runtimes may read differently"
                verdict.add("error", "shape", node.name, message, fix)
                return
    verdict.checked.append(
        f"{counted(len(trial.predicted), 'tensor')}: every shape is as predicted"
    )


def _holds_regularly(trial: Trial, declared: Declared, actual: Sequence[int], at: Point) -> str:
    """A condition such as "4 divides H" under which the declaration would be right."""
    predicted = trial.ledger.outputs.get(declared.output) or ()
    if not len(predicted) == len(actual) == len(declared.shape):
        return ""
    wrong = [
        Condition(size, "=", wanted)
        for size, wanted, number in zip(predicted, declared.shape, actual, strict=True)
        if wanted is not None and substitute(wanted, at) != number
    ]
    plain = list(Constraints(wrong)) if all(symbols_of(c.left) for c in wrong) else []
    is_regular = plain and all(c.relation in ("divides", "≥") for c in plain)
    return " and ".join(map(str, plain)) if is_regular else ""


def _compare_declaration(
    verdict: Verdict, trial: Trial, declared: Declared, runs: Sequence[Run]
) -> bool:
    for sizes, _, seen in runs:
        output = seen.outputs[declared.output]
        promised = [size and substitute(size, sizes) for size in declared.shape]
        if isinstance(output, np.ndarray) and _differs(promised, output.shape):
            message = (
                f"output {declared.output} is declared {declared.shown}, but is "
                f"{show_shape(output.shape)} at {show_inputs(trial.input_shapes(sizes))}"
            )
            if condition := _holds_regularly(trial, declared, output.shape, sizes):
                message += f"; the declaration holds only where {condition}"
            node = producer_name(trial.ledger.trace.outputs.get(declared.output))
            fix = "correct the declared shape, or the export's dynamic axes"
            verdict.add("warning" if condition else "error", "shape", node, message, fix)
            return False
    return True


def _report_failures(
    verdict: Verdict, trial: Trial, failures: Sequence[tuple[Point, RuntimeFailure]], ran: bool
) -> None:
    sizes, failure = failures[0] if failures[-1][1].kind == "runtime" else failures[-1]
    inputs = show_inputs(trial.input_shapes(sizes))
    if trial.rejection and not ran:
        place = str(trial.rejection).partition(" (")[0]
        fix = "export the model again; its layers do not fit each other at any size"
        verdict.add("error", "shape", place, f"{trial.rejection}. ONNX Runtime fails too", fix)
    elif trial.lacks_constants and not ran and not trial.cannot_load:
        verdict.skipped.append(
            f"running: the missing data holds constants that it needs ({failure})"
        )
    else:
        is_a_limit = ran and failure.kind == "runtime" and "out of" in str(failure)
        report_failure(verdict, trial, failure, inputs, "warning" if is_a_limit else "error")


def check_shapes(verdict: Verdict, trial: Trial, baked: Sequence[Condition] = ()) -> list[Run]:
    runs, failures = [], []
    for sizes in choose_points(trial, baked):
        fed = trial.feeds(sizes)
        try:
            runs.append(Run(sizes, fed, trial.observe(fed, sizes)))
            verdict.runs.append(trial.input_shapes(sizes))
        except RuntimeFailure as failure:
            failures.append((sizes, failure))
            if failure.kind != "runtime":
                break
    if failures:
        _report_failures(verdict, trial, failures, bool(runs))
    if not runs:
        verdict.skipped.append("shapes and outputs: the model did not run")
        return runs
    if trial.rejection:
        message = f"the model runs, but its shapes cannot be predicted: {trial.rejection}"
        verdict.add("warning", "prediction", "", message, "report the file to symcount's makers")
    else:
        _compare_predictions(verdict, trial, runs)
    declarations = [_compare_declaration(verdict, trial, d, runs) for d in declared_outputs(trial)]
    if declarations and all(declarations):
        verdict.checked.append("the outputs have the shapes that the file declares")
    if unknown := trial.ledger.uncounted:
        ops = ", ".join(sorted({entry.op for entry in unknown}))
        verdict.skipped.append(
            f"shapes from {unknown[0].node} on, where no rule gives them ({ops})"
        )
    return runs

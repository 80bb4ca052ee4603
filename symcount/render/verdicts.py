"""A verdict as text and as JSON: the answer first, then the findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from symcount.render.records import Record
from symcount.render.text import columns, number, printable
from symcount.runtime.results import show_inputs

if TYPE_CHECKING:
    from symcount.runtime.results import Reconciliation, Verdict


def _counted(items: Sequence[object], noun: str) -> str:
    return f"{len(items) or 'no'} {noun}{'s' * (len(items) != 1)}"


def _reconciliation(account: Reconciliation) -> list[str]:
    rows = [
        (number(account.params), "here"),
        *((f"{change:+,}", reason) for reason, change in account.adjustments),
        (f"= {number(account.reference_params)}", f"in {account.reference}"),
    ]
    return columns(rows, "><")


def _lines(verdict: Verdict) -> Iterator[str]:
    counts = f"{_counted(verdict.errors, 'error')}, {_counted(verdict.warnings, 'warning')}"
    skips = f", {_counted(verdict.skipped, 'check')} skipped" * bool(verdict.skipped)
    yield f"{'PASSED' if verdict.ok else 'FAILED'}  {verdict.model}: {counts}{skips}"
    for severity, kind, node, message, fix in verdict.findings:
        yield from ("", f"{severity} [{kind}]" + f" at {node}" * bool(node))
        yield from (f"  {message}", f"  fix: {fix}")
    account = verdict.reconciliation
    for title, lines in (
        ("Parameters", _reconciliation(account) if account else []),
        ("Ran", list(map(show_inputs, verdict.runs))),
        ("Confirmed", verdict.checked),
        ("Skipped", verdict.skipped),
    ):
        if lines:
            yield from ("", title, *(f"  {line}" for line in lines))


def verdict_text(verdict: Verdict) -> str:
    return "\n".join(map(printable, _lines(verdict)))


def verdict_record(verdict: Verdict) -> Record:
    account = verdict.reconciliation
    adjustments = [{"reason": r, "params": n} for r, n in account.adjustments] if account else []
    return {
        "model": verdict.model,
        "ok": verdict.ok,
        "findings": [finding._asdict() for finding in verdict.findings],
        "runs": verdict.runs,
        "checked": verdict.checked,
        "skipped": verdict.skipped,
        "reconciliation": account and {**account._asdict(), "adjustments": adjustments},
    }

"""`verify`: the answer first, then the findings."""

from collections.abc import Sequence

from symcount.render.document import Block, Document, Notes, Record, Table, Text, View
from symcount.runtime.results import Reconciliation, Verdict, show_inputs


def _counted(items: Sequence[object], noun: str) -> str:
    return f"{len(items) or 'no'} {noun}{'' if len(items) == 1 else 's'}"


def _reconciliation(account: Reconciliation) -> Table:
    body: list[list[Text]] = [["", f"{account.params:,}", "here"]]
    body += (["", f"{change:+,}", reason] for reason, change in account.adjustments)
    body.append(["", f"= {account.reference_params:,}", f"in {account.reference}"])
    return Table([], body, "<><", "Parameters")


class VerdictView(View):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict

    def document(self, paper: bool = False) -> Document:
        verdict = self.verdict
        counts = [_counted(verdict.errors, "error"), _counted(verdict.warnings, "warning")]
        counts += [f"{_counted(verdict.skipped, 'check')} skipped"] if verdict.skipped else []
        answer = f"{'PASSED' if verdict.ok else 'FAILED'}  {verdict.model}: {', '.join(counts)}"
        blocks: list[Block] = [Notes([answer], wrap=False)]
        for severity, kind, node, message, fix in verdict.findings:
            title = f"{severity} [{kind}]" + (f" at {node}" if node else "")
            blocks.append(Notes([message, f"fix: {fix}"], title, "  ", wrap=False))
        blocks += [_reconciliation(verdict.reconciliation)] if verdict.reconciliation else []
        ran = list(map(show_inputs, verdict.runs))
        lists = {"Ran": ran, "Confirmed": verdict.checked, "Skipped": verdict.skipped}
        blocks += (Notes(lines, title, "  ", wrap=False) for title, lines in lists.items())
        return Document(blocks)

    def record(self) -> Record:
        verdict, account = self.verdict, self.verdict.reconciliation
        changes = [{"reason": r, "params": n} for r, n in account.adjustments] if account else []
        return {
            "model": verdict.model,
            "ok": verdict.ok,
            "findings": [finding._asdict() for finding in verdict.findings],
            "runs": verdict.runs,
            "checked": verdict.checked,
            "skipped": verdict.skipped,
            "reconciliation": account and {**account._asdict(), "adjustments": changes},
        }

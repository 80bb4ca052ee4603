"""`solve`: the architectures under a budget."""

from collections.abc import Iterator

from symcount.dims import symbol, symbols_of
from symcount.metrics.registry import METRICS
from symcount.planning.results import Optimum, Solution, Solved
from symcount.render.document import Block, Document, Math, Notes, Record, Sheet, Table, Text, View
from symcount.render.views import common


def _rounded(count: float) -> str:
    for unit, name in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
        if count >= unit:
            return f"{count / unit:,.4g}{name}"
    return f"{count:,.0f}"


def _optimum(optimum: Optimum) -> Notes:
    floor, a, b, alpha, beta, source = optimum.law
    sentences = [
        f"For {optimum.compute:.3g} FLOPs: {_rounded(optimum.params)} parameters and "
        f"{_rounded(optimum.tokens)} tokens ({optimum.tokens / optimum.params:.1f} a parameter), "
        f"at a loss of {optimum.loss:.3f}.",
        f"loss = {floor:.5g} + {a:.6g}/N^{alpha:.4g} + {b:.6g}/D^{beta:.4g}, from {source}.",
    ]
    return Notes(sentences, wrap=False)


def _cells(solution: Solution) -> Iterator[tuple[Text, Text]]:
    """Each with the title of its column."""
    yield from ((Math(symbol(name)), str(value)) for name, value in solution.set.items())
    for name, size in solution.totals.items():
        if not symbols_of(size):
            yield METRICS[name].title, common.amount(size, METRICS[name].unit)
    if solution.tokens is not None:
        yield from (("tokens", _rounded(solution.tokens)), ("loss", f"{solution.loss:.3f}"))


class SolvedView(View):
    def __init__(self, solved: Solved) -> None:
        self.solved = solved

    def _notes(self) -> Iterator[str]:
        solved = self.solved
        if solved.searched:
            ranges = (
                f"{name} from {low} to {high}" for name, (low, high) in solved.searched.items()
            )
            yield f"Searched {', '.join(ranges)}."
        if not solved.exhaustive:
            yield "The ranges are too large to search whole, so one a little nearer may exist."
        yield from solved.notes
        yield from common.remarks(solved.ledger) if solved.ledger else ()

    def document(self, paper: bool = False) -> Document:
        solved = self.solved
        if solved.problem:
            return Document([Notes([solved.problem], wrap=False)])
        blocks: list[Block] = [_optimum(solved.optimum)] if solved.optimum else []
        if solved.solutions:
            best, targets = solved.solutions[0], " and ".join(solved.targets)
            flags = " ".join(f"--set {name}={value}" for name, value in best.set.items())
            blocks += [] if paper else [Notes([f"Best for {targets}: {flags}"], wrap=False)]
            header = [title for title, _ in _cells(best)]
            body = [[cell for _, cell in _cells(one)] for one in solved.solutions]
            caption = f"The best architectures for {targets}." if paper else ""
            blocks.append(Table(header, body, ">" * len(header), caption))
        symbols = solved.ledger.symbols if solved.ledger else {}
        return Document([*blocks, Notes(list(self._notes()))], symbols=symbols)

    def record(self) -> Record:
        solved, optimum = self.solved, self.solved.optimum
        solutions = [
            {
                **{name: own for name, own in solution._asdict().items() if own is not None},
                "totals": common.amount_records(solution.totals),
            }
            for solution in solved.solutions
        ]
        return {
            "solutions": solutions,
            "problem": solved.problem or None,
            "optimum": optimum and {**optimum._asdict(), "law": optimum.law._asdict()},
            "targets": solved.targets,
            "searched": solved.searched,
            "exhaustive": solved.exhaustive,
            "notes": solved.notes,
            **(common.model_record(solved.ledger) if solved.ledger else {}),
        }

    def sheet(self) -> Sheet:
        records = [
            {
                **one.set,
                **common.amount_records(one.totals),
                **({"tokens": one.tokens, "loss": one.loss} if one.tokens else {}),
            }
            for one in self.solved.solutions
        ]
        return Sheet.of(records)

"""The architectures under a budget, for people."""

from collections.abc import Iterator

from symcount.dims import symbols_of
from symcount.metrics.registry import METRICS
from symcount.planning.results import Optimum, Solution, Solved
from symcount.render import text
from symcount.render.amounts import amount
from symcount.render.ledger import remarks


def _rounded(count: float) -> str:
    for unit, name in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
        if count >= unit:
            return f"{count / unit:,.4g}{name}"
    return f"{count:,.0f}"


def _optimum_lines(optimum: Optimum) -> list[str]:
    floor, a, b, alpha, beta, source = optimum.law
    return [
        f"For {optimum.compute:.3g} FLOPs: {_rounded(optimum.params)} parameters and "
        f"{_rounded(optimum.tokens)} tokens ({optimum.tokens / optimum.params:.1f} a parameter), "
        f"at a loss of {optimum.loss:.3f}.",
        f"loss = {floor:.5g} + {a:.6g}/N^{alpha:.4g} + {b:.6g}/D^{beta:.4g}, from {source}.",
    ]


def _cells(solution: Solution) -> dict[str, str]:
    cells = {name: str(value) for name, value in solution.set.items()}
    known = {name: size for name, size in solution.totals.items() if not symbols_of(size)}
    cells |= {METRICS[name].title: amount(name, size) for name, size in known.items()}
    if solution.tokens is not None:
        cells |= {"tokens": _rounded(solution.tokens), "loss": f"{solution.loss:.3f}"}
    return cells


def _remarks(solved: Solved) -> Iterator[str]:
    if solved.searched:
        ranges = (f"{name} from {low} to {high}" for name, (low, high) in solved.searched.items())
        yield f"Searched {', '.join(ranges)}."
    if not solved.exhaustive:
        yield "The ranges are too large to search whole, so one a little nearer may exist."
    yield from solved.notes
    yield from remarks(solved.ledger) if solved.ledger else ()


def as_text(solved: Solved) -> str:
    blocks = [_optimum_lines(solved.optimum)] if solved.optimum else []
    if solved.solutions:
        rows = list(map(_cells, solved.solutions))
        flags = " ".join(f"--set {name}={value}" for name, value in solved.solutions[0].set.items())
        blocks.append([f"Best for {' and '.join(solved.targets)}: {flags}"])
        blocks.append(
            text.table(list(rows[0]), [list(r.values()) for r in rows], ">" * len(rows[0]))
        )
    return text.paragraphs([*blocks, list(map(text.wrapped, _remarks(solved)))])


def as_csv(solved: Solved) -> str:
    records = [
        {
            **one.set,
            **one.totals,
            **({"tokens": one.tokens, "loss": one.loss} if one.tokens else {}),
        }
        for one in solved.solutions
    ]
    return text.csv_table(list(records[0]), [list(r.values()) for r in records]) if records else ""

"""Scaling laws, solutions, memory and differences as plain data, under the JSON contract."""

from collections.abc import Mapping

from symcount.dims import Dim
from symcount.dims.notation import PythonNotation, to_json
from symcount.graph import SymbolInfo
from symcount.ledger.formulas import Formula
from symcount.planning.results import Difference, Law, Memory, Optimum, Solved, Sweep
from symcount.render.records import Record, amount_record, common_record


def _amounts(sizes: Mapping[str, Dim]) -> Record:
    return {name: amount_record(size) for name, size in sizes.items()}


def _written(formula: Formula, symbols: Mapping[str, SymbolInfo]) -> int | str:
    notation = PythonNotation({name: info.role for name, info in symbols.items()})
    return formula.size if isinstance(formula.size, int) else notation.form(formula.form)


def _formulas(formulas: Mapping[str, Formula], symbols: Mapping[str, SymbolInfo]) -> Record:
    return {name: _written(formula, symbols) for name, formula in formulas.items()}


def law_record(law: Law) -> Record:
    symbols = law.ledger.symbols
    return {
        "leading": _formulas(law.leading, symbols),
        "exponents": law.exponents,
        "crossovers": [
            {**found._asdict(), "formula": found.formula and _written(found.formula, symbols)}
            for found in law.crossovers
        ],
        "formulas": _formulas(law.exact, symbols),
        "at": _amounts(law.point),
        "totals": _amounts(law.totals),
        "notes": law.notes,
        **common_record(law.ledger),
    }


def sweep_record(sweep: Sweep) -> Record:
    columns = {name: column.tolist() for name, column in {**sweep.symbols, **sweep.metrics}.items()}
    return {"sweep": columns, "notes": sweep.notes, **common_record(sweep.ledger)}


def _optimum_record(optimum: Optimum) -> Record:
    return {**optimum._asdict(), "law": optimum.law._asdict()}


def solved_record(solved: Solved) -> Record:
    solutions = [
        {
            **{name: own for name, own in solution._asdict().items() if own is not None},
            "totals": _amounts(solution.totals),
        }
        for solution in solved.solutions
    ]
    return {
        "solutions": solutions,
        "problem": solved.problem or None,
        "optimum": solved.optimum and _optimum_record(solved.optimum),
        "targets": solved.targets,
        "searched": solved.searched,
        "exhaustive": solved.exhaustive,
        "notes": solved.notes,
        **(common_record(solved.ledger) if solved.ledger else {}),
    }


def memory_record(memory: Memory) -> Record:
    derived = ("seconds", "intensity", "ridge", "bound")
    return {
        "fits": memory.fits,
        "bytes": _amounts(memory.bytes),
        "estimated": sorted(memory.estimated),
        "mode": "training" if memory.training else "inference",
        "at": _amounts(memory.sizes),
        "device": memory.device and memory.device._asdict(),
        "largest": memory.largest,
        "roofline": [
            {**bound._asdict(), **{name: getattr(bound, name) for name in derived}}
            for bound in memory.rooflines
        ],
        "notes": memory.notes,
        **common_record(memory.ledger),
    }


def difference_record(difference: Difference) -> Record:
    before, after, symbols = difference.before, difference.after, difference.symbols
    return {
        "models": [ledger.network.name for ledger in difference.ledgers],
        "totals": {
            "before": _amounts(before),
            "after": _amounts(after),
            "difference": _amounts({metric: after[metric] - before[metric] for metric in before}),
        },
        "formulas": {
            "difference": _formulas(difference.difference, symbols),
            "ratio": _formulas(difference.ratio, symbols),
        },
        "symbols": {
            name: {"role": s.role, "value": s.value and to_json(s.value), "meaning": s.meaning}
            for name, s in symbols.items()
        },
        "layers": [
            {**change._asdict(), "before": _amounts(change.before), "after": _amounts(change.after)}
            for change in difference.layers
        ],
        "unchanged": difference.unchanged,
        "notes": difference.notes,
        "uncounted": [entry._asdict() for own in difference.ledgers for entry in own.uncounted],
    }

"""Putting the page together."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from symcount import __version__
from symcount.dims import from_number, symbols_of
from symcount.planning.parameter_space import GROWING, ParameterSpace
from symcount.render import text
from symcount.render.formulas import equations, with_layers
from symcount.render.latex.formulas import as_latex, meaning_of
from symcount.render.latex.page import Page
from symcount.render.ledger import gaps
from symcount.render.records import Record
from symcount.render.report.notation import Html, typeset
from symcount.render.report.program import Program
from symcount.render.report.tree import tree

_FIRST_ROLES = (*GROWING, "batch")


def _sliders(space: ParameterSpace) -> list[Record]:
    def rank(name: str) -> int:
        role = symbols[name].role
        return _FIRST_ROLES.index(role) if role in _FIRST_ROLES else len(_FIRST_ROLES)

    def written(name: str) -> list[str]:
        return [text.size_value(from_number(value)) for value in space.stops(name)]

    symbols = space.formulas.symbols
    return [
        {
            "name": name,
            "markup": Html().symbol(name),
            "meaning": text.printable(meaning_of(symbols[name])),
            "whole": symbols[name].whole,
            "positive": symbols[name].role in ("batch", "resolution", "width"),
            "value": text.size_value(from_number(space.values[name])),
            "stops": written(name),
        }
        for name in sorted(symbols, key=rank)
    ]


def _data(space: ParameterSpace, sliders: list[Record]) -> Record:
    ledger, program = space.formulas.ledger, Program()
    totals = ledger.totals
    shown = {"params": totals.params, "macs": totals.macs, "flops": 2 * totals.macs}
    shown |= {"trainable": totals.trainable} if totals.frozen != 0 else {}
    shown |= {"active": totals.active} if totals.idle != 0 else {}
    return {
        "symbols": sliders,
        "totals": {metric: program.add(size) for metric, size in shown.items()},
        "conditions": [
            [str(one), program.add(one.left), one.relation, program.add(one.right)]
            for one in ledger.conditions
            if symbols_of(one.left, one.right) <= set(ledger.symbols)
        ],
        "tree": tree(ledger, program),
        "sizes": program.sizes,
        "atoms": program.atoms,
    }


def as_html(space: ParameterSpace, pictures: Mapping[str, bytes], notes: Sequence[str] = ()) -> str:
    """`pictures` has SVG files by their descriptions; `notes` tell why one is missing."""
    formulas = space.formulas
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["printable"] = text.printable
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    shown, defined = typeset(equations(formulas), with_layers(formulas).notation)
    return environment.get_template("report.html").render(
        title=text.short_title(formulas.ledger.network.name),
        version=__version__,
        data=_data(space, _sliders(space)),
        gaps=gaps(formulas.ledger),
        examples=text.listed([f"{name} = {value}" for name, value in space.assumed.items()]),
        equations=shown,
        definitions=defined,
        conditions=text.listed(list(map(str, formulas.conditions))),
        assumptions=formulas.assumptions,
        latex=as_latex(formulas, Page()),
        pictures=pictures,
        notes=notes,
    )

"""Count parameters and MACs, layer by layer.

example:
  symcount count resnet50.onnx --input image=1x3x224x224
  symcount count tiny_cnn --explain
  symcount count resnet50 --freeze stem --by op --sort macs
  symcount count gpt2 --metric kv_cache --dtype bf16
  symcount count resnet50 -o table.tex
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from symcount.cli import flags, latex_flags, metric_flags, output
from symcount.cli.parser import choice
from symcount.errors import SymcountError

if TYPE_CHECKING:
    from symcount.api.shown_ledger import ShownLedger
    from symcount.ledger.rows import Row

_NO_PLACE = {
    "csv": ["explain", "init"],
    "latex": ["explain", "init"],
    "netron": ["explain", "init", "by", "sort", "metric", "convention"],
}


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    output.add_format(parser, "csv", "markdown", "latex", "netron")
    parser.add_argument(
        "--by",
        **choice("kind of row", ["module", "layer", "node", "op"]),
        help="a row for each module (the default in tables), each layer with a cost "
        "(the default in JSON and CSV), each node, or each operator",
    )
    parser.add_argument(
        "--sort", **choice("order", ["params", "macs", "name"]), help="default: graph order"
    )
    parser.add_argument("--explain", action="store_true", help="show each layer's derivation")
    parser.add_argument(
        "--init",
        metavar="SCHEME",
        nargs="?",
        const="auto",
        help="show each weight's fan-in, fan-out and initial deviation, under the scheme that "
        "suits its activation or xavier, kaiming, kaiming-out, lecun or orthogonal",
    )
    metric_flags.add_metrics(parser)
    latex_flags.add_flags(parser)


def _check(options: argparse.Namespace) -> None:
    latex_flags.check_flags(options)
    metric_flags.check_flags(options)
    for flag in _NO_PLACE.get(options.format, ()):
        if getattr(options, flag):
            raise SymcountError(f"--format {options.format} has no place for --{flag}; drop one")


def _appended_records(options: argparse.Namespace, ledger: ShownLedger) -> dict[str, object]:
    records: dict[str, object] = {}
    if options.explain:
        from symcount.render.derivations import explanations

        records["explain"] = [
            {"name": row.name, **explanations(row)} for row in _layers(options, ledger)
        ]
    if options.init:
        from symcount.render.building import initializers_record

        records["init"] = initializers_record(ledger, options.init)
    return records


def _appended_text(options: argparse.Namespace, ledger: ShownLedger) -> list[str]:
    lines, is_markdown = [], options.format == "markdown"
    if options.explain:
        from symcount.render.derivations import as_lines

        lines += ["", *("    " * is_markdown + line for line in as_lines(_layers(options, ledger)))]
    if options.init:
        from symcount.render.building import initializer_lines

        lines += ["", *initializer_lines(ledger, options.init, markdown=is_markdown)]
    return lines


def _layers(options: argparse.Namespace, ledger: ShownLedger) -> list[Row]:
    from symcount.ledger.rows import rows

    return rows(ledger, "layer", options.sort)


def run(options: argparse.Namespace) -> int:
    from symcount.render import ledger as views
    from symcount.render.records import ledger_record

    _check(options)
    ledger = flags.load_model(options).count()
    if options.format == "netron":
        flags.print_json(ledger.netron())
        return flags.status_of(ledger)
    by = options.by or ("layer" if options.format in ("json", "csv") else "module")
    setup = metric_flags.setup_of(options)
    if options.format == "latex":
        page = latex_flags.page_of(options)
        print(ledger.latex(by, options.sort, metrics=options.metric, **page, **setup))
        return flags.status_of(ledger)
    rows, extra = ledger.measured(by, options.sort, options.metric, **setup)
    if options.format == "json":
        flags.print_json(ledger_record(ledger, rows, extra) | _appended_records(options, ledger))
    else:
        view = {"text": views.as_table, "markdown": views.as_markdown, "csv": views.as_csv}
        print(view[options.format](ledger, rows, extra), *_appended_text(options, ledger), sep="\n")
    return flags.status_of(ledger)

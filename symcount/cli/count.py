"""Count parameters and MACs, layer by layer.

example:
  symcount count resnet50.onnx --input image=1x3x224x224
  symcount count tiny_cnn --explain
  symcount count resnet50 --freeze stem --by op --sort macs
  symcount count gpt2 --metric kv_cache --dtype bf16
  symcount count resnet50 --format latex > table.tex
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from symcount.cli import latex, metrics, running
from symcount.cli import options as common
from symcount.errors import SymcountError

if TYPE_CHECKING:
    from symcount.analysis.ledger import Ledger
    from symcount.analysis.rows import Row
    from symcount.render.measured import Measured


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    common.add_format(parser, ["table", "json", "csv", "markdown", "latex", "netron"])
    parser.add_argument(
        "--by",
        choices=["module", "layer", "node", "op"],
        help="a row for each module (the default in tables), each layer with a cost "
        "(the default in JSON and CSV), each node, or each operator",
    )
    parser.add_argument("--sort", choices=["params", "macs", "name"], help="default: graph order")
    parser.add_argument("--explain", action="store_true", help="show each layer's derivation")
    running.add_metrics(parser)
    latex.add_flags(parser)


def _check(options: argparse.Namespace) -> None:
    latex.check_flags(options)
    metrics.check_flags(options)
    lacking = {
        "csv": ["explain"],
        "latex": ["explain"],
        "netron": ["explain", "by", "sort", "metric"],
    }
    for flag in lacking.get(options.format, ()):
        if getattr(options, flag):
            raise SymcountError(f"--format {options.format} has no place for --{flag}; drop one")


def _written(
    options: argparse.Namespace, ledger: Ledger, rows: list[Row], extra: list[Measured]
) -> str:
    if options.format == "latex":
        from symcount.render.latex.ledger import as_latex

        return as_latex(ledger, rows, latex.page_of(options), extra)
    from symcount.render import ledger as views

    view = {"table": views.as_table, "markdown": views.as_markdown, "csv": views.as_csv}
    return view[options.format](ledger, rows, extra)


def run(options: argparse.Namespace) -> int:
    from symcount.analysis.rows import rows
    from symcount.render.records import ledger_record

    _check(options)
    ledger = common.load_model(options).count()
    if options.format == "netron":
        common.print_json(ledger.netron())
        return common.status_of(ledger)
    by = options.by or ("layer" if options.format in ("json", "csv") else "module")
    chosen, extra = metrics.measured(options, ledger, rows(ledger, by, options.sort))
    layers = rows(ledger, "layer", options.sort) if options.explain else []
    if options.format == "json":
        record = ledger_record(ledger, chosen, extra)
        if options.explain:
            from symcount.render.derivations import explanations

            record["explain"] = [{"name": row.name, **explanations(row)} for row in layers]
        common.print_json(record)
    else:
        print(_written(options, ledger, chosen, extra))
        if options.explain:
            from symcount.render.derivations import as_lines

            indent = "    " if options.format == "markdown" else ""
            print("", *(indent + line for line in as_lines(layers)), sep="\n")
    return common.status_of(ledger)

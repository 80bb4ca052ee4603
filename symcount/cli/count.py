"""Count parameters and MACs, layer by layer.

example:
  symcount count resnet50.onnx --input image=1x3x224x224
  symcount count tiny_cnn --explain
  symcount count resnet50 --freeze stem --by op --sort macs
"""

import argparse

from symcount.cli import options as common


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    common.add_format(parser, ["table", "json", "csv", "markdown"])
    parser.add_argument(
        "--by",
        choices=["module", "layer", "node", "op"],
        help="a row for each module (the default in tables), each layer with a cost "
        "(the default in JSON and CSV), each node, or each operator",
    )
    parser.add_argument("--sort", choices=["params", "macs", "name"], help="default: graph order")
    parser.add_argument("--explain", action="store_true", help="show each layer's derivation")


def run(options: argparse.Namespace) -> int:
    from symcount.analysis.rows import rows
    from symcount.render import ledger as views
    from symcount.render.records import ledger_record

    ledger = common.load_model(options).count()
    by = options.by or ("layer" if options.format in ("json", "csv") else "module")
    chosen = rows(ledger, by, options.sort)
    if options.format == "json":
        record = ledger_record(ledger, chosen)
        if options.explain:
            from symcount.render.derivations import explanations

            layers = rows(ledger, "layer", options.sort)
            record["explain"] = [{"name": row.name, **explanations(row)} for row in layers]
        common.print_json(record)
        return common.status_of(ledger)
    view = {"table": views.as_table, "markdown": views.as_markdown, "csv": views.as_csv}
    print(view[options.format](ledger, chosen))
    if options.explain and options.format != "csv":
        from symcount.render.derivations import as_lines

        indent = "    " if options.format == "markdown" else ""
        print(
            "", *(indent + line for line in as_lines(rows(ledger, "layer", options.sort))), sep="\n"
        )
    return common.status_of(ledger)

"""Give parameters and MACs as closed forms, with their symbols and conditions.

example:
  symcount formula gpt2
  symcount formula resnet50.onnx --set W=H --form leading
"""

import argparse

from symcount.cli import options as common


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    common.add_format(parser, ["text", "json", "markdown"])
    parser.add_argument(
        "--form",
        choices=["exact", "smooth", "leading"],
        default="exact",
        help="exact (the default), with rounding dropped, or the leading order alone",
    )


def run(options: argparse.Namespace) -> int:
    from symcount.render import formulas as views
    from symcount.render.records import formulas_record

    formulas = common.load_model(options).formula(options.form)
    if options.format == "json":
        common.print_json(formulas_record(formulas))
    else:
        print({"text": views.as_text, "markdown": views.as_markdown}[options.format](formulas))
    return common.status_of(formulas.ledger)

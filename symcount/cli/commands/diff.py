"""Show what changed between two models: in total, as formulas, and layer by layer.

example:
  symcount diff resnet50.onnx resnet101 --input image=1x3x224x224
  symcount diff gpt2 gpt2 --set-b L=24 --metric kv_cache
"""

import argparse

from symcount.cli import flags, latex_flags, metric_flags, output


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s A B [options]"
    parser.add_argument("a", metavar="A", help=flags.MODEL_HELP)
    parser.add_argument("b", metavar="B", help="the model to compare with A")
    flags.add_sizes(parser)
    output.add_format(parser, "csv", "latex")
    for side in "ab":
        parser.add_argument(
            f"--set-{side}",
            metavar="SYMBOL=VALUE",
            action="append",
            default=[],
            help=f"set a symbol of {side.upper()} alone",
        )
    metric_flags.add_metrics(parser)
    latex_flags.add_flags(parser)


def run(options: argparse.Namespace) -> int:
    from symcount.render import differences as views
    from symcount.render.law_records import difference_record

    latex_flags.check_flags(options)
    metric_flags.check_flags(options)
    before, after = flags.load_models(options, options.a, options.b)
    before = before.at(flags.assignments("--set-a", options.set_a, "d=96"))
    after = after.at(flags.assignments("--set-b", options.set_b, "d=96"))
    difference = before.diff(after, options.metric, **metric_flags.setup_of(options))
    if options.format == "json":
        flags.print_json(difference_record(difference))
    elif options.format == "latex":
        print(difference.latex(**latex_flags.page_of(options)))
    else:
        print({"text": views.as_text, "csv": views.as_csv}[options.format](difference))
    return flags.status_of(*difference.ledgers)

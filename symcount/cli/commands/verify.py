"""Check a model in ONNX Runtime: shapes, dynamic axes, weights, architecture and values.

example:
  symcount verify model.onnx
  symcount verify model.onnx --against config.json --reference io.npz

exit status: 0 passed (warnings allowed), 1 an error was found, 2 bad input
"""

import argparse

from symcount.cli import flags, output
from symcount.cli.progress import progress_line


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    output.add_format(parser)
    parser.add_argument(
        "--against",
        metavar="MODEL",
        help="a spec, config, other export or .safetensors checkpoint of the same architecture",
    )
    parser.add_argument(
        "--reference", metavar="FILE.npz", help="arrays named after the inputs and outputs"
    )
    parser.add_argument(
        "--tolerance", type=float, help="the relative error allowed (default: by data type)"
    )
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=float,
        help="after which one run is a hang (default: 60, and more for a large model)",
    )
    flags.add_provider(parser)


def run(options: argparse.Namespace) -> int:
    from symcount.render import verdicts as views

    given = flags.given(options, "against", "reference", "tolerance", "timeout", "provider")
    with progress_line() as progress:
        verdict = flags.load_model(options).verify(progress=progress, **given)
    if options.format == "json":
        flags.print_json(views.verdict_record(verdict))
    else:
        print(views.verdict_text(verdict))
    return 0 if verdict.ok else flags.FAILED_CHECK

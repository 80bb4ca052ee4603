"""Check a model in ONNX Runtime: shapes, dynamic axes, weights, architecture and values.

example:
  symcount verify model.onnx
  symcount verify model.onnx --against config.json --reference io.npz

exit status: 0 passed (warnings allowed), 1 an error was found, 2 bad input
"""

import argparse

from symcount.cli import options as common
from symcount.cli.progress import progress_line


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_model(parser)
    common.add_format(parser, ["text", "json"])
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
    parser.add_argument("--provider", default="cpu", help="the execution provider (default: cpu)")


def run(options: argparse.Namespace) -> int:
    from symcount.render import verdicts as views

    with progress_line() as progress:
        verdict = common.load_model(options).verify(
            against=options.against,
            reference=options.reference,
            tolerance=options.tolerance,
            timeout=options.timeout,
            provider=options.provider,
            progress=progress,
        )
    if options.format == "json":
        common.print_json(views.verdict_record(verdict))
    else:
        print(views.verdict_text(verdict))
    return 0 if verdict.ok else common.FAILED_CHECK

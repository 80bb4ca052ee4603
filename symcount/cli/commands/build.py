"""Write a runnable ONNX file with seeded weights. Input axes that you do not set stay dynamic.

example:
  symcount build tiny_cnn -o tiny.onnx
  symcount build gpt2 --set d=128 --set L=2 -o small.onnx --seed 1
  symcount build resnet50.onnx --set d=32 -o narrow.onnx --init orthogonal
"""

import argparse

from symcount.cli import flags, output
from symcount.cli.parser import choice


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    output.add_file(parser, "the .onnx file to write")
    parser.add_argument("--format", **choice("format", ["text", "json"]), help="of the summary")
    parser.add_argument(
        "--init",
        metavar="SCHEME",
        default="auto",
        help="xavier, kaiming, kaiming-out, lecun or orthogonal "
        "(default: the one that suits each layer's activation)",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the weights (default: 0)")
    parser.add_argument(
        "--external", action="store_true", help="put the weights in FILE.data, as past 2 GiB"
    )


def run(options: argparse.Namespace) -> int:
    from symcount.files import require_free
    from symcount.render import building as views

    require_free(options.output, options.force)
    built = flags.load_model(options).build(
        options.output,
        init=options.init,
        seed=options.seed,
        external=options.external,
        force=options.force,
    )
    if options.format == "json":
        flags.print_json(views.built_record(built))
    else:
        print(views.built_text(built))
    return flags.status_of(built.ledger)

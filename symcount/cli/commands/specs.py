"""List the built-in architectures, or print one to start your own from.

example:
  symcount specs
  symcount specs resnet50 -o my_resnet.json
  symcount specs --schema -o spec.schema.json
"""

import argparse

from symcount.cli import output
from symcount.cli.parser import Parser
from symcount.errors import SymcountError


def configure(parser: Parser) -> None:
    parser.usage = "%(prog)s [NAME | --layers | --schema] [options]"
    parser.add_argument("name", metavar="NAME", nargs="?", help="print this spec's JSON")
    either = parser.group("instead of the specs").add_mutually_exclusive_group()
    either.add_argument("--layers", action="store_true", help="list the layer types and their keys")
    either.add_argument("--schema", action="store_true", help="print the JSON Schema of specs")
    output.add_format(parser)


def run(typed: argparse.Namespace) -> int:
    from symcount.readers.spec.library import named

    if typed.name is not None and (typed.layers or typed.schema):
        raise SymcountError(f"--layers and --schema are about all specs; drop {typed.name}")
    if typed.name is not None:
        print(named(typed.name).read_text(encoding="utf-8"), end="")
    elif typed.schema:
        from symcount.readers.spec.schema import json_schema

        output.print_json(json_schema())
    else:
        from symcount.api.listings import LayerTypes, Specs

        output.show(LayerTypes(None) if typed.layers else Specs(None), typed)
    return 0

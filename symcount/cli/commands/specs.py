"""List the built-in architectures, or print one to start your own from.

example:
  symcount specs
  symcount specs resnet50 -o my_resnet.json
  symcount specs --schema -o spec.schema.json
"""

import argparse

from symcount.cli import flags, output
from symcount.errors import SymcountError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [NAME | --layers | --schema] [options]"
    choice = parser.add_mutually_exclusive_group()
    parser.add_argument("name", metavar="NAME", nargs="?", help="print this spec's JSON")
    choice.add_argument("--layers", action="store_true", help="list the layer types and their keys")
    choice.add_argument("--schema", action="store_true", help="print the JSON Schema of specs")
    output.add_format(parser)


def _list_specs(as_json: bool) -> None:
    from symcount.api import load
    from symcount.readers.json_file import read_json
    from symcount.readers.spec.library import built_in
    from symcount.render.library import spec_record, specs_table

    records = [
        spec_record(name, read_json(path)["description"], load(path).count())
        for name, path in built_in().items()
    ]
    if as_json:
        flags.print_json(records)
    else:
        print(specs_table(records))


def _list_layers(as_json: bool) -> None:
    from symcount.readers.spec.schema import layer_types
    from symcount.render.library import layer_list, layer_record

    if as_json:
        flags.print_json(list(map(layer_record, layer_types())))
    else:
        print(layer_list(layer_types()))


def run(options: argparse.Namespace) -> int:
    from symcount.readers.spec.library import named

    if options.name is not None and (options.layers or options.schema):
        raise SymcountError(f"--layers and --schema are about all specs; drop {options.name}")
    if options.name is not None:
        print(named(options.name).read_text(encoding="utf-8"), end="")
    elif options.schema:
        from symcount.readers.spec.schema import json_schema

        flags.print_json(json_schema())
    elif options.layers:
        _list_layers(options.format == "json")
    else:
        _list_specs(options.format == "json")
    return 0

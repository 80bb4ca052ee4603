"""Give parameters and MACs as closed forms, with their symbols and conditions.

example:
  symcount formula gpt2
  symcount formula resnet50.onnx --set W=H --form leading
  symcount formula gpt2 --layers --format latex --rename d=d_model
  symcount formula resnet50 gpt2 mlp --format latex
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from symcount.cli import flags, latex_flags, metric_flags, output
from symcount.cli.parser import choice
from symcount.errors import SymcountError

if TYPE_CHECKING:
    from symcount.api.shown_formulas import ShownFormulas


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    parser.usage = "%(prog)s MODEL [MODEL ...] [options]"
    parser.add_argument(
        "others", metavar="MODEL", nargs="*", default=[], help="more, for one table of all"
    )
    output.add_format(parser, "markdown", "latex")
    parser.add_argument(
        "--form",
        **choice("form", ["exact", "smooth", "leading"]),
        help="exact (the default for one model), with rounding dropped, "
        "or the leading order alone (the default for several)",
    )
    parser.add_argument("--layers", action="store_true", help="add the exact formula of each layer")
    metric_flags.add_metrics(parser)
    latex_flags.add_flags(parser)


def _print_one(options: argparse.Namespace, formulas: ShownFormulas) -> None:
    from symcount.ledger.rows import rows
    from symcount.render import formulas as views
    from symcount.render.records import formulas_record

    by = "layer" if options.format == "json" else "module"
    layers = rows(formulas.ledger, by) if options.layers else []
    if options.format == "json":
        flags.print_json(formulas_record(formulas, layers))
    elif options.format == "latex":
        print(formulas.latex(layers=options.layers, **latex_flags.page_of(options)))
    else:
        view = {"text": views.as_text, "markdown": views.as_markdown}
        print(view[options.format](formulas, layers))


def _print_several(options: argparse.Namespace, models: Sequence[ShownFormulas]) -> None:
    from symcount.render import comparison
    from symcount.render.records import formulas_record

    if options.format == "json":
        flags.print_json({"models": list(map(formulas_record, models))})
    elif options.format == "latex":
        print(models[0].latex(*models[1:], **latex_flags.page_of(options)))
    else:
        view = {"text": comparison.as_text, "markdown": comparison.as_markdown}
        print(view[options.format](models))


def run(options: argparse.Namespace) -> int:
    latex_flags.check_flags(options)
    metric_flags.check_flags(options)
    if options.others and options.layers:
        raise SymcountError("--layers is for one model; drop it, or the other models")
    loaded = flags.load_models(options, options.model, *options.others)
    if options.others:
        from symcount.api.outputs import with_own_settings

        loaded = with_own_settings(loaded)
    form = options.form or ("leading" if options.others else "exact")
    setup = metric_flags.setup_of(options)
    models = [model.formula(form, options.metric, **setup) for model in loaded]
    if options.others:
        _print_several(options, models)
    else:
        _print_one(options, models[0])
    return flags.status_of(*(formulas.ledger for formulas in models))

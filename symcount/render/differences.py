"""What changed between two models, for people."""

from symcount.dims import Dim, as_number, symbols_of
from symcount.ledger.rows import typical
from symcount.metrics.registry import METRICS
from symcount.planning.results import Change, Difference
from symcount.render import text
from symcount.render.amounts import amount, roles_of
from symcount.render.formulas import LEGEND, Equation, equation_lines
from symcount.render.ledger import remarks

_MOST_ROWS = 40
_LONGEST_NAME = 60
_MOST_TERMS = 12  # in a ratio that is still worth reading


def _cell(metric: str, size: Dim) -> str:
    written = amount(metric, size)
    return written if len(written) < 40 else f"depends on {', '.join(sorted(symbols_of(size)))}"


def _signed(metric: str, change: Dim) -> str:
    number = as_number(change)
    if number is None or number == 0:
        return _cell(metric, change) if number is None else ""
    return ("+" if number > 0 else "−") + amount(metric, change if number > 0 else -change)


def totals_table(difference: Difference) -> tuple[list[str], list[list[str]], str]:
    rows = []
    for metric, before in difference.before.items():
        after = difference.after[metric]
        old, new = as_number(before), as_number(after)
        factor = f"×{float(new / old):.4g}" if old and new is not None else ""
        change = _signed(metric, after - before) or "0"
        rows.append(
            [METRICS[metric].title, _cell(metric, before), _cell(metric, after), change, factor]
        )
    names = [text.short_title(ledger.network.name) for ledger in difference.ledgers]
    names = names if names[0] != names[1] else ["A", "B"]
    return ["", *names, "Change", "Ratio"], rows, "<>>>>"


def difference_equations(difference: Difference) -> list[Equation]:
    shown = []
    for metric, change in difference.difference.items():
        title, ratio = METRICS[metric].title, difference.ratio.get(metric)
        if symbols_of(change.size):
            shown.append(Equation(f"{title} change", "=", change.form))
            if ratio and len(getattr(ratio.size, "terms", ())) <= _MOST_TERMS:
                shown.append(Equation(f"{title} ratio", "=", ratio.form))
    return shown


def layer_table(difference: Difference) -> tuple[list[str], list[list[str]], str]:
    """The largest changes, in graph order. There must be one."""
    layers = difference.layers
    metrics = [metric for metric in layers[0].before if metric != "weights"]
    wholes = {
        m: max(typical(difference.before[m]), typical(difference.after[m]), 1) for m in metrics
    }

    def weight(change: Change) -> float:
        return sum(abs(typical(change.after[m] - change.before[m])) / wholes[m] for m in metrics)

    largest = sorted(range(len(layers)), key=lambda n: -weight(layers[n]))[:_MOST_ROWS]
    rows = [
        [kind, text.shortened(name, _LONGEST_NAME), op]
        + [_signed(metric, after[metric] - before[metric]) for metric in metrics]
        for kind, name, op, before, after in (layers[n] for n in sorted(largest))
    ]
    header = ["", "Layer", "Op", *(METRICS[metric].title for metric in metrics)]
    return text.without_empty_columns(header, rows, "<<<" + ">" * len(metrics))


def _layer_lines(difference: Difference) -> list[str]:
    if not difference.layers:
        return [f"All {difference.unchanged:,} layers are alike."]
    more = max(len(difference.layers) - _MOST_ROWS, 0)
    tail = f"{more:,} smaller changes are in --format csv. " if more else ""
    table = text.table(*layer_table(difference))
    return [*table, f"{tail}Layers alike: {difference.unchanged:,}."]


def as_text(difference: Difference) -> str:
    shown = difference_equations(difference)
    legend = [
        [name, "" if info.value is None else text.size_value(info.value), info.role, info.meaning]
        for name, info in difference.symbols.items()
    ]
    notes = (*difference.notes, *(line for own in difference.ledgers for line in remarks(own)))
    return text.paragraphs(
        [
            text.table(*totals_table(difference)),
            equation_lines(shown, roles_of(difference.symbols)) if shown else [],
            text.table(LEGEND, legend, "<><<") if shown else [],
            _layer_lines(difference),
            list(map(text.wrapped, dict.fromkeys(notes))),
        ]
    )


def as_csv(difference: Difference) -> str:
    metrics = [metric for metric in difference.before if METRICS[metric].by_layer]
    header = ["change", "name", "op", *(f"{m}_{side}" for m in metrics for side in ("a", "b"))]
    rows = (
        [kind, name, op, *(side[metric] for metric in metrics for side in (before, after))]
        for kind, name, op, before, after in difference.layers
    )
    return text.csv_table(header, rows)

"""Lifting as much of an export as still gives the export's own count."""

from collections.abc import Iterator
from itertools import product

from symcount.dims import Condition, Constraints, substitute, symbol, symbols_of
from symcount.dims.forms import INPUT_ROLES
from symcount.dims.substitution import coefficients
from symcount.errors import SymcountError, UnknownNameError
from symcount.graph import Network
from symcount.infer.interpreter import BUGS, trace
from symcount.ledger.ledger import Ledger
from symcount.ledger.selectors import node_matcher
from symcount.lift.depth.rerolling import Rolled, roll
from symcount.lift.fold import Folded, fold
from symcount.lift.generalize import Reach, generalize
from symcount.lift.options import LiftOptions
from symcount.ops import UndeterminedError

_REACHES = [Reach(*flags) for flags in product((True, False), repeat=3)]
_UNLIFTABLE = (SymcountError, UndeterminedError)


def _checked(lifted: Network, plain: Ledger) -> Ledger:
    """The lift's ledger, if it gives back the export at its own size and holds when grown."""
    ledger = Ledger(lifted, trace(lifted.graph))
    values = {name: s.value for name, s in lifted.symbols.items() if s.value is not None}
    for metric in ("params", "frozen", "macs"):
        mine, theirs = getattr(ledger.totals, metric), getattr(plain.totals, metric)
        if substitute(mine, values) != theirs or ledger.uncounted:
            raise SymcountError(f"the result's {metric} differ from the export's")
    grown = {n: 2 * v for n, v in values.items() if lifted.symbols[n].role in ("width", "depth")}
    for point, where in ((values, "at the export's own size"), (values | grown, "when grown")):
        if broken := ledger.conditions.broken(point):
            raise SymcountError(f"the result needs {broken[0]}, and so fails {where}")
    for name in values:
        if lifted.symbols[name].role == "batch":
            line = coefficients(ledger.totals.macs, name)
            if line is None or not set(line) <= {0, 1} or name in symbols_of(ledger.totals.params):
                raise SymcountError("the first axis is not a batch")
    return ledger


def _rollings(folded: Folded, options: LiftOptions) -> Iterator[Rolled]:
    is_excluded = node_matcher(options.not_repeated, folded.graph.nodes, "layer")
    rolled = roll(folded, is_excluded)
    yield rolled
    growing = {node.outputs[0] for depth in rolled.depths if depth.grows for node in depth.nodes}
    if growing:
        rest = roll(folded, lambda node: is_excluded(node) or node.outputs[0] in growing)
        yield rest._replace(
            refused=[*rest.refused, "Blocks that grow did so unevenly: their number stays."]
        )
    if rolled.depths:
        yield Rolled(
            folded.graph, [], {}, ["The like blocks differ after all: their number stays."]
        )


def _with_conditions(lifted: Network, needed: Constraints, exported: Constraints) -> Network:
    """Add what the export needs of its open axes in nodes that were folded or rewritten.

    Also say "112 divides H" for a static axis that must meet many intricate conditions.
    """
    values = {name: s.value for name, s in lifted.symbols.items() if s.value is not None}
    kept = set(Constraints(condition.at(values) for condition in needed.raw))
    added = [condition for condition in exported if condition not in kept]
    for name, value in values.items():
        if lifted.symbols[name].role in INPUT_ROLES and isinstance(value, int):
            step = needed.safe_step(name, value) or 1
            added += [Condition(step, "divides", symbol(name))] * (step > 1)
    return lifted._replace(conditions=(*lifted.conditions, *added))


def _attempts(plain: Ledger, options: LiftOptions) -> Network:
    problem: Exception | None = None
    folded = fold(plain)
    for rolled in _rollings(folded, options):
        for reach in _REACHES:
            try:
                lifted = generalize(
                    plain.network, plain.trace.facts, folded.computed, rolled, options, reach
                )
                return _with_conditions(
                    lifted, _checked(lifted, plain).conditions, plain.conditions
                )
            except UnknownNameError:
                raise
            except _UNLIFTABLE as error:
                if isinstance(error.__cause__, BUGS):  # the export itself has passed these rules
                    raise error.__cause__ from None
                problem = problem or error
    raise SymcountError(str(problem)) from problem


def lift(plain: Ledger, options: LiftOptions) -> Network:
    """`plain` is the export's ledger, with its dynamic axes open."""
    problem = "some operators are not counted"
    if not plain.uncounted:
        try:
            return _attempts(plain, options)
        except UnknownNameError:
            raise
        except _UNLIFTABLE as error:
            problem = str(error)
    said = f"Nothing was lifted, so widths, depths and static axes stay numbers: {problem}."
    return plain.network._replace(assumptions=(said,))

"""A ledger as the tree of its modules, in the compact form that ledger.js reads."""

from collections.abc import Sequence

from symcount.dims import Dim, symbols_of
from symcount.ledger.ledger import Ledger, total_cost
from symcount.ledger.rows import Row, rows
from symcount.render.report.program import Program
from symcount.render.text import printable

_DEEPEST = 16  # levels of modules

Entry = list[object]  # name, operator, times, shape, parameters, MACs, the entries inside


def _scope(row: Row) -> tuple[str, ...]:
    return row.layers[0].step.node.scope[:_DEEPEST]


class _Tree:
    def __init__(self, ledger: Ledger, program: Program) -> None:
        self.known = frozenset(ledger.symbols)
        self.program = program

    def _size(self, size: Dim) -> int | str:
        """A size that differs from block to block has no one value, and is shown as written."""
        return self.program.add(size) if symbols_of(size) <= self.known else f"({size})"

    def _entry(self, name: str, inside: Sequence[Row], children: list[Entry]) -> Entry:
        cost, last = total_cost(row.cost for row in inside), inside[-1]
        times = last.times if all(row.times == last.times for row in inside) else 1
        shape = None if last.shape is None else list(map(self._size, last.shape))
        sizes = map(self._size, (cost.params, cost.macs))
        op = "" if children else printable(last.op)
        return [printable(name), op, self._size(times), shape, *sizes, children]

    def _module(self, name: str, inside: list[Row], depth: int) -> Entry:
        """A module that holds just one thing is joined with it."""
        children = self.entries(inside, depth)
        if depth > 1 and not any(map(str.isalpha, name)):  # "3" says less than "layers.3"
            name = ".".join(_scope(inside[0])[depth - 2 : depth])
        if len(children) > 1:
            return self._entry(name, inside, children)
        (only,) = children
        is_own_layer = len(_scope(inside[0])) == depth
        inner = str(only[0]).removeprefix(f"{printable(name)}.")
        return [printable(name) if is_own_layer else f"{printable(name)}.{inner}", *only[1:]]

    def entries(self, inside: Sequence[Row], depth: int) -> list[Entry]:
        groups: dict[str | int, list[Row]] = {}
        for position, row in enumerate(inside):
            scope = _scope(row)
            groups.setdefault(scope[depth] if len(scope) > depth else position, []).append(row)
        return [
            self._module(key, group, depth + 1)
            if isinstance(key, str)
            else self._entry(
                group[0].name.rpartition("/")[2] if depth else group[0].name, group, []
            )
            for key, group in groups.items()
        ]


def tree(ledger: Ledger, program: Program) -> list[Entry]:
    return _Tree(ledger, program).entries(rows(ledger, "layer"), 0)

"""Putting nodes in an order in which they can run."""

from collections.abc import Sequence

from symcount.errors import SymcountError
from symcount.graph.nodes import Node, names_read


def running_order(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """The given order, except that a node comes after those whose outputs it reads."""
    producers = {name: position for position, node in enumerate(nodes) for name in node.outputs}
    read = ((position, name) for position, node in enumerate(nodes) for name in names_read(node))
    if all(producers.get(name, -1) < position for position, name in read):
        return tuple(nodes)
    ordered: list[Node] = []
    placed: dict[int, bool] = {}  # False while a node waits for its inputs
    for start in range(len(nodes)):
        waiting = [] if start in placed else [(start, iter(names_read(nodes[start])))]
        while waiting:
            position, unchecked = waiting[-1]
            placed[position] = False
            for name in unchecked:
                producer = producers.get(name)
                if producer is not None and not placed.get(producer):
                    if producer in placed:
                        raise SymcountError(
                            f"node {nodes[producer].name!r} depends on its own output {name!r}; "
                            "a graph must have no cycle"
                        )
                    waiting.append((producer, iter(names_read(nodes[producer]))))
                    break
            else:
                waiting.pop()
                placed[position] = True
                ordered.append(nodes[position])
    return tuple(ordered)

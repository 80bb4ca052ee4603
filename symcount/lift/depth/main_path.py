"""The path of the data through a folded graph, and the places at which it can be cut."""

from collections.abc import Hashable
from itertools import accumulate

from symcount.graph import Node, Shape, names_read
from symcount.lift.fold import Folded


class Trunk:
    """The nodes that work on learned features, in order. A cut `c` lies just before node `c`.

    Those with parameters or MACs are *layers*. Gap `g` is the cuts between layers `g - 1` and `g`.
    """

    def __init__(self, folded: Folded) -> None:
        self.folded = folded
        self.nodes = [n for n in folded.graph.nodes if not folded.trunk.isdisjoint(n.outputs)]
        self.reads = [names_read(node) for node in self.nodes]
        self.made_at = {name: at for at, node in enumerate(self.nodes) for name in node.outputs}
        self.last_read = {name: at for at, names in enumerate(self.reads) for name in names}
        self.layers = list(filter(self.is_layer, range(len(self.nodes))))
        changes = [0] * (len(self.nodes) + 2)
        for name, made in self.made_at.items():
            changes[made + 1] += 1
            changes[self.last_read.get(name, made) + 1] -= 1
        self.crossing = list(accumulate(changes))  # how many tensors each cut severs
        gaps = range(len(self.layers) + 1)
        self.narrowest = [min(self.crossing[cut] for cut in self._cuts(gap)) for gap in gaps]

    def _cuts(self, gap: int) -> range:
        first = self.layers[gap - 1] + 1 if gap else 0
        return range(first, (self.layers[gap] if gap < len(self.layers) else len(self.nodes)) + 1)

    def has_macs(self, node: Node) -> bool:
        return node.outputs[0] in self.folded.macs

    def has_weights(self, at: int) -> bool:
        return not self.folded.learned.isdisjoint(self.reads[at])

    def is_layer(self, at: int) -> bool:
        return self.has_macs(self.nodes[at]) or self.has_weights(at)

    def is_head(self, at: int) -> bool:
        """A product with weights that nothing reads is in no block, however like one it looks."""
        node = self.nodes[at]
        is_last = not any(name in self.last_read for name in node.outputs)
        return is_last and self.has_weights(at) and self.has_macs(node) and len(node.outputs) == 1

    def shape(self, name: str) -> Shape | None:
        tensor = self.folded.tensors.get(name)
        return tensor.shape if tensor is not None else None

    def _ending(self, cut: int, grows: bool) -> Hashable:
        """What a block that stops at this cut ends with."""
        node = self.nodes[cut - 1]
        return node.op, None if grows else self.shape(node.outputs[0])

    def cut(self, gap: int, like: int | None = None, grows: bool = False) -> int:
        """Where a block starts whose first layer follows this gap: as at cut `like`, if it can."""
        cuts = [cut for cut in self._cuts(gap) if self.crossing[cut] == self.narrowest[gap]]
        ending = like and self._ending(like, grows)
        return max([cut for cut in cuts if like and self._ending(cut, grows) == ending] or cuts)

    def closing_cut(self, gap: int, like: int, grows: bool) -> int:
        """Where a last block ends: as the one before it does at cut `like`, if that can be."""
        most = max(self.narrowest[gap], 1)
        cuts = [cut for cut in self._cuts(gap) if self.crossing[cut] <= most]
        ending = self._ending(like, grows)
        return next((cut for cut in cuts if self._ending(cut, grows) == ending), cuts[0])

    def weight_shapes(self, layer: int) -> list[Shape | None]:
        names = self.reads[self.layers[layer]]
        return [self.shape(name) for name in names if name in self.folded.learned]

    def likeness(self, layer: int, grows: bool) -> Hashable:
        """Equal for layers that do the same job in like blocks, which may be ever wider."""
        node = self.nodes[self.layers[layer]]
        shape = self.shape(node.outputs[0])
        if not self.has_macs(node):
            return node.op, None if grows else shape
        if grows:
            return node.op, shape
        return node.op, shape, self.folded.macs.get(node.outputs[0]), *self.weight_shapes(layer)

"""One block of a stage: its nodes, what it shares with the rest, and its wiring."""

from collections.abc import Hashable, Sequence
from itertools import pairwise

from symcount.graph import Node, names_read
from symcount.lift.depth.main_path import Trunk
from symcount.lift.depth.stages import Stage


class Block:
    def __init__(self, start: int, end: int) -> None:
        self.start, self.end = start, end  # in the trunk
        self.nodes: list[Node] = []  # with those beside the trunk that serve this block alone
        self.private: list[str] = []  # the stored tensors and graph inputs that only it reads
        self.carried: list[str] = []  # what it takes from the block before
        self.shared: set[str] = set()  # what else it reads from outside
        self.codes: dict[str, int] = {}  # equal for tensors that like blocks compute alike
        self.signature: Hashable = None


def cut_into_blocks(trunk: Trunk, stages: Sequence[Stage]) -> list[list[Block]]:
    graph = trunk.folded.graph
    blocks = [[Block(*span) for span in pairwise(stage.cuts)] for stage in stages]
    block_at = {at: b for chain in blocks for b in chain for at in range(b.start, b.end)}
    owners: dict[str, Block | None] = dict.fromkeys(graph.outputs)  # None: not one block's alone
    for node in reversed(graph.nodes):
        if (at := trunk.made_at.get(node.outputs[0])) is not None:
            owner = block_at.get(at)
        else:
            users = {owners[name] for name in node.outputs if name in owners}
            owner = users.pop() if len(users) == 1 else None
        if owner is not None:
            owner.nodes.append(node)
        for name in names_read(node):
            owners[name] = owner if owners.get(name, owner) is owner else None
    for name in (*graph.stored, *graph.inputs):
        if (owner := owners.get(name)) is not None:
            owner.private.append(name)
    codes: dict[Hashable, int] = {}
    for stage, chain in zip(stages, blocks, strict=True):
        for block in chain:
            block.nodes.reverse()
        _find_carried(trunk, chain)
        for block in chain:
            _describe(trunk, block, codes, with_shapes=not stage.grows)
    return blocks


def _without_layers(trunk: Trunk, block: Block) -> set[str]:
    """What a block computes from earlier tensors alone. An exporter shares it with later ones."""
    plain: set[str] = set()
    layered: set[str] = set()
    for at in range(block.start, block.end):
        node = trunk.nodes[at]
        is_plain = not trunk.is_layer(at) and layered.isdisjoint(trunk.reads[at])
        (plain if is_plain else layered).update(node.outputs)
    return plain


def _find_carried(trunk: Trunk, chain: list[Block]) -> None:
    """What a block reads from the trunk is carried, unless the later blocks read it too."""

    def entering(block: Block) -> list[str]:
        names = (name for at in range(block.start, block.end) for name in trunk.reads[at])
        return [n for n in dict.fromkeys(names) if trunk.made_at.get(n, block.start) < block.start]

    first, *later = chain
    read = [entering(block) for block in later]
    hoisted = {name for names in read[1:] for name in names if trunk.made_at[name] < first.end}
    hoisted |= _without_layers(trunk, first)
    earlier = {name for names in read for name in names if trunk.made_at[name] < first.start}
    invariant = earlier | hoisted
    for block, names in zip(chain, (entering(first), *read), strict=True):
        block.carried = [name for name in names if name not in invariant]


def _describe(trunk: Trunk, block: Block, codes: dict[Hashable, int], with_shapes: bool) -> None:
    """Give each tensor a code for how it is computed, so that node order makes no difference."""
    folded, private = trunk.folded, set(block.private)

    def code_of(description: Hashable) -> int:
        return codes.setdefault(description, len(codes))

    def source(name: str) -> int:
        if name in block.codes or not name:
            return block.codes.get(name, -1)
        stored = folded.graph.stored.get(name)
        is_small = stored and stored.tensor.value is not None and name not in folded.learned
        if name in private or is_small:
            shape = trunk.shape(name) if with_shapes else None
            block.codes[name] = code_of((name in folded.learned, shape))
            return block.codes[name]
        block.shared.add(name)
        return code_of(name)

    block.codes.update((name, code_of(slot)) for slot, name in enumerate(block.carried))
    described = []
    for node in block.nodes:
        attrs = tuple(sorted((k, repr(v)) for k, v in node.attrs.items() if k != "group"))
        shape = trunk.shape(node.outputs[0]) if with_shapes else None
        code = code_of((node.op, attrs, shape, *map(source, names_read(node))))
        block.codes.update((name, code_of((code, n))) for n, name in enumerate(node.outputs))
        described.append(code)
    block.signature = tuple(sorted(described))

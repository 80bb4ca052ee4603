"""Pairing the parameters of two models, and explaining those that an exporter changed."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence

from symcount.runtime.verify.inventory import Entry, Inventory, squeezed

_PRODUCTS = ("Conv", "Gemm", "MatMul")


def total_size(entries: Iterable[Entry]) -> int:
    return sum(entry.size for entry in entries)


def _without(entries: Sequence[Entry], gone: Iterable[Entry]) -> list[Entry]:
    identities = set(map(id, gone))
    return [entry for entry in entries if id(entry) not in identities]


def _pairs(
    left: Sequence[Entry], right: Sequence[Entry], by_role: bool
) -> list[tuple[Entry, Entry]]:
    """Entries of one size, in their order."""

    def key(entry: Entry) -> object:
        return entry.key, by_role and entry.role

    waiting: dict[object, deque[Entry]] = {}
    for entry in right:
        waiting.setdefault(key(entry), deque()).append(entry)
    return [(entry, waiting[key(entry)].popleft()) for entry in left if waiting.get(key(entry))]


def _take(entries: Sequence[Entry], sizes: Counter[int]) -> list[Entry]:
    """As many entries of each size as `sizes` allows."""
    left, taken = Counter(sizes), []
    for entry in entries:
        if left[entry.size] > 0:
            left[entry.size] -= 1
            taken.append(entry)
    return taken


def _vectors(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if not entry.is_matrix and not entry.is_batch_norm]


def _matrices(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.is_matrix]


def _share_axes(left: Sequence[Entry], right: Sequence[Entry]) -> bool:
    sizes = {size for entry in right for size in entry.shape}
    return all(not sizes.isdisjoint(entry.shape) for entry in left)


def _is_looked_up(result: Entry, table: Entry, lengths: Sequence[int]) -> bool:
    """The first rows of a table of positions, or a bias for each head from one of offsets."""
    if len(result.shape) == 3:
        return result.shape[1] == result.shape[2] and table.shape[1:] == result.shape[:1]
    is_longer = table.shape[1:] == result.shape[1:] and table.shape[0] > result.shape[0]
    return is_longer and result.shape[0] in lengths


def _is_cut_into(table: Entry, pieces: Sequence[Entry]) -> bool:
    widths = {entry.shape[-1] for entry in (table, *pieces)}
    return len(widths) == 1 and table.size == total_size(pieces)


class Matching:
    """`ours` and `theirs` are what is left unexplained; `adjustments` lead from our total to
    theirs.
    """

    def __init__(self, ours: Inventory, theirs: Inventory) -> None:
        self.ours = [entry for entry in ours.entries if not entry.again]
        self.theirs = [entry for entry in theirs.entries if not entry.again]
        self.our_reuses = [entry for entry in ours.entries if entry.again]
        self.their_reuses = [entry for entry in theirs.entries if entry.again]
        self.adjustments: list[tuple[str, int]] = []
        self.split: list[tuple[Entry, Entry]] = []  # our own tensor, where they use one again
        self.merged: list[tuple[Entry, Entry]] = []
        self.dropped_biases: list[Entry] = []
        self._inventories = ours, theirs
        # Checkpoints of vision transformers hold one, which an export has only if it masks patches.
        mask_tokens = [entry for entry in self.theirs if entry.name.endswith("mask_token")]
        self.theirs = _without(self.theirs, mask_tokens)
        self._pair_in_place()
        self._explain_slices()
        self._pair(by_role=True)
        self._explain_folding()
        self._explain_lookups()
        self._explain_parallel_norms()
        self._explain_fusion(_matrices)
        self._explain_fusion(_vectors)
        self._explain_dropped_biases()
        self._pair(by_role=False)  # a class token may be a weight to one and a bias to the other
        self._explain_mask_tokens(mask_tokens)

    def _remove(self, pairs: Sequence[tuple[Entry, Entry]]) -> None:
        self.ours = _without(self.ours, (ours for ours, _ in pairs))
        self.theirs = _without(self.theirs, (theirs for _, theirs in pairs))

    def _settle(self, reason: str, ours: Sequence[Entry], theirs: Sequence[Entry]) -> None:
        if ours or theirs:
            self.ours, self.theirs = _without(self.ours, ours), _without(self.theirs, theirs)
            self.adjustments.append((reason, total_size(theirs) - total_size(ours)))

    def _pair_in_place(self) -> None:
        """Matrices at the same place go first, so that what is left has the right names."""
        left, right = (_matrices(inventory.entries) for inventory in self._inventories)
        if len(left) == len(right) and self._inventories[1].ledger:
            in_place = zip(left, right, strict=True)
            self._remove(
                [(a, b) for a, b in in_place if a.key == b.key and not (a.again or b.again)]
            )

    def _pair(self, by_role: bool) -> None:
        """Tensors first; then a further use of a tensor may stand for one of the other's."""
        self._remove(_pairs(self.ours, self.theirs, by_role))
        alike = _pairs(self.our_reuses, self.their_reuses, by_role)
        self.our_reuses = _without(self.our_reuses, (ours for ours, _ in alike))
        self.their_reuses = _without(self.their_reuses, (theirs for _, theirs in alike))
        merged = _pairs(self.our_reuses, self.theirs, by_role)
        split = _pairs(self.ours, self.their_reuses, by_role)
        self.merged += merged
        self.split += split
        self.our_reuses = _without(self.our_reuses, (ours for ours, _ in merged))
        self.their_reuses = _without(self.their_reuses, (theirs for _, theirs in split))
        self._settle("equal tensors that are stored once here", [], [b for _, b in merged])
        self._settle("shared or tied tensors that are stored twice here", [a for a, _ in split], [])

    def _explain_folding(self) -> None:
        """A folded BatchNorm leaves a bias in the layer before it, or a Mul and an Add."""
        our_norms = [entry for entry in self.ours if entry.is_batch_norm]
        their_norms = [entry for entry in self.theirs if entry.is_batch_norm]
        ours, theirs = self._inventories
        if gone := self._foldable(their_norms, ours):
            gained = _take(_vectors(self.ours), Counter(entry.size for entry in gone))
            self._settle("BatchNorm folded into the layers before it", gained, gone)
        if gone := self._foldable(our_norms, theirs):
            gained = _take(_vectors(self.theirs), Counter(entry.size for entry in gone))
            self._settle("BatchNorm that only the other has folded", gone, gained)

    @staticmethod
    def _foldable(norms: Sequence[Entry], other: Inventory) -> list[Entry]:
        """Two tensors for each layer of that width which could have taken them in."""
        is_silent = _drops_zero_biases(other)  # a fresh BatchNorm folds to a bias of zeros
        hosts = Counter(entry.size for entry in _vectors(other.entries))
        if is_silent:
            kernels = (entry for entry in _matrices(other.entries) if entry.op in _PRODUCTS)
            hosts |= Counter(entry.shape[0] for entry in kernels)
        return _take(norms, hosts + hosts)

    def _explain_slices(self) -> None:
        """To resize a table of positions, a model cuts off the rows of its class tokens first."""
        by_node: dict[str, list[Entry]] = {}
        for entry in self.ours:
            if entry.op == "Add" and entry.shape:
                by_node.setdefault(entry.node, []).append(entry)
        for pieces in (pieces for pieces in by_node.values() if len(pieces) > 1):
            tables = (entry for entry in _matrices(self.theirs) if entry.op not in _PRODUCTS)
            if table := next((table for table in tables if _is_cut_into(table, pieces)), None):
                self._settle("a position table that is stored in pieces here", pieces, [table])

    def _explain_mask_tokens(self, tokens: Sequence[Entry]) -> None:
        used = _pairs(self.ours, tokens, by_role=False)
        self._remove(used)
        unused = _without(tokens, (token for _, token in used))
        self._settle("a mask token, which only pre-training uses", [], unused)

    def _explain_lookups(self) -> None:
        """At static sizes an exporter looks positions up in their table, and keeps the result."""
        ledger = self._inventories[0].ledger
        lengths = squeezed([n for s in ledger.inputs.values() for n in s or ()] if ledger else ())
        folded: list[Entry] = []
        tables = [entry for entry in _matrices(self.theirs) if entry.op not in _PRODUCTS]
        unused = list(tables)
        for ours in (entry for entry in _matrices(self.ours) if entry.op == "Add"):
            table = next((t for t in unused if _is_looked_up(ours, t, lengths)), None)
            is_blank_bias = len(ours.shape) == 3 and set(ours.shape[1:]) <= set(lengths)
            if table or is_blank_bias:
                folded.append(ours)
                unused = _without(unused, [table] if table else [])
        self._settle("position tables looked up at export", folded, _without(tables, unused))

    def _explain_parallel_norms(self) -> None:
        """Two norms of one input become one node while their weights are equal."""
        ours, theirs = self._inventories
        if theirs.ledger and self.merged and _drops_zero_biases(ours):
            norms = (one for one in theirs.ledger.layers if "Norm" in one.step.node.op)
            by_input = {one.step.inputs[0]: one.name for one in reversed(list(norms))}
            firsts = set(by_input.values())
            twins = (e for e in theirs.entries if "Norm" in e.op and e.node not in firsts)
            gone = _take(_vectors(self.theirs), Counter(entry.size for entry in twins))
            self._settle("equal norms of one input, which run once here", [], gone)

    def _explain_fusion(self, kind: Callable[[Iterable[Entry]], list[Entry]]) -> None:
        """The same elements in fewer tensors: q, k and v in one, or all experts stacked."""
        ours, theirs = kind(self.ours), kind(self.theirs)
        if kind is _vectors:  # a packed bias may be equal to others, and so be stored once
            spare = kind(self.our_reuses) if total_size(ours) < total_size(theirs) else []
            if spare and total_size(theirs) == total_size(ours) + total_size(spare):
                self._settle("equal tensors that are fused, and stored once here", ours, theirs)
                return
        sizes = [sorted(entry.size for entry in side) for side in (ours, theirs)]
        is_regrouped = len(ours) != len(theirs) or sizes[0] == sizes[1]
        fits = kind is _vectors or (_share_axes(ours, theirs) and _share_axes(theirs, ours))
        if total_size(ours) == total_size(theirs) and is_regrouped and fits:
            what = "weights" if kind is _matrices else "biases"
            self._settle(f"{what} that are fused or split differently", ours, theirs)

    def _explain_dropped_biases(self) -> None:
        ours = self._inventories[0]
        if _drops_zero_biases(ours):
            biased = {entry.node for entry in ours.entries if entry.role == "bias"}
            bare = (e for e in ours.entries if e.op in ("Conv", "Gemm") and e.node not in biased)
            widths = Counter(size for entry in bare for size in set(entry.shape[:2]))
            lost = [entry for entry in _vectors(self.theirs) if entry.role == "bias"]
            self.dropped_biases = _take(lost, widths)
            self._settle("biases that the exporter drops if all zero", [], self.dropped_biases)


def _drops_zero_biases(inventory: Inventory) -> bool:
    """PyTorch's dynamo exporter does, and it names its nodes `node_…`."""
    is_pytorch = inventory.ledger and inventory.ledger.network.producer.startswith("pytorch")
    return bool(is_pytorch) and any(entry.node.startswith("node_") for entry in inventory.entries)

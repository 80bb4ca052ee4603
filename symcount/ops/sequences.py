"""Sequences and optionals. An optional is what it holds, or `ABSENT`."""

from collections.abc import Sequence

from symcount.dims import Dim, divide_exactly, require_equal
from symcount.graph import Shape, Tensor
from symcount.graph.dtypes import from_code
from symcount.graph.roles import Role
from symcount.ops.common.shapes import axis_in, require_shape, with_size
from symcount.ops.registry import UndeterminedError, rule
from symcount.ops.slicing import concat
from symcount.ops.traits import SHAPE, Copy, View
from symcount.ops.views import unsqueeze

ABSENT = Tensor((0,), "undefined")
MAX_LISTED = 1024  # items of a sequence that are followed one by one


def listed(items: Sequence[Tensor], dtype: str) -> Tensor:
    alike = items[0].shape if len({item.shape for item in items}) == 1 else ()
    return Tensor((len(items), *alike), dtype, items=tuple(items))


def uniform(length: Dim, item: Tensor) -> Tensor:
    return Tensor((length, *item.shape), item.dtype, items=())


def items_of(sequence: Tensor) -> list[Tensor] | None:
    """Each item, unless their number is open or large."""
    length = sequence.shape[0]
    if sequence.items or not isinstance(length, int) or length > MAX_LISTED:
        return list(sequence.items or ()) or None
    return [any_item(sequence)] * length


def any_item(sequence: Tensor) -> Tensor:
    if len({item.shape for item in sequence.items or ()}) > 1:
        raise UndeterminedError("the items of its sequence differ in shape")
    return Tensor(sequence.shape[1:], sequence.dtype)


def _index(position: Tensor | None, default: int) -> int | None:
    if position is None:
        return default
    return position.value[0] if position.value and isinstance(position.value[0], int) else None


@rule("SequenceEmpty", trait=Copy())
def sequence_empty(*, dtype: int = 1) -> Tensor:
    return listed((), from_code(dtype))


@rule("SequenceConstruct", trait=Copy())
def sequence_construct(*items: Tensor) -> Tensor:
    return listed(items, items[0].dtype)


@rule("SequenceLength", trait=SHAPE)
def sequence_length(sequence: Tensor) -> Tensor:
    return Tensor((), "int64", sequence.shape[:1])


@rule("SequenceAt", trait=Copy(), others={1: Role.INDEX})
def sequence_at(sequence: Tensor, position: Tensor) -> Tensor:
    index = _index(position, 0)
    return sequence.items[index] if sequence.items and index is not None else any_item(sequence)


@rule("SequenceInsert", trait=Copy(), others={2: Role.INDEX})
def sequence_insert(sequence: Tensor, item: Tensor, position: Tensor | None = None) -> Tensor:
    items, index = items_of(sequence), _index(position, MAX_LISTED)
    if items is not None and index is not None and len(items) < MAX_LISTED:
        return listed([*items[:index], item, *items[index:]], item.dtype)
    if sequence.shape[0] != 0:
        require_shape(item, any_item(sequence).shape, "the sizes of a sequence's items")
    return uniform(sequence.shape[0] + 1, item)


@rule("SequenceErase", trait=Copy(), others={1: Role.INDEX})
def sequence_erase(sequence: Tensor, position: Tensor | None = None) -> Tensor:
    items, index = items_of(sequence), _index(position, -1)
    if items is None or index is None:
        return uniform(sequence.shape[0] - 1, any_item(sequence))
    del items[index]
    return listed(items, sequence.dtype)


@rule("SplitToSequence", trait=Copy(), others={1: Role.CONSTANT})
def split_to_sequence(
    x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> Tensor:
    axis = axis_in(x.rank, axis)
    size = x.shape[axis]
    if split is None or (split.rank == 0 and split.value == (1,)):  # as the runtime has it
        shape = (*x.shape[:axis], *[1] * bool(keepdims), *x.shape[axis + 1 :])
        return uniform(size, Tensor(shape, x.dtype))
    if split.value is None:
        raise UndeterminedError("its split input depends on data")
    lengths: Shape = split.value  # type: ignore[assignment]
    if split.rank == 0:
        (chunk,) = lengths
        whole, rest = size // chunk, size % chunk
        if not (isinstance(whole, int) and whole < MAX_LISTED and isinstance(rest, int)):
            part = Tensor(with_size(x.shape, axis, chunk), x.dtype)
            return uniform(divide_exactly(size, chunk, "equal parts"), part)
        lengths = (*[chunk] * whole, *[rest] * bool(rest))
    require_equal(size, sum(lengths), "an axis and the sum of its parts")
    return listed([Tensor(with_size(x.shape, axis, n), x.dtype) for n in lengths], x.dtype)


@rule("ConcatFromSequence", trait=Copy("concat"))
def concat_from_sequence(sequence: Tensor, *, axis: int, new_axis: int = 0) -> Tensor:
    parts = list(sequence.items or [any_item(sequence)])
    if new_axis:
        parts = [unsqueeze(part, axes=(axis,)) for part in parts]
    if sequence.items:
        return concat(*parts, axis=axis)
    shape, axis = parts[0].shape, axis_in(parts[0].rank, axis)
    return Tensor(with_size(shape, axis, shape[axis] * sequence.shape[0]), sequence.dtype)


@rule("Optional", "OptionalGetElement", trait=View("identity"))
def optional(x: Tensor = ABSENT) -> Tensor:
    return x


@rule("OptionalHasElement", trait=SHAPE)
def has_element(x: Tensor = ABSENT) -> Tensor:
    """An input with a shape is taken to be there, since it is being counted."""
    return Tensor((), "bool", (int(x != ABSENT),))

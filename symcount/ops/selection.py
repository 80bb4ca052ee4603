"""Operators whose output is as long as the data decides. Each such size becomes a symbol."""

from symcount.dims import Dim, data_size, symbols_of
from symcount.graph import Scalar, Tensor
from symcount.graph.roles import Role
from symcount.ops.common.elements import select, small_shape
from symcount.ops.common.shapes import axis_in, known_ints, require_rank, require_shape, with_size
from symcount.ops.registry import MICROSOFT, Result, rule
from symcount.ops.traits import Copy, Other


def _numbers(x: Tensor) -> tuple[Scalar, ...] | None:
    """The elements, if they and their number are all known."""
    are_numbers = small_shape(x.shape) is not None and not symbols_of(*x.value or ())
    return x.value if are_numbers else None


def _true_elements(x: Tensor) -> int | None:
    elements = _numbers(x)
    return None if elements is None else sum(map(bool, elements))


@rule("NonZero", others={0: Role.MASK}, trait=Other("nonzero"))
def non_zero(x: Tensor) -> Tensor:
    found: Dim | None = _true_elements(x)
    if found is None:
        found = data_size("nonzero", "elements that are not zero")
    shape = (max(x.rank, 1), found)
    if x.rank == 1 and x.value is not None and _numbers(x) is not None:
        return Tensor(shape, "int64", tuple(n for n, element in enumerate(x.value) if element))
    return Tensor(shape, "int64")


@rule("Compress", others={1: Role.MASK}, trait=Copy())
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Result:
    kept: Dim | None = _true_elements(condition)
    if kept is None:
        kept = data_size("kept", "slices that a condition keeps")
    return Result((kept,) if axis is None else with_size(x.shape, axis_in(x.rank, axis), kept))


def _distinct(x: Tensor, axis: int | None) -> Dim:
    if (elements := _numbers(x)) is None:
        return data_size("unique", "distinct elements or slices")
    if axis is None:
        return len({repr(element + 0) for element in elements})  # NaNs are one, and so are ±0
    (length,) = known_ints(x.shape[axis : axis + 1], "first")
    return len({select(x, with_size(x.shape, axis, 1), {axis: [n]}).value for n in range(length)})


@rule("Unique", others={0: Role.CONSTANT}, trait=Other("selection"))
def unique(x: Tensor, *, axis: int | None = None) -> Result:
    axis = None if axis is None else axis_in(x.rank, axis)
    found = _distinct(x, axis)
    each = Tensor((found,), "int64")
    inverse = Tensor((x.size if axis is None else x.shape[axis],), "int64")
    return Result(
        (found,) if axis is None else with_size(x.shape, axis, found), each, inverse, each
    )


@rule("Unique", domain=MICROSOFT, others={0: Role.CONSTANT}, trait=Other("selection"))
def unique_in_order(x: Tensor) -> Result:
    values, _, inverse, counts = unique(x).outputs
    return Result(values, inverse, counts)


@rule("NonMaxSuppression", others=dict.fromkeys(range(5), Role.CONSTANT), trait=Other("selection"))
def non_max_suppression(boxes: Tensor, scores: Tensor, *limits: Tensor | None) -> Tensor:
    batch, _, count = require_rank(scores, 3)
    require_shape(boxes, (batch, count, 4), "the sizes of the boxes and their scores")
    keeps_none = not limits or limits[0] is None or limits[0].value == (0,)
    return Tensor((0 if keeps_none else data_size("boxes", "boxes that are kept"), 3), "int64")


@rule("StringSplit", trait=Other("text"))
def string_split(x: Tensor) -> Result:
    parts = 0 if x.size == 0 else data_size("most_parts", "the most parts of one string")
    return Result((*x.shape, parts), Tensor(x.shape, "int64"))


@rule("StringNormalizer", trait=Other("text"))
def string_normalizer(x: Tensor, *, stopwords: tuple[str, ...] = ()) -> Result:
    if not stopwords:
        return Result(x.shape)
    return Result((*x.shape[:-1], data_size("kept_words", "words that are not stop words", 1)))


@rule("Tokenizer", domain=MICROSOFT, trait=Other("text"))
def tokenizer(x: Tensor) -> Result:
    return Result((*x.shape, data_size("most_tokens", "the most tokens of one string")))


@rule("ImageDecoder", trait=Other("decoding", None))
def image_decoder(x: Tensor, *, pixel_format: str = "RGB") -> Tensor:
    size = (data_size(f"decoded_{side}", f"an image's {side}", 1) for side in ("height", "width"))
    return Tensor((*size, 1 if pixel_format == "Grayscale" else 3), "uint8")

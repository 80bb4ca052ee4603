"""Matrix products."""

from collections import Counter

from symcount.dims import Dim, prod, ratio, require_equal
from symcount.errors import SizeError
from symcount.graph import Tensor
from symcount.graph.roles import Role
from symcount.ops.common.shapes import broadcast, require_rank, require_shape
from symcount.ops.registry import Result, rule
from symcount.ops.traits import MULTIPLY, Contraction, Other, Reduction, Trait, View


@rule("MatMul", weights=(0, 1), trait=Contraction())
def matmul(a: Tensor, b: Tensor) -> Result:
    summed = require_equal(a.shape[-1], b.shape[-2:][0], "the inner sizes of a matrix product")
    columns = b.shape[-1:] if b.rank > 1 else ()
    shape = (*broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns)
    return Result(
        shape, macs=prod(shape) * summed, summed=summed, trait=Contraction(columns=prod(columns))
    )


@rule("Gemm", weights=(0, 1), biases=2, trait=Contraction())
def gemm(
    a: Tensor, b: Tensor, c: Tensor | None = None, *, transA: int = 0, transB: int = 0
) -> Result:
    *rows, inner = (*a.shape[:-2], *a.shape[-2:][::-1]) if transA else a.shape
    depth, columns = require_rank(b, 2)[:: -1 if transB else 1]
    summed = require_equal(inner, depth, "the inner sizes of a matrix product")
    shape = broadcast((*rows, columns), c.shape if c else ())
    return Result(
        shape, macs=prod(shape) * summed, summed=summed, trait=Contraction(columns=columns)
    )


def _labels(term: str, rank: int) -> list[str | int]:
    """One label for each axis; those under an ellipsis are numbered from its right end."""
    head, ellipsis, tail = term.partition("...")
    hidden = rank - len(head) - len(tail)
    if hidden < 0 or (hidden and not ellipsis):
        raise SizeError(f"the Einsum term {term!r} does not fit an input with {rank} axes")
    return [*head, *range(-hidden, 0), *tail]


@rule("Einsum", weights=range(8), trait=Contraction())
def einsum(*inputs: Tensor, equation: str) -> Result:
    """Operands are multiplied from left to right; a label is summed once nothing later needs it."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = [_labels(term, x.rank) for term, x in zip(left.split(","), inputs, strict=True)]
    sizes: dict[str | int, Dim] = {}
    for term, x in zip(terms, inputs, strict=True):
        for label, size in zip(term, x.shape, strict=True):
            (sizes[label],) = broadcast((sizes.get(label, 1),), (size,))
    if not arrow:
        uses = Counter(left.replace("...", "").replace(",", ""))
        right = "..." + "".join(sorted(label for label in uses if uses[label] == 1))
    hidden = sum(isinstance(label, int) for label in sizes) if "..." in right else 0
    result = _labels(right, len(right.replace("...", "")) + hidden)
    macs: Dim = 0
    summed: Dim = 1
    held = set(terms[0])
    for position, term in enumerate(terms[1:], 2):
        held |= set(term)
        needed = {*result, *(label for later in terms[position:] for label in later)}
        if held - needed:
            macs += prod(sizes[label] for label in held)
            summed = prod(sizes[label] for label in held - needed)
        held &= needed
    trait: Trait = Contraction(tuple(range(len(inputs))))
    if macs == 0:
        trait = MULTIPLY if len(inputs) > 1 else Reduction("sum")
        trait = View("transpose") if len(inputs) == 1 and len(terms[0]) == len(result) else trait
    return Result(tuple(sizes[label] for label in result), macs=macs, summed=summed, trait=trait)


@rule("GroupedMatMul", weights=1, biases=3, others={2: Role.INDEX}, trait=Contraction())
def grouped_matmul(
    x: Tensor, w: Tensor, chosen: Tensor, bias: Tensor | None = None, *, transB: int = 0
) -> Result:
    (rows, inner), (tokens, each) = require_rank(x, 2), require_rank(chosen, 2)
    groups, (depth, columns) = w.shape[0], require_rank(w, 3)[1:][:: -1 if transB else 1]
    summed = require_equal(inner, depth, "the inner sizes of a matrix product")
    require_shape(bias, (groups, columns), "outputs and biases")
    shape = (require_equal(rows, tokens, "tokens and their groups"), each, columns)
    active = ratio(each, groups) if groups != 0 else 1
    trait = Contraction(columns=columns)
    return Result(shape, macs=prod(shape) * summed, summed=summed, active=active, trait=trait)


@rule("Det", trait=Other("linear algebra", None))
def determinant(x: Tensor) -> Result:
    require_equal(x.shape[-2], x.shape[-1], "the sides of a square matrix")
    return Result(x.shape[:-2])

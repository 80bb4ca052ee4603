"""Expressions as people type them, read into sizes. The text is parsed, never evaluated."""

import ast
import warnings
from collections.abc import Callable, Mapping
from fractions import Fraction

from symcount.dims.bounds import maximum, minimum, power
from symcount.dims.expr import Dim, ceiling, check_magnitude, floor, from_number, ratio
from symcount.errors import SymcountError, unknown_name

MAX_LENGTH = 1000
_SPELLINGS = str.maketrans({"×": "*", "·": "*", "−": "-", "^": "**", "\u00a0": " ", "\n": " "})


def _floor_divide(dividend: Dim, divisor: Dim) -> Dim:
    return floor(ratio(dividend, divisor))


def _remainder(dividend: Dim, divisor: Dim) -> Dim:
    return dividend - divisor * _floor_divide(dividend, divisor)


_OPERATORS: Mapping[type, Callable[[Dim, Dim], Dim]] = {
    ast.Add: lambda a, b: a + b,
    ast.Sub: lambda a, b: a - b,
    ast.Mult: lambda a, b: a * b,
    ast.Div: ratio,
    ast.FloorDiv: _floor_divide,
    ast.Mod: _remainder,
    ast.Pow: power,
}
Functions = Mapping[str, Callable[..., Dim]]
_FUNCTIONS: Functions = {
    "floor": floor,
    "ceil": ceiling,
    "ceiling": ceiling,
    "max": lambda first, *rest: maximum(first, *rest),
    "min": lambda first, *rest: minimum(first, *rest),
    "mod": _remainder,
}


def from_decimal(number: int | float) -> Dim:
    """A number as it was typed: 0.1 is one tenth."""
    try:
        return check_magnitude(from_number(Fraction(repr(number))))
    except ValueError:
        raise SymcountError(f"{number} is not a finite number") from None


def parse(text: str, names: Mapping[str, Dim], functions: Functions | None = None) -> Dim:
    """Read `text`, whose names stand for the sizes in `names`; `functions` adds to the usual."""
    if len(text) > MAX_LENGTH:
        raise SymcountError(f"an expression is over {MAX_LENGTH} characters; name its parts")
    known = {**_FUNCTIONS, **(functions or {})}
    malformed = SymcountError(
        f"cannot read {text!r}; use numbers, symbols, + - * / // % ** and {', '.join(known)}"
    )

    def read(node: ast.expr) -> Dim:
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                return from_decimal(number)
            case ast.Name(id=name):
                if name not in names:
                    raise unknown_name("symbol", name, names)
                return names[name]
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return read(operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return check_magnitude(_OPERATORS[type(op)](read(left), read(right)))
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
                if name.lower() not in known:
                    raise unknown_name("function", name, known)
                return known[name.lower()](*map(read, args))
        raise malformed

    if "#" in text:  # Python's parser would drop the rest as a comment
        raise malformed
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.translate(_SPELLINGS).strip(), mode="eval")
        return read(tree.body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise malformed from None

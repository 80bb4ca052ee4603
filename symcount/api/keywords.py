"""Checking the keywords of a call against the option classes."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike, fspath
from types import UnionType
from typing import SupportsIndex, TypeVar, Union, cast, get_args, get_origin

from symcount.api.options import File, Frame, Names, Option, Size, Symbolic
from symcount.errors import SymcountError, unknown_name
from symcount.graph.binding import Setting

_Group = TypeVar("_Group")
_EXPECTED: Mapping[object, str] = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "a string",
    PathLike: "a path",
    Frame: "a DataFrame",
    Mapping: "a dict",
    Sequence: "a list of strings",
    Iterable: "a tuple of whole numbers",
}


def alternatives(hint: object) -> tuple[object, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def conforms(value: object, hint: object) -> bool:
    """Whether a value has a type. NumPy's numbers are numbers, and True is none."""
    return any(_conforms(value, one) for one in alternatives(hint))


def _conforms(value: object, hint: object) -> bool:
    kind, parts = cast("type", get_origin(hint) or hint), get_args(hint)
    if kind in (int, float, SupportsIndex):
        is_real = kind is float and hasattr(value, "as_integer_ratio")
        return (is_real or hasattr(value, "__index__")) and not isinstance(value, bool)
    if not isinstance(value, kind):
        return False
    if isinstance(value, Mapping):
        return kind is object or (
            kind is Mapping
            and all(isinstance(key, str | Symbolic) for key in value)
            and all(conforms(item, parts[1]) for item in value.values())
        )
    if isinstance(value, list | tuple | bytes) and kind in (Sequence, Iterable):
        return not isinstance(value, bytes) and all(conforms(item, parts[0]) for item in value)
    return True


def wrong_type(name: str, value: object, expected: str) -> SymcountError:
    from reprlib import repr as short

    return SymcountError(f"{name} must be {expected}, not {short(value)}")


def require_suffix(path: File, what: str, *suffixes: str) -> None:
    if not conforms(path, File):
        raise wrong_type("path", path, "a string or a path")
    if not fspath(path).lower().endswith(suffixes):
        listed = " or ".join(filter(None, (", ".join(suffixes[:-1]), suffixes[-1])))
        raise SymcountError(f"{path}: the name of {what} must end in {listed}")


def checked(option: Option, value: object) -> object:
    """The value as the library takes it."""
    keyword, hint, flag = option
    if not conforms(value, hint):
        expected = (_EXPECTED[get_origin(one) or one] for one in alternatives(hint))
        raise wrong_type(keyword, value, " or ".join(expected))
    if flag.choices:
        if str(value).lower() not in flag.choices:
            raise unknown_name(f"value of {option.flag_name}", str(value), flag.choices)
        return str(value).lower()
    if hint == Names:
        return as_names(cast("Names", value))
    return operator.index(cast("int", value)) if hint is int else value


def as_text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong_type(name, value, "a string")
    return value


def as_names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def as_setting(name: str, size: object) -> Setting:
    """A SymPy expression becomes text, which is then read like any other."""
    if type(size) is int:  # the usual case, and a protocol is slow to check
        return size
    if not conforms(size, Size):
        raise wrong_type(name, size, "a number or an expression")
    return str(size) if isinstance(size, Symbolic) else cast("Setting", size)


def as_settings(sizes: object) -> dict[str, Setting]:
    """By name. A key may be a SymPy symbol, or several names, as in "H=W"."""
    if not isinstance(sizes, Mapping):
        raise wrong_type("sizes", sizes, "keywords or a dict")
    return {
        name.strip(): as_setting(str(names), size)
        for names, size in sizes.items()
        for name in str(names).split("=")
    }


def pick(group: Callable[[], _Group], options: Mapping[str, object]) -> _Group:
    """Those of some checked options that are in one class."""
    return cast(
        "_Group", {name: options[name] for name in group.__annotations__ if name in options}
    )

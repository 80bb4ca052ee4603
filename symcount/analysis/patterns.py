"""Choosing stored tensors by a pattern that the user typed."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from symcount.analysis.roles import Use
from symcount.analysis.trace import Value
from symcount.errors import unknown_name


def _names(value: Value, use: Use) -> Iterator[str]:
    """The tensor's name, its layer's, and every run of the modules around either."""
    node = use.step.node if use.step else None
    yield node.name if node else value.name
    for path in (value.name.split("."), node.scope if node else ()):
        for start in range(len(path)):
            yield from (".".join(path[start:end]) for end in range(start + 1, len(path) + 1))


def matching(patterns: Sequence[str], uses: Mapping[Value, Use], kind: str) -> set[Value]:
    """Those that a pattern names; `*` and `?` are wildcards. A pattern must match something."""
    names = {value: set(_names(value, use)) for value, use in uses.items()} if patterns else {}
    every_name = sorted(set().union(*names.values()))
    chosen: set[Value] = set()
    for pattern in patterns:
        hits = {name for name in every_name if name == pattern or fnmatchcase(name, pattern)}
        if not hits:
            raise unknown_name(kind, pattern, every_name)
        chosen |= {value for value, own in names.items() if not hits.isdisjoint(own)}
    return chosen

"""Errors as a Python caller needs them: `--weight-dtype int4` becomes `weight_dtype='int4'`.

Every package words its messages once, with flags. The command prints them as they are.
"""

import re
from functools import cache
from typing import is_typeddict

from symcount.api import options
from symcount.api.options import Option, options_of

# A command line, between backticks or after our own name, is left alone.
_FLAG = re.compile(
    r"`[^`]*`|symcount \w+ --[a-z-]+"
    r"|(?<![^\s(])(?P<flag>--[a-z]+(?:-[a-z]+)*)(?![\w/-]|\.\w)"
    r"(?: (?P<word>'[^']*'|[^\s;()]*[^\s;().,]))?"
)
_NUMBER = re.compile(r"N|…|-?[\d.]+(e\d+)?|'.*'")


@cache
def all_options() -> dict[str, Option]:
    """By flag."""
    groups = filter(is_typeddict, vars(options).values())
    return {one.flag_name: one for group in groups for one in options_of(group).values()}


def _literal(word: str) -> str:
    return word if _NUMBER.fullmatch(word) else repr(word)


def _keyword(found: re.Match[str]) -> str:
    flag, word = found["flag"], found["word"] or ""
    rest = word and " " + with_keywords(word)
    name, equals, value = word.partition("=")
    if flag == "--set":
        return f"{name}={_literal(value)}" if equals else "at()" + rest
    if flag == "--format":
        return f"render({word!r})"
    if (option := all_options().get(flag)) is None:
        return found[0]
    if option.type is bool:
        return f"{option.keyword}={not flag.startswith('--no-')}{rest}"
    if equals and "=" in option.flag.value:
        return f"{option.keyword}={{{name!r}: {_literal(value)}}}"
    is_value = _NUMBER.fullmatch(word) or word in option.flag.choices or re.search(r"\d", word)
    return f"{option.keyword}={_literal(word)}" if is_value else option.keyword + rest


def with_keywords(message: str) -> str:
    return _FLAG.sub(_keyword, message)

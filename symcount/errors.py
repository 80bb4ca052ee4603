"""The one error that users see, and help in wording it."""

from collections.abc import Iterable
from functools import cached_property


class SymcountError(Exception):
    """Bad input. The message names the place and the fix.

    Write a message with the command's flags. The Python API rewords them as keywords.
    """

    status = 2  # with which the command exits

    @cached_property
    def message(self) -> str:
        """As it was raised, and as the command prints it."""
        return str(self)

    def at(self, place: str) -> "SymcountError":
        """The same error, with one more level of place in front."""
        return type(self)(f"{place}: {self.message}")


class SizeError(SymcountError):
    """Sizes that do not fit each other."""


class UnknownNameError(SymcountError):
    """A name that the user typed, and that nothing has."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> SymcountError:
    """An error for a misspelt name, which suggests the nearest."""
    from difflib import get_close_matches

    choices = list(dict.fromkeys(known))
    by_lowercase = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(name.lower(), by_lowercase, n=1):
        fix = f"did you mean {by_lowercase[nearest[0]]!r}?"
    elif choices:
        fix = "choose from " + ", ".join(choices[:20]) + (", …" if len(choices) > 20 else "")
    else:
        fix = "there is none to choose from"
    return UnknownNameError(f"unknown {kind} {name!r}; {fix}")

"""Errors in the user's own Python."""

import traceback
from pathlib import Path

from symcount.errors import SymcountError

_PACKAGE = str(Path(__file__).parents[1])


class UserCodeError(SymcountError):
    """An exception in code that the user named. Its `__cause__` is the exception."""

    @classmethod
    def of(cls, error: BaseException, what: str) -> "UserCodeError":
        """With the last line that ran in the user's files, or failing that in a library's."""
        frames = traceback.extract_tb(error.__traceback__)
        places = [(f.filename, f.lineno, f.line) for f in frames]
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno, error.text))
        places = [p for p in places if not p[0].startswith((_PACKAGE, "<frozen"))]
        outside_torch = [p for p in places if "torch" not in Path(p[0]).parts]
        own = [p for p in outside_torch if "site-packages" not in p[0]]
        said = str(getattr(error, "msg", error)).strip().partition("\n")[0]
        message = f"{what} raised {type(error).__name__}{': ' if said else ''}{said}"
        if not (chosen := own or outside_torch or places):
            return cls(message)
        file, number, line = chosen[-1]
        code = f": {line.strip()}" if line else ""
        return cls(f"{message} ({Path(file).name}, line {number}{code})")

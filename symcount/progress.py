"""One line of progress on a terminal, which is gone when the work is done."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CLEAR = "\r\x1b[K"


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    def show(text: str) -> None:
        if sys.stderr.isatty():
            print(_CLEAR + text, end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        show("")

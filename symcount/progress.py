"""One line of progress on a terminal, which is gone when the work is done."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO, cast

PATIENCE = 1.0  # seconds of silence before a command says that it is at work, and between updates
_CLEAR = "\r\x1b[K"
_activities: dict[object, str] = {}  # what is being done now, outermost first


def _draw(text: str) -> None:
    if sys.stderr.isatty():
        print(_CLEAR + text, end="", file=sys.stderr, flush=True)


@contextmanager
def activity(text: str) -> Iterator[object]:
    """Name a step that may be long; also a decorator. Only `showing_activity` shows it."""
    _activities[key := object()] = text
    try:
        yield key
    finally:
        del _activities[key]


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """For work that reports its own steps, which are shown at once."""

    def show(text: str) -> None:
        _activities[key] = text
        _draw(text)

    with activity("") as key:
        try:
            yield show
        finally:
            show("")


class _Clock:
    """Redraws the line from a thread. It stands for standard output, to stop before an answer."""

    def __init__(self, output: TextIO) -> None:
        import threading

        self._output, self._is_drawn = output, False
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._tick, daemon=True)
        self._thread.start()

    def _tick(self) -> None:
        start = time.monotonic()
        while not self._stopped.wait(PATIENCE):
            innermost = next(filter(None, [*_activities.values()][::-1]), "")
            _draw(f"{innermost} ({time.monotonic() - start:.0f} s)")
            self._is_drawn = True

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        if self._is_drawn:
            self._is_drawn = False
            _draw("")

    def write(self, text: str) -> int:
        self.stop()
        return self._output.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._output, name)


@contextmanager
def showing_activity(title: str) -> Iterator[None]:
    """If the work takes long, show what is being done, or else `title`, and for how long."""
    if not sys.stderr.isatty():
        yield
        return
    clock = _Clock(sys.stdout)
    with activity(title), redirect_stdout(cast("TextIO", clock)):
        try:
            yield
        finally:
            clock.stop()

"""A long command says what it is doing on a terminal, and leaves nothing of that behind."""

import io
import sys
import threading

import pytest

from symcount import progress


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        count = super().write(text)
        self.written.set()
        return count


@pytest.fixture
def terminal(monkeypatch):
    """Call it in the test, since pytest replaces both streams after the fixtures."""

    def opened(patience):
        monkeypatch.setattr(progress, "PATIENCE", patience)
        monkeypatch.setattr(sys, "stderr", screen := Terminal())
        monkeypatch.setattr(sys, "stdout", screen)
        return screen

    return opened


def test_long_work_is_named_and_its_line_is_cleared_before_the_answer(terminal):
    screen = terminal(0.01)
    with progress.activity("lifting"), progress.showing_activity(""):
        assert screen.written.wait(30)
        print("the answer")
    *drawn, last = screen.getvalue().split("\r\x1b[K")
    assert drawn[1].startswith("lifting (")
    assert last == "the answer\n"


def test_quick_work_shows_nothing(terminal):
    screen = terminal(60)
    with progress.showing_activity("symcount count"), progress.activity("reading"):
        print("the answer")
    assert screen.getvalue() == "the answer\n"


def test_a_log_gets_no_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    with progress.showing_activity("symcount count"):
        threading.Event().wait(0.02)
    assert capsys.readouterr() == ("", "")

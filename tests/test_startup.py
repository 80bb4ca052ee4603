"""Speed comes from what a command does not import. These hold that without timing anything."""

import subprocess
import sys

import pytest

from symcount.cli import COMMANDS
from tests.lift.networks import resnet

HEAVY = {"sympy", "numpy", "onnx", "onnxruntime", "matplotlib", "jinja2"}
PROGRAM = """
import sys
from symcount.cli import main
try:
    status = main(sys.argv[1:])
except SystemExit as end:
    status = end.code
print(status, *sys.modules)
"""


def imported_by(*words):
    done = subprocess.run([sys.executable, "-c", PROGRAM, *words], capture_output=True, check=True)
    status, *modules = done.stdout.decode().splitlines()[-1].split()
    assert status == "0"
    return set(modules), done.stdout.decode()


@pytest.mark.parametrize("words", [(), *((name,) for name in COMMANDS)])
def test_help_is_light_and_has_an_example(words):
    modules, printed = imported_by(*words, "--help")
    assert not modules & HEAVY
    assert "example:" in printed


@pytest.mark.parametrize("subcommand", ["count", "formula"])
def test_counting_needs_no_heavy_library(subcommand, saved):
    for model in (saved(resnet()[0]), "gpt2"):
        assert not imported_by(subcommand, model)[0] & HEAVY


def test_a_closed_pipe_ends_quietly():
    words = [sys.executable, "-m", "symcount", "count", "resnet50", "--by", "node"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.close()
        assert child.stderr.read() == b""


def test_ctrl_c_ends_quietly(command, monkeypatch):
    def interrupt(source):
        raise KeyboardInterrupt

    monkeypatch.setattr("symcount.api.model.load", interrupt)
    assert command("count", "gpt2") == (130, "", "")

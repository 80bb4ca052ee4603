"""The command: a thin layer over the Python API."""

from symcount.cli.main import COMMANDS, main

__all__ = ["COMMANDS", "main"]

"""Parameters, MACs and memory of a neural network, as exact closed forms."""

from importlib import import_module

TYPE_CHECKING = False  # importing `typing` would slow `--help`
if TYPE_CHECKING:
    from symcount.api import Model, built_in_specs, load
    from symcount.errors import SymcountError
    from symcount.graph import Tensor
    from symcount.ops import Result, rule

__version__ = "0.1.0"
__all__ = ["Model", "Result", "SymcountError", "Tensor", "built_in_specs", "load", "rule"]

_HOMES = {
    "Model": "api",
    "load": "api",
    "built_in_specs": "api",
    "SymcountError": "errors",
    "Tensor": "graph",
    "Result": "ops",
    "rule": "ops",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'symcount' has no attribute {name!r}")
    return getattr(import_module(f"symcount.{_HOMES[name]}"), name)

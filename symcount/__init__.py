"""Parameters, MACs and memory of a neural network, as exact closed forms.

>>> import symcount
>>> symcount.load("gpt2").count(L=24, d=1024).params
354823168
"""

from importlib import import_module

from symcount.version import __version__ as __version__

TYPE_CHECKING = False  # importing `typing` would slow `--help`
if TYPE_CHECKING:
    from symcount import dims
    from symcount.api import options
    from symcount.api.model import Model, built_in_specs, compute_optimal, fit_loss, load
    from symcount.api.results import (
        Answer,
        Built,
        Comparison,
        Condition,
        Count,
        Difference,
        Formulas,
        Initializer,
        Law,
        Layer,
        Memory,
        Metrics,
        Solved,
        Sweep,
        Timing,
        Totals,
        Verdict,
    )  # fmt: skip
    from symcount.errors import SymcountError
    from symcount.graph import Tensor
    from symcount.ops import Result, rule

__all__ = [
    "Answer", "Built", "Comparison", "Condition", "Count", "Difference", "Formulas", "Initializer",
    "Law", "Layer", "Memory", "Metrics", "Model", "Result", "Solved", "Sweep", "SymcountError",
    "Tensor", "Timing", "Totals", "Verdict", "built_in_specs", "compute_optimal", "dims",
    "fit_loss", "load", "options", "rule",
]  # fmt: skip

_MODULES = {"dims": "dims", "options": "api.options"}
_HOMES = {
    **dict.fromkeys(
        ("Model", "built_in_specs", "compute_optimal", "fit_loss", "load"), "api.model"
    ),
    **dict.fromkeys(("Result", "rule"), "ops"),
    "SymcountError": "errors",
    "Tensor": "graph",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'symcount' has no attribute {name!r}")
    if name in _MODULES:
        return import_module(f"symcount.{_MODULES[name]}")
    return getattr(import_module(f"symcount.{_HOMES.get(name, 'api.results')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

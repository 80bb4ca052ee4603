"""The `onnx` package, imported only when more than its message classes is asked for.

Its import takes longer than all the checks of a small model.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from symcount.readers.onnx.messages import messages

__all__ = ["onnx"]


class _Package:
    def __getattr__(self, name: str) -> object:
        is_message = name.endswith("Proto")
        return getattr(messages() if is_message else import_module("onnx"), name)


if TYPE_CHECKING:
    import onnx
else:
    onnx = _Package()

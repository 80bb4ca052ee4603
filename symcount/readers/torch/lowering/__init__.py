"""ATen operators as ONNX operators. Importing a family registers its lowerings."""

from symcount.readers.torch.lowering import arithmetic, indexing, layers, views  # noqa: F401
from symcount.readers.torch.lowering.registry import LOWERINGS

__all__ = ["LOWERINGS"]

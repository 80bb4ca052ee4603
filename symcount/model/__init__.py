"""The public API. Each module here adds one family of questions to `Model`."""

from typing import Any

from symcount.model.laws import Laws
from symcount.model.outputs import Outputs
from symcount.model.runtime import Runtime
from symcount.readers import read


class Model(Laws, Runtime, Outputs):
    """A network, and the sizes chosen for it. Get one from `load`."""


def load(source: Any) -> Model:
    """Read an ONNX file, a spec, a config, a built-in name, a dict or an `onnx.ModelProto`."""
    return Model(read(source), source)

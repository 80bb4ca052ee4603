"""The public API. Each module here adds one family of questions to `Model`."""

from typing import Any

from symcount.api.laws import Laws
from symcount.api.outputs import Outputs
from symcount.api.runtime import Runtime
from symcount.readers import read
from symcount.readers.spec.library import built_in


class Model(Laws, Runtime, Outputs):
    """A network, and the sizes chosen for it. Get one from `load`."""


def built_in_specs() -> list[str]:
    """The names that `load` takes in place of a file."""
    return list(built_in())


def load(source: Any) -> Model:
    """Read an ONNX file, a spec, a config, a name, hf:ORG/NAME, a dict or an `onnx.ModelProto`."""
    return Model(read(source), source)

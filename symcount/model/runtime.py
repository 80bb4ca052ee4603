"""Building, verifying and timing a model in ONNX Runtime."""

from symcount.model.core import ModelCore


class Runtime(ModelCore):
    pass

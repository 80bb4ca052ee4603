"""ONNX Runtime's own operators, which its optimizers, quantizers and model builder write."""

from symcount.ops.microsoft import (  # noqa: F401  (importing a family registers its rules)
    attention,
    blocked,
    delta_net,
    experts,
    fused,
    norms,
    packed,
    quantized,
    ragged,
)

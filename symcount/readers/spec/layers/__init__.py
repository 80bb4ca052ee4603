"""The layer types that are written in Python, a family to a file. The rest are JSON blocks."""

from symcount.readers.spec.layers import (  # noqa: F401  (importing a family registers it)
    activations,
    attention,
    branches,
    custom,
    dense,
    norms,
    recurrent,
    repeat,
    shapes,
    spatial,
    state_space,
    tokens,
    windows,
)

"""PyTorch modules. Only the files in this package import PyTorch, and this one does not."""

import sys

INSTALL = 'pip install "symcount[torch]"'


def is_module(source: object) -> bool:
    """If PyTorch was never imported, nothing is a module."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(source, torch.nn.Module)

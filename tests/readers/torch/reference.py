"""PyTorch's own figures, from a real run."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode


def parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def macs(module, *inputs):
    """The counter does not see into fused kernels, so they are turned off."""
    with (
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):
        module(*inputs)
    return counter.get_total_flops() // 2

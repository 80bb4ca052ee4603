"""What the comparisons with PyTorch share: counting a module on the meta device."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import symcount
from symcount.constructor_analysis import ConstructorAnalysis


def parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def macs(module, *args, **kwargs):
    torch.backends.mha.set_fastpath_enabled(False)  # the fused paths hide their products
    torch.backends.mkldnn.enabled = False
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module.eval()(*args, **kwargs)
    # Some versions compute rotary angles as a matrix product, which is no layer's work.
    by_module = counter.get_flop_counts()
    angles = sum(
        sum(ops.values()) for name, ops in by_module.items() if name.endswith("rotary_emb")
    )
    return (counter.get_total_flops() - angles) // 2


def traced(keys):
    """A config's model through transformers, also if it has a table."""
    from symcount.readers.torch.transformers_config import ConfigConstructor

    return symcount.Model(ConstructorAnalysis(ConfigConstructor(keys, "config"), keys, ()))


class Tally:
    def __init__(self):
        self.exact = self.total = 0

    def compare(self, case, ours, theirs):
        self.total += 1
        self.exact += ours == theirs
        if ours != theirs:
            print(f"{case}: symcount {ours}, PyTorch {theirs}", flush=True)

    def report(self):
        print(f"{self.exact} of {self.total} exact")
        return 0 if self.exact == self.total else 1

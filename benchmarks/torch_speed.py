"""The CPU time of counting a module, beside fvcore, torchinfo and PyTorch's own counter.

    pip install '.[torch]' torchvision transformers fvcore torchinfo
    python benchmarks/torch_speed.py

Each figure is the best of five calls in one process, on one thread, with the module built before.
"""

import logging
import time

import torch
import torchinfo
import torchvision
import transformers
from fvcore.nn import FlopCountAnalysis
from torch.utils.flop_counter import FlopCounterMode

import symcount


def best(work):
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def flop_counter(module, **inputs):
    with torch.no_grad(), FlopCounterMode(display=False):
        module(**inputs)


def compare(title, ours, **others):
    own = best(ours)
    print(f"{title}: symcount {1000 * own:.0f} ms")
    for name, work in others.items():
        seconds = best(work)
        print(f"  {name}: {1000 * seconds:.0f} ms, {seconds / own:.1f} times as long")


def main():
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    vit, image = torchvision.models.vit_b_16().eval(), torch.zeros(1, 3, 224, 224)
    compare(
        "ViT-B/16",
        lambda: symcount.load(vit, inputs=image).count().macs,
        fvcore=lambda: FlopCountAnalysis(vit, image).total(),
        torchinfo=lambda: torchinfo.summary(vit, input_data=image, verbose=0),
    )
    with torch.device("meta"):
        llama = transformers.LlamaForCausalLM(transformers.LlamaConfig()).eval()
        inputs = {"input_ids": torch.zeros(1, 2048, dtype=torch.long)}
    compare(
        "Llama, 32 blocks, on the meta device",
        lambda: symcount.load(llama, inputs=inputs).count().macs,
        FlopCounterMode=lambda: flop_counter(llama, **inputs),
    )


if __name__ == "__main__":
    main()

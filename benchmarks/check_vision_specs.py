"""Compare the vision specs with torchvision at odd sizes, and at other widths and depths.

pip install torch torchvision && python benchmarks/check_vision_specs.py
"""

import random
import sys

import torch
from against_torch import Tally, macs, parameters
from torchvision import models
from torchvision.models import convnext, efficientnet, mobilenetv3, resnet, vgg

import symcount

ANY_SIZE = """alexnet vgg16 googlenet resnet18 resnet34 resnet50 resnet101 resnet152 densenet121
mobilenet_v2 mobilenet_v3_large mobilenet_v3_small efficientnet_b0 efficientnet_b4 convnext_tiny
swin_t""".split()  # noqa: SIM905
ALPHAS = [0.15, 0.25, 0.35, 0.5, 0.6, 0.75, 0.9, 1.1, 1.25, 1.3, 1.4, 2.0]


def depths(*blocks):
    return {f"L{stage}": n for stage, n in enumerate(blocks, 1)}


def variants(rng):
    """A spec's name, the symbols to set, and the same model in torchvision."""
    for name in ANY_SIZE:
        extra = {"aux_logits": False, "init_weights": False} if name == "googlenet" else {}
        yield name, {"K": 17}, models.get_model(name, num_classes=17, **extra)
    for alpha in ALPHAS:
        yield "mobilenet_v2", {"alpha": alpha}, models.mobilenet_v2(width_mult=alpha)
        for name in ("mobilenet_v3_large", "mobilenet_v3_small"):
            layout = mobilenetv3._mobilenet_v3_conf(name, width_mult=alpha)
            yield name, {"alpha": alpha}, models.MobileNetV3(*layout)
        layout, _ = efficientnet._efficientnet_conf(
            "efficientnet_b0", width_mult=alpha, depth_mult=1.3
        )
        sizes = {"alpha": alpha, **depths(*(stage.num_layers for stage in layout))}
        yield "efficientnet_b0", sizes, models.EfficientNet(layout, 0.2)
    for _ in range(3):
        blocks = [rng.randint(1, 5) for _ in range(4)]
        yield "resnet50", depths(*blocks), models.ResNet(resnet.Bottleneck, blocks)
        yield "resnet18", depths(*blocks), models.ResNet(resnet.BasicBlock, blocks)
        k, d = rng.randint(5, 40), rng.randint(9, 90)
        yield "densenet121", {"k": k, "d": d, **depths(*blocks)}, models.DenseNet(k, blocks, d)
        stages = [
            convnext.CNBlockConfig(d << i, d << (i + 1) if i < 3 else None, n)
            for i, n in enumerate(blocks)
        ]
        yield "convnext_tiny", {"d": d, **depths(*blocks)}, models.ConvNeXt(stages)
        h = rng.randint(1, 4)
        swin = models.SwinTransformer([4, 4], 32 * h, blocks, [h << i for i in range(4)], [7, 7])
        yield "swin_t", {"d": 32 * h, **depths(*blocks)}, swin
    yield "vgg16", depths(1, 1, 2, 2, 2), models.vgg11()
    yield "vgg16", depths(2, 2, 4, 4, 4), models.VGG(vgg.make_layers(vgg.cfgs["E"]))
    for side, h, blocks in ((96, 3, 2), (320, 5, 7)):  # torchvision's ViT takes only squares
        vit = models.VisionTransformer(side, 16, blocks, h, 64 * h, 300)
        yield "vit_b_16", {"H": side, "W": side, "d": 64 * h, "f": 300, "L": blocks}, vit


def main():
    rng, tally = random.Random(0), Tally()
    with torch.device("meta"):
        for name, sizes, module in variants(rng):
            model = symcount.load(name)
            for _ in range(2):
                drawn = {
                    "B": rng.randint(1, 3),
                    "H": rng.randint(64, 333),
                    "W": rng.randint(64, 333),
                }
                point = drawn | sizes
                image = torch.empty(point["B"], 3, point["H"], point["W"])
                ledger = model.count(point)
                theirs = parameters(module), macs(module, image)
                tally.compare(f"{name} {point}", (ledger.params, ledger.macs), theirs)
    return tally.report()


if __name__ == "__main__":
    sys.exit(main())

"""Write sound and faulty PyTorch exports, each beside the finding that `verify` should give.

    python benchmarks/make_exports.py FOLDER    # needs torch, torchvision, transformers, onnxscript
    python benchmarks/verify_exports.py FOLDER

A label holds the expected kind of error (or null) and the flags to pass.
"""

import copy
import json
import sys
from pathlib import Path

import numpy as np
import torch
import torchvision
import transformers as hf
from safetensors.torch import save_model
from torch import nn

FOLDER = Path(sys.argv[1])
IMAGE_AXES = {0: "batch", 2: "height", 3: "width"}
TEXT_AXES = {0: "batch", 1: "sequence"}


def export(name, module, example, axes, dynamo, error=None, flags=(), output_axes=None):
    """The dynamo exporter drops a baked axis itself, so there it is declared afterwards."""
    name = f"{name}-{'dynamo' if dynamo else 'ts'}"
    path = FOLDER / f"{name}.onnx"
    common = {"input_names": ["x"], "output_names": ["y"], "dynamo": dynamo, "verbose": False}
    output_axes = {0: "batch"} if output_axes is None else output_axes
    if dynamo:
        shapes = (dict.fromkeys(axes, torch.export.Dim.AUTO),)
        program = torch.onnx.export(module.eval(), (example,), dynamic_shapes=shapes, **common)
        graph = program.model.graph
        for value, names in ((graph.inputs[0], axes), (graph.outputs[0], output_axes)):
            value.shape = type(value.shape)([names.get(i, n) for i, n in enumerate(value.shape)])
        program.save(path)
    else:
        dynamic = {"x": axes, "y": output_axes}
        torch.onnx.export(module.eval(), (example,), path, dynamic_axes=dynamic, **common)
    (FOLDER / f"{name}.label").write_text(json.dumps({"error": error, "flags": list(flags)}))
    return path.name


class Head(nn.Module):
    def __init__(self, pool, features=8):
        super().__init__()
        self.conv, self.pool, self.fc = nn.Conv2d(3, 8, 3, 2, 1), pool, nn.Linear(features, 5)

    def forward(self, x):
        return self.fc(self.pool(self.conv(x)))


class Text(nn.Module):
    def __init__(self, mix):
        super().__init__()
        self.embed, self.mix, self.fc = nn.Embedding(50, 8), mix, nn.Linear(8, 5)

    def forward(self, x):
        return self.fc(self.mix(self.embed(x)))


class Logits(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        mask = {} if x.is_floating_point() else {"attention_mask": torch.ones_like(x)}
        return self.model(x, **mask).logits


def baked_axes(dynamo):
    image, tokens = torch.rand(2, 3, 12, 20), torch.randint(50, (2, 7))
    resize = nn.functional.interpolate
    pools = {
        "sound-flatten": (lambda x: x.flatten(2).mean(-1), 8),
        "sound-resize": (lambda x: resize(x, size=(4, 4)).flatten(1), 128),
        "batch-absorbed": (lambda x: x.reshape(2, 8, -1).mean(-1), 8),
        "batch-flatten": (lambda x: x.mean((2, 3)).reshape(2, -1), 8),
        "area": (lambda x: x.reshape(x.shape[0], 8, 60).mean(-1), 8),
        "rows": (lambda x: x.reshape(-1, 480), 480),
        "width": (lambda x: x.reshape(x.shape[0], 8, x.shape[2], 10).mean((2, 3)), 8),
    }
    for name, (pool, features) in pools.items():
        error = None if name.startswith("sound") else "baked-axis"
        export(name, Head(pool, features), image, IMAGE_AXES, dynamo, error)
    absorbed = Head(pools["batch-absorbed"][0])
    export("batch-undeclared", absorbed, image, IMAGE_AXES, dynamo, "baked-axis", output_axes={})
    mixes = {
        "sound-heads": lambda x: x + x.reshape(*x.shape[:2], 2, 4).softmax(-1).flatten(2),
        "sequence": lambda x: x + x.reshape(-1, 7, 2, 4).softmax(-1).flatten(2),
        "mask": lambda x: (x @ x.transpose(1, 2) + torch.ones(7, 7).tril().log()).softmax(-1) @ x,
        "slice": lambda x: torch.cat([x[:, :1], x], 1)[:, :7],
        "token": lambda x: torch.cat([torch.ones(2, 1, 8), x], 1)[:, 1:],
    }
    for name, mix in mixes.items():
        error = None if name.startswith("sound") else "baked-axis"
        export(name, Text(mix), tokens, TEXT_AXES, dynamo, error, output_axes=TEXT_AXES)


def transformers(dynamo):
    sizes = {"hidden_size": 16, "num_attention_heads": 4, "num_hidden_layers": 3}
    text = {**sizes, "vocab_size": 90, "use_cache": False, "pad_token_id": 0}
    mlp = {"intermediate_size": 32}
    llama = {**text, **mlp, "num_key_value_heads": 2, "tie_word_embeddings": True}
    families = {
        hf.LlamaForCausalLM: llama,
        hf.Qwen2ForCausalLM: llama,
        hf.GPT2LMHeadModel: {**text, "n_positions": 16},
        hf.BertForMaskedLM: {**text, **mlp},
        hf.ViTForImageClassification: {**sizes, **mlp, "image_size": 16, "patch_size": 4},
    }
    for family, settings in families.items():
        config = family.config_class(**settings, architectures=[family.__name__])
        name, is_image = config.model_type, "image_size" in settings
        example = torch.rand(2, 3, 16, 16) if is_image else torch.randint(90, (2, 7))
        axes = {0: "batch"} if is_image else TEXT_AXES
        model = Logits(family(config)).eval()
        config.to_json_file(FOLDER / f"{name}.json")
        save_model(model, FOLDER / f"{name}-{dynamo}.safetensors")
        np.savez(FOLDER / f"{name}-{dynamo}.npz", x=example, y=model(example).detach())
        against, reference = f"--against={name}.json", f"--reference={name}-{dynamo}.npz"
        checkpoint = f"--against={name}-{dynamo}.safetensors"
        sound = export(name, model, example, axes, dynamo, None, [against, reference])
        label = {"error": None, "flags": [checkpoint], "model": sound}
        (FOLDER / f"{name}-checkpoint-{dynamo}.label").write_text(json.dumps(label))
        spoiled = copy.deepcopy(model)
        matrix = [p for p in spoiled.parameters() if p.ndim == 2][-3]
        matrix.data.mul_(1.2)
        export(f"{name}-drift", spoiled, example, axes, dynamo, "numerical", [f"--against={sound}"])
        changes = [{"num_hidden_layers": 2}, {"num_attention_heads": 2}]
        for change in changes[:1] if dynamo else [*changes, {"tie_word_embeddings": False}]:
            if not (is_image and "tie_word_embeddings" in change):
                other = Logits(family(family.config_class(**settings | change)))
                changed = f"{name}-{next(iter(change))}"
                export(changed, other, example, axes, dynamo, "architecture", [against])


def resnets(dynamo):
    blocks = torchvision.models.resnet.BasicBlock
    for depths, error in (([2, 2, 2, 2], None), ([2, 1, 2, 2], "architecture")):
        model = torchvision.models.ResNet(blocks, depths)
        name, example = f"resnet{2 * sum(depths) + 2}", torch.rand(2, 3, 64, 64)
        export(name, model, example, IMAGE_AXES, dynamo, error, ["--against=resnet18"])


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    FOLDER.mkdir(exist_ok=True)
    for dynamo in (False, True):
        for make in (baked_axes, transformers, resnets):
            make(dynamo)

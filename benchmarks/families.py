"""Architectures from transformers, timm and torchvision, each with a width and a depth knob.

A builder takes a width factor `w` and a number of blocks `n` to add to each repeated stage, and
scales the model as lifting assumes: hidden widths and head counts grow, head sizes stay.
"""

import timm.models as tm
import torch
import torchvision.models as tv
import transformers as hf

VOCABULARY = 500


class Call(torch.nn.Module):
    """A transformers model with positional inputs and one output."""

    def __init__(self, model, *names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def text(model, config, *names, **settings):
    settings = {"vocab_size": VOCABULARY, "pad_token_id": 0, "use_cache": False, **settings}
    built = model(config(attn_implementation="eager", **settings))
    return Call(built, *(names or ("input_ids", "attention_mask")))


def usual(w, n, **more):
    sizes = {"hidden_size": 96 * w, "intermediate_size": 200 * w, "num_attention_heads": 4 * w}
    return {**sizes, "num_hidden_layers": 3 + n, **more}


def seq2seq(w, n):
    sizes = {"layers": 3 + n, "attention_heads": 4 * w, "ffn_dim": 200 * w}
    both = {f"{side}_{key}": v for side in ("encoder", "decoder") for key, v in sizes.items()}
    return {"d_model": 96 * w, **both}


def vision(model, config, **settings):
    return Call(model(config(attn_implementation="eager", **settings)), "pixel_values")


def times(w, *widths):
    return [w * width for width in widths]


def plus(n, *depths):
    return [n + depth for depth in depths]


def vgg(w, n):
    stages = [[width] * (3 + n) + ["M"] for width in times(w, 16, 32, 48)]
    features = tv.vgg.make_layers([layer for stage in stages for layer in stage], batch_norm=True)
    head = torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(48 * w, 10)
    return torch.nn.Sequential(features, *head)


def mnasnet(w, n):
    head = torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(320 * w, 10)
    return torch.nn.Sequential(tv.MNASNet(alpha=float(w)).layers[:14], *head)


def gqa(w, n, **more):
    return usual(w, n, num_key_value_heads=2 * w, **more)


# fmt: off
TEXT = {
    "mistral": lambda w, n: text(hf.MistralForCausalLM, hf.MistralConfig, **gqa(w, n)),
    "qwen3": lambda w, n: text(hf.Qwen3ForCausalLM, hf.Qwen3Config, **gqa(w, n, head_dim=32)),
    "phi3": lambda w, n: text(hf.Phi3ForCausalLM, hf.Phi3Config, **gqa(w, n)),
    "phi": lambda w, n: text(hf.PhiForCausalLM, hf.PhiConfig, **usual(w, n)),
    "gpt_neox": lambda w, n: text(hf.GPTNeoXForCausalLM, hf.GPTNeoXConfig, **usual(w, n, rotary_pct=0.5)),
    "gptj": lambda w, n: text(hf.GPTJForCausalLM, hf.GPTJConfig, n_embd=96 * w, n_head=4 * w, n_layer=3 + n, rotary_dim=8),
    "opt": lambda w, n: text(hf.OPTForCausalLM, hf.OPTConfig, **usual(w, n, ffn_dim=200 * w)),
    "bloom": lambda w, n: text(hf.BloomForCausalLM, hf.BloomConfig, hidden_size=96 * w, n_head=4 * w, n_layer=3 + n),
    "falcon": lambda w, n: text(hf.FalconForCausalLM, hf.FalconConfig, hidden_size=96 * w, num_attention_heads=4 * w, num_hidden_layers=3 + n),
    "distilbert": lambda w, n: text(hf.DistilBertForMaskedLM, hf.DistilBertConfig, dim=96 * w, n_heads=4 * w, hidden_dim=200 * w, n_layers=3 + n),
    "roberta": lambda w, n: text(hf.RobertaForTokenClassification, hf.RobertaConfig, **usual(w, n)),
    "mpnet": lambda w, n: text(hf.MPNetModel, hf.MPNetConfig, **usual(w, n)),
    "deberta": lambda w, n: text(hf.DebertaV2Model, hf.DebertaV2Config, **usual(w, n, relative_attention=True, position_buckets=16, pos_att_type=["p2c", "c2p"])),
    "modernbert": lambda w, n: text(hf.ModernBertModel, hf.ModernBertConfig, **usual(w, 3 * n, num_hidden_layers=7 + 3 * n)),
    "clip_text": lambda w, n: text(hf.CLIPTextModel, hf.CLIPTextConfig, **usual(w, n, max_position_embeddings=128)),
    "bart": lambda w, n: text(hf.BartModel, hf.BartConfig, "input_ids", "decoder_input_ids", **seq2seq(w, n)),
}
IMAGE = {
    "vgg_bn": vgg,
    "se_resnet_d": lambda w, n: tm.ResNet(tm.resnet.Bottleneck, plus(n, 3, 3, 3, 3), channels=times(w, 32, 64, 96, 128), stem_type="deep", stem_width=16 * w, avg_down=True, block_args={"attn_layer": "se"}),
    "res2net": lambda w, n: tm.ResNet(tm.res2net.Bottle2neck, plus(n, 3, 3, 3, 3), channels=times(w, 32, 64, 96, 128), stem_type="deep", stem_width=16 * w, base_width=16, block_args={"scale": 4}),
    "resnet_v2": lambda w, n: tm.ResNetV2(plus(n, 3, 3, 3, 3), channels=times(w, 128, 256, 384, 512), stem_chs=32 * w),
    "mnasnet": mnasnet,
    "convmixer": lambda w, n: tm.ConvMixer(48 * w, 3 + n),
    "poolformer": lambda w, n: tm.MetaFormer(depths=plus(n, 2, 2, 3, 2), dims=times(w, 16, 32, 48, 64), use_mlp_head=False),
    "pvt_v2": lambda w, n: tm.PyramidVisionTransformerV2(depths=plus(n, 2, 2, 2, 2), embed_dims=times(w, 32, 64, 96, 128), num_heads=times(w, 2, 4, 6, 8)),
    "deit": lambda w, n: tm.deit.VisionTransformerDistilled(embed_dim=96 * w, num_heads=3 * w, depth=3 + n),
    "cait": lambda w, n: tm.Cait(embed_dim=96 * w, num_heads=4 * w, depth=3 + n, depth_token_only=2 + n),
    "xcit": lambda w, n: tm.Xcit(embed_dim=96 * w, num_heads=4 * w, depth=3 + n, use_pos_embed=False),
    "gmlp": lambda w, n: tm.MlpMixer(embed_dim=64 * w, num_blocks=3 + n, mlp_ratio=4, block_layer=tm.mlp_mixer.SpatialGatingBlock, mlp_layer=tm.mlp_mixer.GatedMlp),
    "mixer": lambda w, n: tm.MlpMixer(embed_dim=64 * w, num_blocks=3 + n),
    "segformer": lambda w, n: vision(hf.SegformerForSemanticSegmentation, hf.SegformerConfig, depths=plus(n, 2, 2, 2, 2), hidden_sizes=times(w, 32, 64, 96, 128), num_attention_heads=times(w, 1, 2, 3, 4), decoder_hidden_size=48 * w),
    "dinov2": lambda w, n: vision(hf.Dinov2Model, hf.Dinov2Config, **usual(w, n, use_swiglu_ffn=False)),
    "hf_swin": lambda w, n: vision(hf.SwinForImageClassification, hf.SwinConfig, embed_dim=32 * w, depths=plus(2 * n, 2, 2, 2, 2), num_heads=times(w, 2, 4, 8, 16)),
}
# fmt: on
FIXED_RESOLUTION = {"deit", "cait", "gmlp", "mixer", "dinov2", "hf_swin"}

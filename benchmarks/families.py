"""Architectures from transformers, timm and torchvision, each with a width and a depth knob.

A builder takes a width factor `w` and a number of blocks `n` to add to each repeated stage, and
scales the model as lifting assumes: hidden widths and head counts grow, head sizes stay.
"""

from collections.abc import Callable
from typing import NamedTuple

import timm
import timm.models as tm
import torch
import torchvision
import torchvision.models as tv
import transformers as hf
from torch import nn

VOCABULARY = 500


class Family(NamedTuple):
    build: Callable
    inputs: tuple  # each a type and its axes: a number, or a name and the two sizes to try
    depths: Callable  # the blocks in each stage, in the order of the graph, for a given `n`


class Call(nn.Module):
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
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(48 * w, 10)
    return nn.Sequential(features, *head)


def mnasnet(w, n):
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(320 * w, 10)
    return nn.Sequential(tv.MNASNet(alpha=float(w)).layers[:14], *head)


def gqa(w, n, **more):
    return usual(w, n, **{"num_key_value_heads": 2 * w, **more})


def llm(name, w, n, **more):
    config = getattr(hf, f"{name}Config")
    return text(getattr(hf, f"{name}ForCausalLM"), config, **gqa(w, n, **more))


def speech(model, config, w, n, **more):
    front = {"conv_dim": times(w, 32, 48, 64), "conv_kernel": (10, 3, 3), "conv_stride": (5, 4, 4)}
    positions = {"num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
    settings = config(**front, **positions, **usual(w, n, **more))
    return Call(model(settings), "input_values")


def whisper(w, n):
    sizes = {"num_mel_bins": 20, "max_source_positions": 50, "decoder_start_token_id": 1}
    ends = {"bos_token_id": 1, "eos_token_id": 2, **seq2seq(w, n), **sizes}
    inputs = "input_features", "decoder_input_ids"
    return text(hf.WhisperForConditionalGeneration, hf.WhisperConfig, *inputs, **ends)


def clip(w, n):
    towers = {"text_config": usual(w, n, vocab_size=VOCABULARY), "vision_config": usual(w, n)}
    config = hf.CLIPConfig(projection_dim=40 * w, attn_implementation="eager", **towers)
    return Call(hf.CLIPModel(config), "input_ids", "pixel_values")


def efficientnet_v2(w, n):
    e = tv.efficientnet
    fused = [e.FusedMBConvConfig(4, 3, 2, *times(w, a, b), 3 + n) for a, b in ((16, 24), (24, 32))]
    plain = [e.MBConvConfig(4, 3, 2, *times(w, a, b), 3 + n) for a, b in ((32, 48), (48, 64))]
    return e.EfficientNet(fused + plain, 0.1, last_channel=200 * w)


def regnet(w, n):
    widths, depths = times(w, 32, 64, 96), plus(n, 3, 3, 4)
    blocks = tv.regnet.BlockParams(depths, widths, times(w, 8, 8, 8), [1.0] * 3, [2] * 3, 0.25)
    return tv.RegNet(blocks, stem_width=32 * w)


def squeezenet(w, n):
    sizes = ((32, 8, 32, 32), *[(64, 8, 32, 32)] * (2 + n), (64, 16, 48, 48))
    fires = [tv.squeezenet.Fire(*times(w, *fire)) for fire in sizes]
    stem = nn.Conv2d(3, 32 * w, 3, 2), nn.MaxPool2d(3, 2, ceil_mode=True)
    return nn.Sequential(*stem, *fires, nn.Conv2d(96 * w, 10, 1), nn.AdaptiveAvgPool2d(1))


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def edsr(w, n):
    def conv(inputs, outputs):
        return nn.Conv2d(inputs, outputs, 3, padding=1)

    d = 16 * w
    blocks = [Residual(conv(d, d), nn.ReLU(), conv(d, d)) for _ in range(3 + n)]
    up = conv(d, 4 * d), nn.PixelShuffle(2), conv(d, 3)
    return nn.Sequential(conv(3, d), Residual(*blocks, conv(d, d)), *up)


class Pyramid(nn.Module):
    def __init__(self, w, n):
        super().__init__()
        widths = times(w, 16, 24, 32, 48)
        self.body = tm.ResNet(
            tm.resnet.BasicBlock,
            plus(n, 3, 3, 3, 3),
            channels=widths,
            stem_type="deep",
            stem_width=8 * w,
        )
        self.pyramid = torchvision.ops.FeaturePyramidNetwork(widths, 20 * w)
        self.head = nn.Sequential(nn.Conv2d(20 * w, 20 * w, 3), nn.ReLU(), nn.Conv2d(20 * w, 9, 1))

    def forward(self, x):
        features = self.body.forward_intermediates(x, indices=4, intermediates_only=True)
        return [self.head(level) for level in self.pyramid(dict(enumerate(features))).values()]


class Seq2Seq(nn.Module):
    def __init__(self, w, n):
        super().__init__()
        self.embed, self.head = nn.Embedding(VOCABULARY, 64 * w), nn.Linear(64 * w, VOCABULARY)
        self.body = nn.Transformer(64 * w, 4 * w, 2 + n, 3 + n, 100 * w, batch_first=True)

    def forward(self, source, target):
        return self.head(self.body(self.embed(source), self.embed(target)))


class Tagger(nn.Module):
    def __init__(self, w, n):
        super().__init__()
        self.embed, self.head = nn.Embedding(VOCABULARY, 24 * w), nn.Linear(80 * w, 9)
        self.body = nn.LSTM(24 * w, 40 * w, 3 + n, batch_first=True, bidirectional=True)

    def forward(self, ids, mask):
        return self.head(self.body(self.embed(ids))[0]) * mask[..., None]


class WaveNet(nn.Module):
    def __init__(self, w, n):
        super().__init__()
        d, blocks = 16 * w, range(4 + n)
        self.first, self.last = nn.Conv1d(1, d, 1), nn.Conv1d(3 * d, 256, 1)
        self.gates = nn.ModuleList(nn.Conv1d(d, 2 * d, 2, dilation=2**i) for i in blocks)
        self.outs = nn.ModuleList(nn.Conv1d(d, 4 * d, 1) for _ in blocks)

    def forward(self, x):
        x, skips = self.first(x[:, None]), 0
        for gate, out in zip(self.gates, self.outs, strict=True):
            a, b = gate(nn.functional.pad(x, (gate.dilation[0], 0))).chunk(2, 1)
            y = out(a.tanh() * b.sigmoid())
            x, skips = x + y[:, : x.shape[1]], skips + y[:, x.shape[1] :]
        return self.last(skips)


def video(w, n):
    def conv(inputs, outputs, kernel):
        return nn.Conv3d(inputs * w, outputs * w, kernel, padding="same")

    blocks = [
        Residual(conv(8, 18, (1, 3, 3)), nn.ReLU(), conv(18, 8, (3, 1, 1))) for _ in range(2 + n)
    ]
    head = nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(8 * w, 10)
    return nn.Sequential(nn.Conv3d(3, 8 * w, 3, 2), *blocks, *head)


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
    "gemma3": lambda w, n: text(hf.Gemma3ForCausalLM, hf.Gemma3TextConfig, **gqa(w, n, head_dim=32, num_hidden_layers=7 + n)),
    "olmo2": lambda w, n: llm("Olmo2", w, n),
    "starcoder2": lambda w, n: llm("Starcoder2", w, n),
    "stablelm": lambda w, n: llm("StableLm", w, n),
    "deepseek_dense": lambda w, n: llm("DeepseekV3", w, n, num_key_value_heads=4 * w, first_k_dense_replace=9, q_lora_rank=40 * w, kv_lora_rank=20 * w, qk_rope_head_dim=8, qk_nope_head_dim=12, v_head_dim=14),
    "gpt_bigcode": lambda w, n: text(hf.GPTBigCodeForCausalLM, hf.GPTBigCodeConfig, n_embd=96 * w, n_head=4 * w, n_layer=3 + n),
    "gpt_neo": lambda w, n: text(hf.GPTNeoForCausalLM, hf.GPTNeoConfig, hidden_size=96 * w, num_heads=4 * w, num_layers=4 + 2 * n, attention_types=[[["global", "local"], 2 + n]], max_position_embeddings=64),
    "codegen": lambda w, n: text(hf.CodeGenForCausalLM, hf.CodeGenConfig, n_embd=192 * w, n_head=8 * w, n_layer=3 + n, rotary_dim=8),
    "mpt": lambda w, n: text(hf.MptForCausalLM, hf.MptConfig, d_model=96 * w, n_heads=4 * w, n_layers=3 + n, max_seq_len=64),
    "electra": lambda w, n: text(hf.ElectraForMaskedLM, hf.ElectraConfig, **usual(w, n, embedding_size=40 * w)),
    "mobilebert": lambda w, n: text(hf.MobileBertModel, hf.MobileBertConfig, **usual(w, n, embedding_size=40 * w, intra_bottleneck_size=32 * w)),
    "convbert": lambda w, n: text(hf.ConvBertModel, hf.ConvBertConfig, **usual(w, n, embedding_size=96 * w)),
    "squeezebert": lambda w, n: text(hf.SqueezeBertModel, hf.SqueezeBertConfig, **usual(w, n, embedding_size=96 * w)),
    "mt5": lambda w, n: text(hf.MT5ForConditionalGeneration, hf.MT5Config, "input_ids", "decoder_input_ids", d_model=96 * w, d_ff=200 * w, num_heads=3 * w, d_kv=16, num_layers=3 + n, num_decoder_layers=2 + n),
    "nn_transformer": Seq2Seq,
    "bilstm": Tagger,
}
IMAGE = {
    "efficientnet_v2": efficientnet_v2,
    "regnet_y": regnet,
    "squeezenet": squeezenet,
    "edsr": edsr,
    "fpn": Pyramid,
    "maxvit": lambda w, n: tv.MaxVit((224, 224), 32 * w, 7, times(w, 32, 64, 96), plus(n, 3, 3, 3), 16, 0.0),
    "swin_v2": lambda w, n: tv.SwinTransformer([4, 4], 32 * w, plus(2 * n, 2, 2, 4), times(w, 2, 4, 8), [7, 7]),
    "convnext_v2": lambda w, n: tm.ConvNeXt(depths=plus(n, 2, 2, 3, 2), dims=times(w, 16, 32, 48, 64), use_grn=True, ls_init_value=None),
    "beit": lambda w, n: tm.Beit(embed_dim=96 * w, num_heads=4 * w, depth=3 + n, use_rel_pos_bias=True, use_abs_pos_emb=False, init_values=0.1),
    "vit_registers": lambda w, n: tm.VisionTransformer(embed_dim=96 * w, num_heads=3 * w, depth=3 + n, reg_tokens=4, class_token=False, global_pool="map", qk_norm=True),
    "pit": lambda w, n: tm.PoolingVisionTransformer(base_dims=(16, 16, 16), depth=plus(n, 2, 3, 2), heads=times(w, 2, 4, 8)),
    "twins": lambda w, n: tm.Twins(embed_dims=times(w, 32, 64, 96, 128), num_heads=times(w, 2, 4, 6, 8), depths=plus(n, 3, 3, 3, 3)),
    "focalnet": lambda w, n: tm.FocalNet(embed_dim=16 * w, depths=plus(n, 2, 2, 3, 2)),
    "caformer": lambda w, n: tm.MetaFormer(depths=plus(n, 2, 2, 3, 2), dims=times(w, 16, 32, 64, 96), norm_layers=[timm.layers.LayerNorm2d] * 2 + [nn.LayerNorm] * 2, token_mixers=[tm.metaformer.SepConv] * 2 + [tm.metaformer.Attention] * 2),
    "levit": lambda w, n: tm.Levit(embed_dim=times(w, 64, 96), key_dim=16, depth=plus(n, 2, 3), num_heads=times(w, 4, 6)),
    "resnest": lambda w, n: tm.ResNet(tm.resnest.ResNestBottleneck, plus(n, 3, 3, 3, 3), channels=times(w, 64, 96, 128, 160), stem_type="deep", stem_width=16 * w, block_args={"radix": 2}),
    "eca_resnet": lambda w, n: tm.ResNet(tm.resnet.BasicBlock, plus(n, 3, 3, 3, 3), channels=times(w, 32, 64, 96, 128), stem_type="deep", stem_width=16 * w, block_args={"attn_layer": lambda c, **_: timm.layers.EcaModule(None, 3)}),
    "mobilevit": lambda w, n: vision(hf.MobileViTForImageClassification, hf.MobileViTConfig, hidden_sizes=times(w, 48, 64, 80), neck_hidden_sizes=times(w, 16, 24, 32, 48, 64, 80, 160), num_attention_heads=2 * w),
    "detr": lambda w, n: vision(hf.DetrForObjectDetection, hf.DetrConfig, num_queries=10, backbone_config=hf.ResNetConfig(embedding_size=16 * w, hidden_sizes=times(w, 32, 64, 96, 128), depths=plus(n, 3, 3, 3, 3), out_features=["stage4"]), **seq2seq(w, n)),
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
SOUND = {
    "hubert": lambda w, n: speech(hf.HubertForCTC, hf.HubertConfig, w, n),
    "wavlm": lambda w, n: speech(hf.WavLMForCTC, hf.WavLMConfig, w, n),
    "conformer": lambda w, n: speech(hf.Wav2Vec2ConformerForCTC, hf.Wav2Vec2ConformerConfig, w, n, position_embeddings_type="rotary", vocab_size=30),
    "wavenet": WaveNet,
}
# fmt: on
FIXED_RESOLUTION = {
    *("deit", "cait", "gmlp", "mixer", "dinov2", "hf_swin", "maxvit", "swin_v2", "beit"),
    *("vit_registers", "pit", "levit", "mobilevit"),
}


def stages(*depths, step=1):
    return lambda n: plus(step * n, *depths)


# fmt: off
DEPTHS = {
    **dict.fromkeys(("bart", "whisper", "clip"), stages(3, 3)),
    **dict.fromkeys(("efficientnet_v2", "fpn", "twins", "resnest", "eca_resnet", "se_resnet_d", "res2net", "resnet_v2"), stages(3, 3, 3, 3)),
    **dict.fromkeys(("convnext_v2", "focalnet", "caformer", "poolformer"), stages(2, 2, 3, 2)),
    **dict.fromkeys(("pvt_v2", "segformer"), stages(2, 2, 2, 2)),
    **dict.fromkeys(("maxvit", "vgg_bn"), stages(3, 3, 3)),
    **dict.fromkeys(("mt5", "cait"), stages(3, 2)),
    **dict.fromkeys(("nn_transformer", "levit"), stages(2, 3)),
    **dict.fromkeys(("mobilevit", "mnasnet"), stages()),
    "modernbert": stages(7, step=3), "gemma3": stages(7), "gpt_neo": stages(4, step=2),
    "regnet_y": stages(3, 3, 4), "squeezenet": stages(3), "swin_v2": stages(2, 2, 4, step=2),
    "pit": stages(2, 3, 2), "detr": stages(3, 3, 3, 3, 3, 3), "hf_swin": stages(2, 2, 2, 2, step=2),
    "wavenet": stages(4), "video": stages(2),
}
# fmt: on
BATCH = "batch", 2, 3
TOKENS = torch.long, BATCH, ("sequence", 16, 29)
PICTURE = torch.float, BATCH, 3, ("height", 224, 160), ("width", 224, 288)
SQUARE = torch.float, BATCH, 3, 224, 224
WAVE = torch.float, BATCH, ("samples", 4000, 5431)
CLIP = torch.float, BATCH, 3, ("frames", 8, 11), ("height", 32, 21), ("width", 32, 40)
BUILDERS = {
    **{name: (build, TOKENS, TOKENS) for name, build in TEXT.items()},
    **{
        name: (build, SQUARE if name in FIXED_RESOLUTION else PICTURE)
        for name, build in IMAGE.items()
    },
    **{name: (build, WAVE) for name, build in SOUND.items()},
    "whisper": (whisper, (torch.float, BATCH, 20, 100), TOKENS),
    "clip": (clip, TOKENS, SQUARE),
    "video": (video, CLIP),
}
FAMILIES = {
    name: Family(build, tuple(inputs), DEPTHS.get(name, stages(3)))
    for name, (build, *inputs) in BUILDERS.items()
}

"""More families of the kinds in `families_second.py`, which scale in the same way."""

import diffusers as df
import timm.models as tm
import torch
import transformers as hf
from diffusers.models.autoencoders.autoencoder_dc import Decoder
from families import TOKENS, Call, Family, Residual, gqa, plus, stages, times, usual, vision
from families_second import (
    SHORT,
    WAVE,
    Function,
    conv,
    encoder,
    fields,
    floats,
    ids,
    image,
    language,
    mlp,
    repeated,
    tables,
)
from torch import nn
from torch.nn import functional as F


def flux(w, n):
    model = df.FluxTransformer2DModel(
        in_channels=12, num_layers=3 + n, num_single_layers=4 + n, attention_head_dim=16,
        num_attention_heads=3 * w, joint_attention_dim=20, pooled_projection_dim=28,
        axes_dims_rope=(4, 6, 6),
    )  # fmt: skip

    def forward(m, x, text, pooled, time):
        places = {"img_ids": x[0, :, :3], "txt_ids": text[0, :, :3]}
        return m.body(x, text, pooled, time, **places)[0]

    return Function(forward, body=model)


def sana(w, n):
    model = df.SanaTransformer2DModel(
        in_channels=6, out_channels=6, num_attention_heads=6 * w, attention_head_dim=8,
        num_layers=3 + n, num_cross_attention_heads=2 * w, cross_attention_head_dim=24,
        cross_attention_dim=48 * w, caption_channels=20, sample_size=6,
    )  # fmt: skip
    return Call(model, "hidden_states", "encoder_hidden_states", "timestep")


def wan(w, n):
    model = df.WanTransformer3DModel(
        num_attention_heads=2 * w, attention_head_dim=24, in_channels=5, out_channels=5,
        text_dim=20, freq_dim=32, ffn_dim=100 * w, num_layers=3 + n, rope_max_seq_len=16,
    )  # fmt: skip
    return Call(model, "hidden_states", "timestep", "encoder_hidden_states")


def dc_decoder(w, n):
    return Decoder(
        3, 4, 8, ("ResBlock", "EfficientViTBlock"), times(w, 16, 32), plus(n, 3, 3), ((), (5,)),
        upsample_block_type="interpolate", in_shortcut=False,
    )  # fmt: skip


def oobleck(w, _):
    sizes = {"decoder_channels": 8 * w, "decoder_input_channels": 6, "channel_multiples": [1, 2]}
    model = df.AutoencoderOobleck(downsampling_ratios=[2, 4], **sizes).decoder
    for layer in model.modules():
        if hasattr(layer, "weight_g"):
            nn.utils.remove_weight_norm(layer)
    return model


def uvit(w, n):
    d = 32 * w

    def forward(m, x):
        x, skips = m.patches(x).flatten(2).transpose(1, 2), []
        for block in m.down:
            skips.append(x := block(x))
        x = m.middle(x)
        for block in m.up:
            x = block(torch.cat([x, skips.pop()], -1))
        return m.last(x)

    def block():
        return encoder(d, 2 * w, 72 * w, 1).layers[0]

    up = repeated(3 + n, lambda: nn.Sequential(nn.Linear(2 * d, d), block()))
    ends = {"patches": nn.Conv2d(4, d, 2, 2), "last": nn.Linear(d, 16)}
    return Function(forward, down=repeated(3 + n, block), middle=block(), up=up, **ends)


def resnet_config(w, n, *outputs):
    sizes = {"hidden_sizes": times(w, 16, 24, 32, 48), "depths": plus(n, 2, 2, 3, 2)}
    return {"embedding_size": 8 * w, "layer_type": "basic", "out_features": list(outputs), **sizes}


def detr_sizes(w, n):
    sizes = {"attention_heads": 2 * w, "ffn_dim": 72 * w}
    both = {f"{side}_{key}": v for side in ("encoder", "decoder") for key, v in sizes.items()}
    return {"d_model": 32 * w, "decoder_layers": 3 + n, "num_queries": 10, "num_labels": 7, **both}


def rt_detr(w, n):
    backbone = hf.RTDetrResNetConfig(
        **resnet_config(w, n, "stage2", "stage3", "stage4") | {"embedding_size": 16 * w}
    )
    widths = {"encoder_hidden_dim": 32 * w, "decoder_in_channels": times(w, 32, 32, 32)}
    config = hf.RTDetrConfig(
        backbone_config=backbone, encoder_in_channels=times(w, 24, 32, 48), num_denoising=0,
        freeze_backbone_batch_norms=False, **widths, **detr_sizes(w, n),
    )  # fmt: skip
    return Call(hf.RTDetrForObjectDetection(config), "pixel_values")


def owl_vit(w, n):
    settings = usual(w, n, image_size=64, patch_size=16)
    return vision(hf.Owlv2VisionModel, hf.Owlv2VisionConfig, **settings)


def vovnet(w, n):
    config = {
        "stem_chs": times(w, 8, 8, 16), "stage_conv_chs": times(w, 12, 16, 20, 24),
        "stage_out_chs": times(w, 32, 48, 64, 80), "layer_per_block": 3, "residual": True,
        "block_per_stage": plus(n, 3, 3, 3, 3), "depthwise": False, "attn": "ese",
    }  # fmt: skip
    return tm.VovNet(config, num_classes=11)


def elan(w, n):
    """YOLOv7's block: a Concat takes every second convolution's output."""

    def stage(inputs, d):
        pairs = repeated(3 + n, lambda: nn.Sequential(conv(d, d), conv(d, d)))
        sides = conv(inputs, 2 * d, 3, 2), conv(2 * d, d, 1), conv(2 * d, d, 1)
        return nn.ModuleList([*sides, pairs, conv((5 + n) * d, 2 * d, 1)])

    def forward(m, x):
        for down, left, right, pairs, merge in m.stages:
            parts = [left(x := down(x)), right(x)]
            for pair in pairs:
                parts.append(pair(parts[-1]))
            x = merge(torch.cat(parts, 1))
        return m.head(x).unflatten(1, (3, 12)).flatten(3).sigmoid()

    body = nn.ModuleList([stage(3, 8 * w), stage(16 * w, 20 * w)])
    return Function(forward, stages=body, head=nn.Conv2d(40 * w, 36, 1))


def bifpn(w, n):
    d = 24 * w

    def separable():
        return nn.Sequential(nn.Conv2d(d, d, 3, 1, 1, groups=d), conv(d, d, 1))

    def forward(m, x):
        levels = [x := m.stem(x), x := m.down[0](x), m.down[1](x)]
        for a, b, c, e in m.layers:
            fine, middle, coarse = levels
            between = a(middle + F.interpolate(coarse, scale_factor=2))
            fine = b(fine + F.interpolate(between, scale_factor=2))
            middle = c(middle + between + F.max_pool2d(fine, 2))
            levels = fine, middle, e(coarse + F.max_pool2d(middle, 2))
        return tuple(map(m.head, levels))

    return Function(
        forward, stem=conv(3, d, 3, 2), down=repeated(2, lambda: conv(d, d, 3, 2)),
        layers=repeated(3 + n, lambda: repeated(4, separable)), head=nn.Conv2d(d, 27, 3, 1, 1),
    )  # fmt: skip


def glpn(w, n):
    sizes = {"hidden_sizes": times(w, 16, 32, 48, 64), "num_attention_heads": times(w, 1, 2, 3, 4)}
    settings = {"depths": plus(n, 2, 2, 3, 2), "decoder_hidden_size": 16 * w, **sizes}
    return vision(hf.GLPNForDepthEstimation, hf.GLPNConfig, **settings)


def sam_decoder(w, n):
    sizes = {"hidden_size": 64 * w, "mlp_dim": 100 * w, "iou_head_hidden_dim": 40 * w}
    config = hf.SamMaskDecoderConfig(
        num_hidden_layers=3 + n, num_attention_heads=2 * w, attn_implementation="eager", **sizes
    )

    def forward(m, features, places, points):
        return m.body(features, places[:1], points, features, True)[:2]

    return Function(forward, body=hf.models.sam.modeling_sam.SamMaskDecoder(config))


def nafnet(w, n):
    class Block(nn.Module):
        def __init__(self, d):
            super().__init__()
            self.wide = nn.Sequential(
                nn.Conv2d(d, 2 * d, 1), nn.Conv2d(2 * d, 2 * d, 3, 1, 1, 1, 2 * d)
            )
            self.gate, self.out = nn.Conv2d(d, d, 1), nn.Conv2d(d, d, 1)
            self.scale = nn.Parameter(torch.ones(1, d, 1, 1))

        def forward(self, x):
            y = torch.mul(*self.wide(x).chunk(2, 1))
            return x + self.out(y * self.gate(y.mean((2, 3), keepdim=True))) * self.scale

    def level(d, blocks):
        return repeated(blocks + n, lambda: Block(d))

    d = 12 * w
    up = nn.Conv2d(2 * d, 4 * d, 1), nn.PixelShuffle(2)
    inner = Residual(nn.Conv2d(d, 2 * d, 2, 2), level(2 * d, 4), *up)
    return nn.Sequential(
        nn.Conv2d(3, d, 3, 1, 1), level(d, 2), inner, level(d, 2), nn.Conv2d(d, 3, 3, 1, 1)
    )


def parakeet(w, n):
    settings = usual(w, n, num_mel_bins=24, subsampling_conv_channels=12 * w, subsampling_factor=4)
    return Call(
        hf.ParakeetEncoder(hf.ParakeetEncoderConfig(attn_implementation="eager", **settings)),
        "input_features",
    )


def w2v_bert(w, n):
    settings = usual(w, n, feature_projection_input_dim=20, conv_depthwise_kernel_size=7)
    return Call(hf.Wav2Vec2BertModel(hf.Wav2Vec2BertConfig(**settings)), "input_features")


def sew(w, n):
    front = {"conv_dim": times(w, 16, 24, 32), "conv_kernel": (10, 3, 3), "conv_stride": (5, 4, 4)}
    settings = usual(w, n, num_conv_pos_embeddings=16, num_conv_pos_embedding_groups=4, **front)
    return Call(hf.SEWForCTC(hf.SEWConfig(attn_implementation="eager", **settings)), "input_values")


def spectrogram_transformer(w, n):
    settings = usual(w, n, max_length=46, num_mel_bins=36, attn_implementation="eager")
    return Call(hf.ASTForAudioClassification(hf.ASTConfig(**settings)), "input_values")


def dual_path_rnn(w, n):
    d = 16 * w

    def half():
        lstm = nn.LSTM(d, 12 * w, batch_first=True, bidirectional=True)
        return nn.ModuleList([lstm, nn.Linear(24 * w, d)])

    def forward(m, x):
        x = m.first(x)
        for block in m.blocks:
            for lstm, project in block:
                x = (x + project(lstm(x.flatten(0, 1))[0]).reshape(x.shape)).transpose(1, 2)
        return m.last(x)

    blocks = repeated(3 + n, lambda: repeated(2, half))
    return Function(forward, first=nn.Linear(2, d), blocks=blocks, last=nn.Linear(d, 2))


def patch_mixer(w, n):
    config = hf.PatchTSMixerConfig(
        context_length=48, patch_length=8, patch_stride=8, num_input_channels=5, d_model=20 * w,
        num_layers=3 + n, prediction_length=12,
    )  # fmt: skip
    return Call(hf.PatchTSMixerForPrediction(config), "past_values")


def tide(w, n):
    d = 40 * w

    def block():
        return nn.Sequential(Residual(mlp(d, 56 * w, d)), nn.LayerNorm(d))

    def forward(m, x):
        return m.last(m.blocks(m.first(x.flatten(1)))) + m.skip(x[..., 0])

    ends = {"first": mlp(72, d, d), "last": nn.Linear(d, 9), "skip": nn.Linear(24, 9)}
    return Function(forward, blocks=repeated(4 + n, block), **ends)


def modern_tcn(w, n):
    d, series = 12 * w, 5

    def block():
        wide = series * d
        return Residual(
            nn.Conv1d(wide, wide, 7, padding=3, groups=wide),
            nn.Conv1d(wide, 2 * wide, 1, groups=series),
            nn.GELU(),
            nn.Conv1d(2 * wide, wide, 1, groups=series),
        )

    def forward(m, x):
        patches = m.embed(x.flatten(0, 1)[:, None]).reshape(len(x), series * d, -1)
        return m.head(m.blocks(patches).reshape(len(x), series, -1))

    ends = {"embed": nn.Conv1d(1, d, 4, 4), "head": nn.Linear(8 * d, 9)}
    return Function(forward, blocks=repeated(3 + n, block), **ends)


def deep_fm(w, n):
    def forward(m, ids):
        x = fields(m.tables, ids)
        pairs = (x.sum(1) ** 2 - (x**2).sum(1)).sum(1, keepdim=True) / 2
        return (fields(m.linear, ids).sum(1) + pairs + m.deep(x.flatten(1))).sigmoid()

    deep = mlp(40 * w, *[48 * w] * (3 + n), 1)
    return Function(forward, tables=tables(10 * w), linear=tables(1), deep=deep)


def auto_int(w, n):
    d = 24 * w

    def forward(m, ids):
        x = fields(m.tables, ids)
        for attention, shortcut in m.layers:
            x = (attention(x, x, x)[0] + shortcut(x)).relu()
        return m.head(x.flatten(1))

    def layer():
        return nn.ModuleList([nn.MultiheadAttention(d, 3 * w, batch_first=True), nn.Linear(d, d)])

    return Function(
        forward, tables=tables(d), layers=repeated(3 + n, layer), head=nn.Linear(4 * d, 1)
    )


def sasrec(w, n):
    def forward(m, items, candidates):
        x = m.table(items) + m.places(torch.arange(items.shape[1]))
        mask = torch.ones(items.shape[1], items.shape[1]).triu(1).bool()
        return (m.body(x, mask)[:, -1:] * m.table(candidates)).sum(-1)

    d = 32 * w
    body = encoder(d, 2 * w, d, 3 + n)
    return Function(forward, table=nn.Embedding(90, d), places=nn.Embedding(40, d), body=body)


def jamba(w, n):
    layout = {
        "attn_layer_period": 2,
        "attn_layer_offset": 1,
        "num_experts": 1,
        "num_experts_per_tok": 1,
    }
    sizes = {"mamba_d_state": 10, "mamba_dt_rank": 6 * w, "use_mamba_kernels": False}
    return language("Jamba", **gqa(w, n, num_hidden_layers=4 + 2 * n, **layout, **sizes))


def griffin(w, n):
    return language(
        "RecurrentGemma", **gqa(w, n, num_hidden_layers=6 + 3 * n, lru_width=128 * w, head_dim=24)
    )


def qwen_moe(w, n):
    sizes = {"moe_intermediate_size": 40 * w, "shared_expert_intermediate_size": 72 * w}
    routing = {"num_experts": 5, "num_experts_per_tok": 2, "experts_implementation": "batched_mm"}
    return language("Qwen2Moe", **gqa(w, n, **sizes, **routing))


def retention(w, n):
    d, heads = 48 * w, 4 * w

    def forward(m, ids):
        x = m.embed(ids)
        for norm, project, out in m.layers:
            q, k, v, gate = project(norm(x)).unflatten(2, (4, heads, 12)).unbind(2)
            state = torch.einsum("bshk,bshv->bshkv", k, v).cumsum(1)
            x = x + out((torch.einsum("bshk,bshkv->bshv", q, state) * F.silu(gate)).flatten(2))
        return m.head(x)

    layers = repeated(
        3 + n, lambda: nn.ModuleList([nn.LayerNorm(d), nn.Linear(d, 4 * d), nn.Linear(d, d)])
    )
    return Function(forward, embed=nn.Embedding(90, d), layers=layers, head=nn.Linear(d, 90))


def mambaout(w, n):
    return tm.mambaout.MambaOut(
        depths=plus(n, 2, 2, 3, 2), dims=times(w, 24, 48, 72, 96), num_classes=11
    )


def davit(w, n):
    widths, heads = times(w, 16, 32, 48, 64), times(w, 1, 2, 3, 4)
    return tm.DaVit(depths=plus(n, 2, 2, 3, 2), embed_dims=widths, num_heads=heads, window_size=2)


def feature_map(w):
    return 64 * w


TEXT = floats(7, 20)
FRAMES = "frames", 33, 45
FAMILIES = {
    "flux": Family(
        flux, (floats(("patches", 9, 14), 12), TEXT, floats(28), floats()), stages(3, 4)
    ),
    "dc_decoder": Family(dc_decoder, (image(4, 6, 8),), stages(3, 3)),
    "uvit": Family(uvit, (image(4, 8, 12),), stages(3, 3)),
    "sana": Family(sana, (floats(6, 6, 6), TEXT, floats()), stages(3)),
    "oobleck": Family(oobleck, (floats(6, FRAMES),), stages()),
    "rt_detr": Family(
        rt_detr, (floats(3, 64, 64),), lambda n: [*plus(n, 2, 2, 3, 2), 3, 3, 3, 3, 3 + n]
    ),
    "elan": Family(elan, (image(3, 16, 24),), stages(3, 3)),
    "wan": Family(wan, (floats(5, 3, 4, 4), floats(), TEXT), stages(3)),
    "vovnet": Family(vovnet, (image(),), stages(3, 3, 3, 3)),
    "glpn": Family(glpn, (image(),), stages(2, 2, 3, 2)),
    "owl_vit": Family(owl_vit, (floats(3, 64, 64),), stages(3)),
    "bifpn": Family(bifpn, (image(3, 32, 48),), stages(3)),
    "sam_decoder": Family(
        sam_decoder, (*[floats(feature_map, 4, 4)] * 2, floats(1, 3, feature_map)), stages(3)
    ),
    "davit": Family(davit, (floats(3, 64, 64),), stages(2, 2, 3, 2)),
    "nafnet": Family(nafnet, (image(3, 16, 24),), stages(2, 4, 2)),
    "parakeet": Family(parakeet, (floats(FRAMES, 24),), stages(3)),
    "w2v_bert": Family(w2v_bert, (floats(FRAMES, 20),), stages(3)),
    "sew": Family(sew, (WAVE,), stages(3)),
    "ast": Family(spectrogram_transformer, (floats(46, 36),), stages(3)),
    "patch_mixer": Family(patch_mixer, (floats(48, 5),), stages(3)),
    "dual_path_rnn": Family(dual_path_rnn, (floats(FRAMES, ("bins", 7, 10), 2),), stages(3)),
    "modern_tcn": Family(modern_tcn, (floats(5, 32),), stages(3)),
    "tide": Family(tide, (floats(24, 3),), stages(4)),
    "auto_int": Family(auto_int, (ids(4),), stages(3)),
    "deep_fm": Family(deep_fm, (ids(4),), stages(3)),
    "sasrec": Family(sasrec, (TOKENS, ids(("candidates", 5, 9))), stages(3)),
    "jamba": Family(jamba, (SHORT,), stages(4, step=2)),
    "griffin": Family(griffin, (SHORT,), stages(6, step=3)),
    "mambaout": Family(mambaout, (image(),), stages(2, 2, 3, 2)),
    "retention": Family(retention, (TOKENS,), stages(3)),
    "qwen_moe": Family(qwen_moe, (TOKENS,), stages(3)),
}

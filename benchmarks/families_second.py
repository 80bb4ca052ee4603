"""Diffusion, detection, segmentation, speech, time-series, recommender and state-space models.

They scale as those in `families.py` do. Ranks, state sizes, latent channels, the sinusoids of a
timestep and the width of a text encoder's output stay.
"""

from itertools import pairwise

import diffusers as df
import timm.models as tm
import torch
import torchvision
import transformers as hf
from diffusers.models.embeddings import TimestepEmbedding, Timesteps
from families import BATCH, TOKENS, Call, Family, Residual, plus, stages, text, times, usual, vision
from torch import nn
from torch.nn import functional as F


def floats(*axes):
    return torch.float, BATCH, *axes


def image(channels=3, side=64, other=96):
    return floats(channels, ("height", side, other), ("width", side, other + other - side))


def repeated(n, make):
    return nn.Sequential(*(make() for _ in range(n)))


def conv(inputs, outputs, kernel=3, stride=1, **more):
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False, **more)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())


def mlp(*widths):
    return nn.Sequential(*(m for pair in pairwise(widths) for m in (nn.Linear(*pair), nn.ReLU())))[
        :-1
    ]


class Function(Call):
    """Some modules, and a function of them and of the inputs."""

    def __init__(self, function, **modules):
        super().__init__(nn.ModuleDict(modules))
        self.function = function

    def forward(self, *inputs):
        return self.function(self.model, *inputs)


def sd_unet(w, n):
    down, up = ("CrossAttnDownBlock2D", "DownBlock2D"), ("UpBlock2D", "CrossAttnUpBlock2D")
    model = df.UNet2DConditionModel(
        down_block_types=down, up_block_types=up, block_out_channels=times(w, 32, 64),
        layers_per_block=3 + n, cross_attention_dim=20, attention_head_dim=times(w, 2, 4),
        norm_num_groups=8,
    )  # fmt: skip
    model.time_proj, model.time_embedding = Timesteps(24, True, 0), TimestepEmbedding(24, 128 * w)
    return Call(model, "sample", "timestep", "encoder_hidden_states")


def sd3(w, n):
    model = df.SD3Transformer2DModel(
        sample_size=16, in_channels=4, out_channels=4, num_layers=4 + n, attention_head_dim=16,
        num_attention_heads=3 * w, joint_attention_dim=20, caption_projection_dim=48 * w,
        pooled_projection_dim=28, pos_embed_max_size=16,
    )  # fmt: skip
    return Call(model, "hidden_states", "encoder_hidden_states", "pooled_projections", "timestep")


def vae_encoder(w, n):
    model = df.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 3, up_block_types=["UpDecoderBlock2D"] * 3,
        block_out_channels=times(w, 16, 32, 48), layers_per_block=3 + n, latent_channels=6,
        norm_num_groups=4,
    )  # fmt: skip
    return nn.Sequential(model.encoder, model.quant_conv)


def tiny_vae(w, n):
    widths = times(w, 16, 16, 16, 16)
    blocks = plus(n, 3, 3, 3, 2)
    return df.AutoencoderTiny(decoder_block_out_channels=widths, num_decoder_blocks=blocks).decoder


def retinanet(w, n):
    widths = times(w, 16, 24, 32, 48)
    body = tm.ResNet(
        tm.resnet.BasicBlock,
        plus(n, 2, 2, 3, 2),
        channels=widths,
        stem_type="deep",
        stem_width=8 * w,
    )
    head = torchvision.models.detection.retinanet.RetinaNetHead(20 * w, 3, 7)

    def forward(m, x):
        features = m.body.forward_intermediates(x, indices=3, intermediates_only=True)
        levels = m.pyramid(dict(enumerate(features)))
        return tuple(m.head(list(levels.values())).values())

    pyramid = torchvision.ops.FeaturePyramidNetwork(widths[1:], 20 * w)
    return Function(forward, body=body, pyramid=pyramid, head=head)


def csp_darknet(w, n):
    csp = tm.cspnet
    blocks = csp.CspStagesCfg(
        depth=tuple(plus(n, 2, 3, 4)), out_chs=tuple(times(w, 32, 64, 128)), stride=2,
        block_ratio=0.5, bottle_ratio=1.0, stage_type="cs3", block_type="dark",
    )  # fmt: skip
    stem = csp.CspStemCfg(out_chs=16 * w, kernel_size=3, stride=2, pool="")
    return csp.CspNet(csp.CspModelCfg(stem=stem, stages=blocks), num_classes=11)


class Hourglass(nn.Module):
    def __init__(self, d, levels):
        super().__init__()
        self.skip, self.down, self.up = (
            Residual(conv(d, d // 2, 1), conv(d // 2, d)) for _ in "abc"
        )
        self.inner = Hourglass(d, levels - 1) if levels > 1 else nn.Identity()

    def forward(self, x):
        low = self.up(self.inner(self.down(F.max_pool2d(x, 2))))
        return self.skip(x) + F.interpolate(low, scale_factor=2)


def centernet(w, n):
    d = 24 * w
    stacks = repeated(3 + n, lambda: Residual(Hourglass(d, 2), conv(d, d, 1)))
    heads = {f"head{k}": nn.Sequential(conv(d, 16 * w), nn.Conv2d(16 * w, k, 1)) for k in (9, 2)}

    def forward(m, x):
        x = m.stacks(m.stem(x))
        return m.head9(x).sigmoid(), m.head2(x)

    return Function(forward, stem=conv(3, d, 7, 2), stacks=stacks, **heads)


def upernet(w, n):
    backbone = hf.ConvNextConfig(
        hidden_sizes=times(w, 16, 24, 32, 48), depths=plus(n, 2, 2, 3, 2),
        out_features=[f"stage{k}" for k in range(1, 5)],
    )  # fmt: skip
    sizes = {"hidden_size": 20 * w, "pool_scales": [1, 2], "use_auxiliary_head": False}
    config = hf.UperNetConfig(backbone_config=backbone, num_labels=7, **sizes)
    return Call(hf.UperNetForSemanticSegmentation(config), "pixel_values")


class DenseBlock(nn.Module):
    def __init__(self, d, growth):
        super().__init__()
        outputs = [growth] * 4 + [d]
        self.convs = nn.ModuleList(
            nn.Conv2d(d + k * growth, out, 3, padding=1) for k, out in enumerate(outputs)
        )

    def forward(self, x):
        features = [x]
        for layer in self.convs[:-1]:
            features.append(F.leaky_relu(layer(torch.cat(features, 1)), 0.2))
        return x + 0.2 * self.convs[-1](torch.cat(features, 1))


def esrgan(w, n):
    d = 16 * w
    body = repeated(3 + n, lambda: Residual(*(DenseBlock(d, 8 * w) for _ in range(3))))
    first, last = nn.Conv2d(12, d, 3, padding=1), nn.Conv2d(d, 3, 3, padding=1)
    body = Residual(body, nn.Conv2d(d, d, 3, padding=1))
    return nn.Sequential(nn.PixelUnshuffle(2), first, body, nn.Upsample(scale_factor=2), last)


class ChannelAttention(nn.Module):
    def __init__(self, d):
        super().__init__()
        self.heads = d // 8
        self.qkv = nn.Sequential(nn.Conv2d(d, 3 * d, 1), nn.Conv2d(3 * d, 3 * d, 3, 1, 1, 1, 3 * d))
        self.out, self.up, self.down = (
            nn.Conv2d(d, d, 1),
            nn.Conv2d(d, 4 * d, 1),
            nn.Conv2d(2 * d, d, 1),
        )
        self.temperature = nn.Parameter(torch.ones(self.heads, 1, 1))

    def forward(self, x):
        b, _, h, w = x.shape
        q, k, v = (part.reshape(b, self.heads, -1, h * w) for part in self.qkv(x).chunk(3, 1))
        scores = F.normalize(q, dim=-1) @ F.normalize(k, dim=-1).transpose(2, 3) * self.temperature
        x = x + self.out((scores.softmax(-1) @ v).reshape(b, -1, h, w))
        gate, value = self.up(x).chunk(2, 1)
        return x + self.down(F.gelu(gate) * value)


def restormer(w, n):
    d = 16 * w

    def forward(m, image):
        skip = m.encoder(m.first(image))
        x = m.up(m.latent(m.down(skip)))
        return image + m.last(m.decoder(m.reduce(torch.cat([x, skip], 1))))

    return Function(
        forward,
        first=nn.Conv2d(3, d, 3, padding=1),
        encoder=repeated(2 + n, lambda: ChannelAttention(d)),
        down=nn.Sequential(nn.Conv2d(d, d // 2, 3, padding=1), nn.PixelUnshuffle(2)),
        latent=repeated(3 + n, lambda: ChannelAttention(2 * d)),
        up=nn.Sequential(nn.Conv2d(2 * d, 4 * d, 3, padding=1), nn.PixelShuffle(2)),
        reduce=nn.Conv2d(2 * d, d, 1),
        decoder=repeated(2 + n, lambda: ChannelAttention(d)),
        last=nn.Conv2d(d, 3, 3, padding=1),
    )


def additive_unet(w, n):
    """Each encoder block's output is added to a decoder block's input."""

    def level(d):
        return repeated(3 + n, lambda: Residual(conv(d, d), conv(d, d)))

    def forward(m, x):
        x, skips = m.first(x), []
        for block in m.encoder:
            skips.append(x := block(x))
        x = m.up(m.middle(m.down(x)))
        for block in m.decoder:
            x = block(x + skips.pop())
        return m.last(x)

    d = 12 * w
    return Function(
        forward, first=nn.Conv2d(1, d, 1), encoder=level(d), down=conv(d, 2 * d, 3, 2),
        middle=level(2 * d), up=nn.ConvTranspose2d(2 * d, d, 2, 2), decoder=level(d),
        last=nn.Conv2d(d, 4, 1),
    )  # fmt: skip


def conv_tasnet(w, n):
    d, inner, filters = 16 * w, 40 * w, 24 * w

    def block(k):
        wide = nn.Conv1d(inner, inner, 3, padding=2**k, dilation=2**k, groups=inner)
        norms = (nn.GroupNorm(1, inner) for _ in "ab")
        body = nn.Conv1d(d, inner, 1), nn.PReLU(), next(norms), wide, nn.PReLU(), next(norms)
        return nn.ModuleList([nn.Sequential(*body), nn.Conv1d(inner, d, 1), nn.Conv1d(inner, d, 1)])

    def forward(m, wave):
        frames = m.encoder(wave[:, None]).relu()
        x, skips = m.narrow(frames), 0
        for body, residual, skip in m.blocks:
            x, skips = x + residual(y := body(x)), skips + skip(y)
        masks = m.masks(skips + x).sigmoid().reshape(len(wave), 2, filters, -1)
        return m.decoder((masks * frames[:, None]).flatten(0, 1))

    return Function(
        forward, encoder=nn.Conv1d(1, filters, 16, 8), narrow=nn.Conv1d(filters, d, 1),
        blocks=nn.ModuleList(map(block, range(4 + n))), masks=nn.Conv1d(d, 2 * filters, 1),
        decoder=nn.ConvTranspose1d(filters, 1, 16, 8),
    )  # fmt: skip


def moonshine(w, n):
    sides = {"num_hidden_layers": 3 + n, "num_attention_heads": 2 * w}
    both = {f"{side}_{key}": v for side in ("encoder", "decoder") for key, v in sides.items()}
    sizes = {"hidden_size": 40 * w, "intermediate_size": 100 * w, "partial_rotary_factor": 0.5}
    inputs = "input_values", "decoder_input_ids"
    return text(hf.MoonshineForConditionalGeneration, hf.MoonshineConfig, *inputs, **both, **sizes)


def bart_decoder(w, n):
    sizes = {"decoder_layers": 3 + n, "decoder_attention_heads": 4 * w, "decoder_ffn_dim": 100 * w}
    inputs = "input_ids", "encoder_hidden_states"
    return text(hf.BartForCausalLM, hf.BartConfig, *inputs, d_model=48 * w, **sizes)


def dac_decoder(w, _):
    sizes = {"decoder_hidden_size": 64 * w, "downsampling_ratios": [2, 4], "encoder_hidden_size": 5}
    return hf.DacModel(hf.DacConfig(**sizes)).decoder


def patchtst(w, n):
    config = hf.PatchTSTConfig(
        num_input_channels=5, context_length=48, patch_length=8, patch_stride=8, d_model=32 * w,
        num_attention_heads=2 * w, ffn_dim=72 * w, num_hidden_layers=3 + n, prediction_length=12,
        norm_type="layernorm", attn_implementation="eager",
    )  # fmt: skip
    return Call(hf.PatchTSTForPrediction(config), "past_values")


def nbeats(w, n):
    d = 40 * w

    def block():
        body = nn.Sequential(mlp(30, d, d, d), nn.ReLU())
        return nn.ModuleList([body, nn.Linear(d, 30), nn.Linear(d, 7)])

    def forward(m, x):
        forecast = 0
        for body, back, fore in m.blocks:
            hidden = body(x)
            x, forecast = x - back(hidden), forecast + fore(hidden)
        return forecast, x

    return Function(forward, blocks=nn.ModuleList(block() for _ in range(3 + n)))


def encoder(d, heads, inner, blocks):
    layer = nn.TransformerEncoderLayer(d, heads, inner, batch_first=True)
    return nn.TransformerEncoder(layer, blocks, enable_nested_tensor=False)


def itransformer(w, n):
    def forward(m, x):
        mean = x.mean(1, keepdim=True)
        return m.head(m.body(m.embed((x - mean).transpose(1, 2)))).transpose(1, 2) + mean

    body = encoder(32 * w, 2 * w, 72 * w, 3 + n)
    return Function(forward, embed=nn.Linear(48, 32 * w), body=body, head=nn.Linear(32 * w, 12))


def tables(d):
    return nn.ModuleList(nn.Embedding(rows, d) for rows in (50, 70, 90, 30))


def fields(embeddings, ids):
    return torch.stack([table(ids[:, k]) for k, table in enumerate(embeddings)], 1)


def dcn(w, n):
    d = 32 * w

    def forward(m, ids):
        x = first = fields(m.tables, ids).flatten(1)
        for layer in m.cross:
            x = first * layer(x) + x
        return m.head(torch.cat([x, m.deep(first).relu()], 1)).sigmoid()

    cross = repeated(3 + n, lambda: nn.Linear(d, d))
    deep, head = mlp(d, 48 * w, 20 * w), nn.Linear(d + 20 * w, 1)
    return Function(forward, tables=tables(8 * w), cross=cross, deep=deep, head=head)


def two_towers(w, n):
    def tower(rows):
        return nn.Sequential(nn.Embedding(rows, 12 * w), mlp(12 * w, *[40 * w] * (3 + n), 16 * w))

    def forward(m, user, item):
        return (F.normalize(m.user(user)) * F.normalize(m.item(item))).sum(-1)

    return Function(forward, user=tower(70), item=tower(90))


def mmoe(w, n):
    def forward(m, x):
        x = m.bottom(x).relu()
        experts = torch.stack([expert(x) for expert in m.experts], 1)
        mixed = ((gate(x).softmax(-1)[:, None] @ experts)[:, 0] for gate in m.gates)
        return tuple(tower(y) for tower, y in zip(m.towers, mixed, strict=True))

    d = 32 * w
    return Function(
        forward,
        bottom=mlp(13, *[d] * (3 + n)),
        experts=repeated(5, lambda: mlp(d, 48 * w, 20 * w)),
        gates=repeated(2, lambda: nn.Linear(d, 5)),
        towers=repeated(2, lambda: mlp(20 * w, 8 * w, 1)),
    )


def language(name, **settings):
    model, config = getattr(hf, f"{name}ForCausalLM"), getattr(hf, f"{name}Config")
    return text(model, config, "input_ids", **settings)


def mamba2(w, n):
    sizes = {"hidden_size": 48 * w, "num_heads": 6 * w, "head_dim": 16, "state_size": 10}
    return language("Mamba2", num_hidden_layers=3 + n, n_groups=1, chunk_size=4, **sizes)


def rwkv(w, n):
    sizes = {"hidden_size": 40 * w, "attention_hidden_size": 40 * w, "intermediate_size": 100 * w}
    return language("Rwkv", num_hidden_layers=3 + n, rescale_every=0, **sizes)


class RoutedExperts(nn.Module):
    def __init__(self, d, inner):
        super().__init__()
        self.gate, self.experts = nn.Linear(d, 5), repeated(5, lambda: mlp(d, inner, d))

    def forward(self, x):
        rows = x.flatten(0, 1)
        weights, chosen = self.gate(rows).softmax(-1).topk(2)
        masks, total = F.one_hot(chosen, 5).permute(2, 1, 0), torch.zeros_like(rows)
        for mask, expert in zip(masks, self.experts, strict=True):
            slot, row = torch.where(mask)
            update = expert(rows[row]) * weights[row, slot, None]
            total = total.scatter_add(0, row[:, None].expand_as(update), update)
        return x + total.reshape(x.shape)


def routed(w, n):
    d = 32 * w
    blocks = repeated(3 + n, lambda: nn.Sequential(nn.LayerNorm(d), RoutedExperts(d, 56 * w)))
    return nn.Sequential(nn.Embedding(90, d), blocks, nn.Linear(d, 90))


def yolos(w, n):
    sizes = {"image_size": [64, 64], "num_detection_tokens": 10, "num_labels": 6}
    settings = usual(w, n, use_mid_position_embeddings=False, **sizes)
    return vision(hf.YolosForObjectDetection, hf.YolosConfig, **settings)


def lfm2(w, n):
    kinds = ["conv", "conv", "full_attention"] * (2 + n)
    sizes = {"num_key_value_heads": 2 * w, "block_auto_adjust_ff_dim": False, "layer_types": kinds}
    return language("Lfm2", **usual(w, n, num_hidden_layers=len(kinds), **sizes))


def dpt(w, n):
    sizes = {"image_size": 64, "neck_hidden_sizes": times(w, 12, 20, 28, 36), "num_labels": 7}
    taps = [(2 + n) * k - 1 for k in range(1, 5)]
    settings = usual(w, n, num_hidden_layers=8 + 4 * n, backbone_out_indices=taps, **sizes)
    more = {"fusion_hidden_size": 16 * w, "use_auxiliary_head": False}
    return vision(hf.DPTForSemanticSegmentation, hf.DPTConfig, **settings, **more)


def pixart(w, n):
    model = df.PixArtTransformer2DModel(
        num_attention_heads=3 * w, attention_head_dim=16, num_layers=3 + n, sample_size=8,
        cross_attention_dim=48 * w, caption_channels=20, use_additional_conditions=False,
    )  # fmt: skip
    return Call(model, "hidden_states", "encoder_hidden_states", "timestep")


def ecapa(w, n):
    d = 32 * w

    def forward(m, x):
        x, outputs = m.first(x).relu(), []
        for body, gate in m.blocks:
            y = body(x)
            outputs.append(x := x + y * gate(y.mean(2)).sigmoid()[..., None])
        x = m.merge(torch.cat(outputs, 1)).relu()
        weights = m.attend(x).softmax(2)
        mean = (x * weights).sum(2)
        return m.last(torch.cat([mean, ((x * x * weights).sum(2) - mean * mean).abs().sqrt()], 1))

    def block():
        body = nn.Sequential(nn.Conv1d(d, d, 1), nn.ReLU(), nn.Conv1d(d, d, 3, padding=1))
        return nn.ModuleList([body, mlp(d, 8 * w, d)])

    attend = nn.Sequential(nn.Conv1d(3 * d, 8 * w, 1), nn.Tanh(), nn.Conv1d(8 * w, 3 * d, 1))
    return Function(
        forward, first=nn.Conv1d(20, d, 5), blocks=repeated(3 + n, block), attend=attend,
        merge=nn.Conv1d((3 + n) * d, 3 * d, 1), last=nn.Linear(6 * d, 19),
    )  # fmt: skip


def falcon_mamba(w, n):
    sizes = {"hidden_size": 48 * w, "state_size": 10, "time_step_rank": 3 * w}
    return language("FalconMamba", num_hidden_layers=3 + n, **sizes)


def ids(*axes):
    return torch.long, BATCH, *axes


SHORT = ids(8)
WAVE = floats(("samples", 2000, 2808))
FAMILIES = {
    "sd_unet": Family(sd_unet, (image(4, 8, 12), floats(), floats(7, 20)), stages(3, 3, 4, 4)),
    "vae_encoder": Family(vae_encoder, (image(3, 16, 24),), stages(3, 3, 3)),
    "tiny_vae": Family(tiny_vae, (image(4, 4, 6),), stages(3, 3, 3, 2)),
    "csp_darknet": Family(csp_darknet, (image(),), stages(2, 3, 4)),
    "sd3": Family(sd3, (floats(4, 16, 16), floats(7, 20), floats(28), floats()), stages(4)),
    "retinanet": Family(retinanet, (image(),), stages(2, 2, 3, 2)),
    "centernet": Family(centernet, (floats(3, 32, 32),), stages(3)),
    "yolos": Family(yolos, (floats(3, 64, 64),), stages(3)),
    "dpt": Family(dpt, (floats(3, 64, 64),), stages(2, 2, 2, 2)),
    "upernet": Family(upernet, (floats(3, 128, 128),), stages(2, 2, 3, 2)),
    "esrgan": Family(esrgan, (image(3, 16, 24),), stages(3)),
    "restormer": Family(restormer, (image(3, 12, 20),), stages(2, 3, 2)),
    "additive_unet": Family(additive_unet, (image(1, 16, 24),), stages(3, 3, 3)),
    "conv_tasnet": Family(conv_tasnet, (WAVE,), stages(4)),
    "moonshine": Family(moonshine, (WAVE, TOKENS), stages(3, 3)),
    "dac_decoder": Family(dac_decoder, (floats(20, ("frames", 9, 14)),), stages()),
    "bart_decoder": Family(
        bart_decoder, (TOKENS, floats(("source", 7, 9), lambda w: 48 * w)), stages(3)
    ),
    "patchtst": Family(patchtst, (floats(48, 5),), stages(3)),
    "nbeats": Family(nbeats, (floats(30),), stages(3)),
    "itransformer": Family(itransformer, (floats(48, ("series", 5, 9)),), stages(3)),
    "mamba2": Family(mamba2, (SHORT,), stages(3)),
    "rwkv": Family(rwkv, (SHORT,), stages(3)),
    "dcn": Family(dcn, (ids(4),), stages(3)),
    "two_towers": Family(two_towers, (ids(), ids()), stages(3, 3)),
    "routed": Family(routed, (TOKENS,), stages(3)),
    "mmoe": Family(mmoe, (floats(13),), stages(3)),
    "lfm2": Family(lfm2, (TOKENS,), stages(6, step=3)),
    "ecapa": Family(ecapa, (floats(20, ("frames", 17, 26)),), stages(3)),
    "pixart": Family(pixart, (floats(4, 8, 8), floats(7, 20), floats()), stages(3)),
    "falcon_mamba": Family(falcon_mamba, (SHORT,), stages(3)),
}

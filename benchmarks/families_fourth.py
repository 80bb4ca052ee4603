"""More families of the kinds in `families_second.py`, which scale in the same way."""

import diffusers as df
import timm.models as tm
import torch
import transformers as hf
from diffusers.models.embeddings import TimestepEmbedding, Timesteps
from families import TOKENS, Call, Family, Residual, gqa, plus, stages, text, times, usual, vision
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
from families_third import FRAMES, TEXT, detr_sizes, resnet_config
from torch import nn
from torch.nn import functional as F


def sdxl_unet(w, n):
    down, up = ("DownBlock2D", "CrossAttnDownBlock2D"), ("CrossAttnUpBlock2D", "UpBlock2D")
    model = df.UNet2DConditionModel(
        down_block_types=down, up_block_types=up, block_out_channels=times(w, 16, 32),
        layers_per_block=3 + n, transformer_layers_per_block=2, cross_attention_dim=20,
        attention_head_dim=times(w, 2, 4), norm_num_groups=4, use_linear_projection=True,
        mid_block_type="UNetMidBlock2D",
    )  # fmt: skip
    model.time_proj, model.time_embedding = Timesteps(24, True, 0), TimestepEmbedding(24, 64 * w)
    return Call(model, "sample", "timestep", "encoder_hidden_states")


def vq_decoder(w, n):
    model = df.VQModel(
        down_block_types=["DownEncoderBlock2D"] * 2, up_block_types=["UpDecoderBlock2D"] * 2,
        block_out_channels=times(w, 16, 32), layers_per_block=2 + n, norm_num_groups=4,
    )  # fmt: skip
    return nn.Sequential(model.post_quant_conv, model.decoder)


def aura_flow(w, n):
    model = df.AuraFlowTransformer2DModel(
        sample_size=8, num_mmdit_layers=3 + n, num_single_dit_layers=2 + n, attention_head_dim=96,
        num_attention_heads=w * 2, joint_attention_dim=20, caption_projection_dim=192 * w,
        pos_embed_max_size=16,
    )  # fmt: skip
    return Call(model, "hidden_states", "encoder_hidden_states", "timestep")


def cog_video(w, n):
    model = df.CogVideoXTransformer3DModel(
        num_attention_heads=3 * w, attention_head_dim=16, in_channels=4, out_channels=4,
        time_embed_dim=28 * w, text_embed_dim=20, num_layers=3 + n, sample_width=4, sample_height=4,
        sample_frames=5, max_text_seq_length=7,
    )  # fmt: skip
    model.time_proj, model.time_embedding = Timesteps(24, True, 0), TimestepEmbedding(24, 28 * w)
    return Call(model, "hidden_states", "encoder_hidden_states", "timestep")


def diff_wave(w, n):
    d = 16 * w

    def layer(k):
        gate = nn.Conv1d(d, 2 * d, 3, padding=2**k, dilation=2**k)
        return nn.ModuleList(
            [nn.Linear(40 * w, d), gate, nn.Conv1d(10, 2 * d, 1), nn.Conv1d(d, 2 * d, 1)]
        )

    def forward(m, x, mel, step):
        x, time, skips = m.first(x).relu(), m.time(m.sinusoids(step)), []
        for shift, gate, condition, out in m.layers:
            a, b = (gate(x + shift(time)[..., None]) + condition(mel)).chunk(2, 1)
            residual, skip = out(a.sigmoid() * b.tanh()).chunk(2, 1)
            x = (x + residual) / 2**0.5
            skips.append(skip)
        return m.last(torch.stack([*skips, x]).sum(0))

    return Function(
        forward,
        first=nn.Conv1d(1, d, 1),
        sinusoids=Timesteps(24, True, 0),
        time=mlp(24, 40 * w, 40 * w),
        layers=nn.ModuleList(map(layer, range(4 + n))),
        last=nn.Conv1d(d, 1, 1),
    )


def deformable_detr(w, n):
    backbone = hf.ResNetConfig(**resnet_config(w, n, "stage3", "stage4"))
    settings = {"encoder_layers": 3 + n, "num_feature_levels": 2, **detr_sizes(w, n)}
    config = hf.DeformableDetrConfig(backbone_config=backbone, **settings | {"d_model": 64 * w})
    return Call(hf.DeformableDetrForObjectDetection(config), "pixel_values")


def yolox(w, n):
    class Csp(nn.Module):
        def __init__(self, d):
            super().__init__()
            self.left, self.right, self.merge = (
                conv(d, d // 2, 1),
                conv(d, d // 2, 1),
                conv(d, d, 1),
            )
            self.blocks = repeated(
                3 + n, lambda: Residual(conv(d // 2, d // 2, 1), conv(d // 2, d // 2))
            )

        def forward(self, x):
            left, right = self.left(x), self.right(x)
            return self.merge(torch.cat([self.blocks(left), right], 1))

    def forward(m, x):
        x = torch.cat([x[..., a::2, b::2] for a in (0, 1) for b in (0, 1)], 1)
        coarse = m.deep(fine := m.body(x))
        coarse = m.pooled(
            torch.cat([coarse, *(F.max_pool2d(coarse, k, 1, k // 2) for k in (5, 9))], 1)
        )
        outputs = []
        for features, (stem, boxes, classes) in zip((fine, coarse), m.heads, strict=True):
            features = stem(features)
            outputs.append(torch.cat([boxes(features), classes(features).sigmoid()], 1).flatten(2))
        return torch.cat(outputs, 2).transpose(1, 2)

    def head(d):
        ends = (nn.Sequential(conv(20 * w, 20 * w), nn.Conv2d(20 * w, k, 1)) for k in (5, 11))
        return nn.ModuleList([conv(d, 20 * w, 1), *ends])

    d = 16 * w
    return Function(
        forward,
        body=nn.Sequential(conv(12, d // 2), conv(d // 2, d, 3, 2), Csp(d)),
        deep=nn.Sequential(conv(d, 2 * d, 3, 2), Csp(2 * d)),
        pooled=conv(6 * d, 2 * d, 1),
        heads=nn.ModuleList([head(d), head(2 * d)]),
    )


def hgnet(w, n):
    sizes = {
        "stem_channels": [3, 8 * w, 16 * w], "stage_in_channels": times(w, 16, 32),
        "stage_mid_channels": times(w, 12, 20), "stage_out_channels": times(w, 32, 64),
        "hidden_sizes": times(w, 32, 64), "stage_num_blocks": plus(n, 3, 3), "depths": [3, 3],
        "stage_downsample": [False, True], "stage_light_block": [False, True],
        "stage_kernel_size": [3, 5], "stage_numb_of_layers": [3, 3], "embedding_size": 16 * w,
    }  # fmt: skip
    return Call(hf.HGNetV2ForImageClassification(hf.HGNetV2Config(**sizes)), "pixel_values")


def spatial_transformer(w, n):
    def forward(m, x):
        theta = m.locate(m.glance(x).mean((2, 3))).reshape(-1, 2, 3)
        x = F.grid_sample(x, F.affine_grid(theta, x.shape, False), align_corners=False)
        return m.head(m.body(x).mean((2, 3)))

    d = 16 * w
    body = nn.Sequential(conv(3, d, 5), repeated(3 + n, lambda: Residual(conv(d, d))))
    parts = {"glance": conv(3, 8 * w), "locate": mlp(8 * w, 20 * w, 6), "head": nn.Linear(d, 11)}
    return Function(forward, body=body, **parts)


def rcan(w, n):
    d = 16 * w

    class Gate(nn.Module):
        def __init__(self):
            super().__init__()
            self.gate = nn.Sequential(nn.Conv2d(d, d // 4, 1), nn.ReLU(), nn.Conv2d(d // 4, d, 1))

        def forward(self, x):
            return x * self.gate(x.mean((2, 3), keepdim=True)).sigmoid()

    def plain(inputs=d, outputs=d):
        return nn.Conv2d(inputs, outputs, 3, padding=1)

    def group():
        return Residual(repeated(3, lambda: Residual(plain(), nn.ReLU(), plain(), Gate())), plain())

    body = Residual(repeated(2 + n, group), plain())
    return nn.Sequential(plain(3), body, plain(d, 4 * d), nn.PixelShuffle(2), plain(d, 3))


def two_branches(w, n):
    """DDRNet: a fine and a coarse stream, which exchange features after each stage."""
    d = 12 * w

    def blocks(c):
        return repeated(2 + n, lambda: Residual(conv(c, c), conv(c, c)))

    def forward(m, x):
        fine = m.stem(x)
        fine, coarse = m.fine(fine), m.coarse(m.down(fine))
        up = F.interpolate(m.narrow(coarse), size=fine.shape[2:], mode="bilinear")
        fine, coarse = fine + up, coarse + m.widen(fine)
        context = m.context(coarse.mean((2, 3), keepdim=True)).sigmoid()
        return F.interpolate(m.head(fine * context), size=x.shape[2:], mode="bilinear")

    return Function(
        forward,
        stem=conv(3, d, 3, 2),
        fine=blocks(d),
        down=conv(d, 3 * d, 3, 2),
        coarse=blocks(3 * d),
        narrow=conv(3 * d, d, 1),
        widen=conv(d, 3 * d, 3, 2),
        context=nn.Conv2d(3 * d, d, 1),
        head=nn.Conv2d(d, 7, 1),
    )


def mask_queries(w, n):
    d = 32 * w

    def forward(m, x):
        pixels = m.pixels(x)
        queries = m.queries.weight.expand(x.shape[0], -1, -1)
        queries = m.decoder(queries, pixels.flatten(2).transpose(1, 2))
        masks = torch.einsum("bqc,bchw->bqhw", m.embed(queries), m.features(pixels))
        return m.classes(queries), masks

    layer = nn.TransformerDecoderLayer(d, 2 * w, 72 * w, batch_first=True)
    return Function(
        forward,
        pixels=conv(3, d, 7, 4),
        queries=nn.Embedding(10, d),
        decoder=nn.TransformerDecoder(layer, 3 + n),
        embed=mlp(d, 40 * w, 24 * w),
        features=nn.Conv2d(d, 24 * w, 1),
        classes=nn.Linear(d, 8),
    )


def edgenext(w, n):
    return tm.EdgeNeXt(
        dims=times(w, 24, 48, 72, 96),
        depths=plus(n, 3, 3, 4, 3),
        heads=times(w, 2, 2, 2, 2),
        use_pos_emb=[False] * 4,
    )


def inception_next(w, n):
    return tm.inception_next.MetaNeXt(depths=plus(n, 2, 2, 3, 2), dims=times(w, 16, 32, 48, 64))


def t5_decoder(w, n):
    sizes = {
        "d_model": 48 * w,
        "d_ff": 100 * w,
        "num_heads": 3 * w,
        "d_kv": 12,
        "num_layers": 3 + n,
    }
    stack = hf.models.t5.modeling_t5.T5Stack
    return text(stack, hf.T5Config, "input_ids", "encoder_hidden_states", is_decoder=True, **sizes)


def speech_t5(w, n):
    sizes = {"encoder_layers": 3 + n, "encoder_attention_heads": 4 * w, "encoder_ffn_dim": 100 * w}
    config = hf.SpeechT5Config(hidden_size=48 * w, encoder_max_relative_position=20, **sizes)
    return Call(
        hf.models.speecht5.modeling_speecht5.SpeechT5EncoderWithTextPrenet(config), "input_values"
    )


def vocos(w, n):
    d = 24 * w

    def forward(m, x):
        x = m.first(x)
        for local, rest in m.blocks:
            x = x + rest(local(x).transpose(1, 2)).transpose(1, 2)
        size, phase = m.last(x.transpose(1, 2)).chunk(2, -1)
        return size.exp() * phase.cos(), size.exp() * phase.sin()

    def block():
        rest = nn.Sequential(nn.LayerNorm(d), mlp(d, 3 * d, d))
        return nn.ModuleList([nn.Conv1d(d, d, 7, padding=3, groups=d), rest])

    return Function(
        forward,
        first=nn.Conv1d(20, d, 7, padding=3),
        blocks=repeated(3 + n, block),
        last=nn.Linear(d, 66),
    )


def demucs(w, n):
    d = 8 * w

    def forward(m, x):
        x, skips = x[:, None], []
        for layer in m.down:
            skips.append(x := layer(x))
        x = m.lstm(x.permute(2, 0, 1))[0].permute(1, 2, 0)
        for layer in m.up:
            x = layer(x + skips.pop())
        return x

    def down(a, b):
        return nn.Sequential(nn.Conv1d(a, b, 2, 2), nn.ReLU(), nn.Conv1d(b, 2 * b, 1), nn.GLU(1))

    def up(a, b):
        return nn.Sequential(nn.Conv1d(a, 2 * a, 1), nn.GLU(1), nn.ConvTranspose1d(a, b, 2, 2))

    sides = nn.ModuleList([down(1, d), down(d, 2 * d)]), nn.ModuleList([up(2 * d, d), up(d, 1)])
    return Function(forward, down=sides[0], lstm=nn.LSTM(2 * d, 2 * d, 3 + n), up=sides[1])


def quartznet(w, n):
    def separable(d):
        local = nn.Conv1d(d, d, 9, padding=4, groups=d)
        return nn.Sequential(local, nn.Conv1d(d, d, 1), nn.ReLU())

    class Block(nn.Module):
        def __init__(self, d):
            super().__init__()
            self.body, self.skip = repeated(3, lambda: separable(d)), nn.Conv1d(d, d, 1)

        def forward(self, x):
            return (self.body(x) + self.skip(x)).relu()

    d = 24 * w
    body = repeated(3 + n, lambda: Block(d))
    return nn.Sequential(nn.Conv1d(20, d, 5, 2), body, nn.Conv1d(d, 29, 1), nn.LogSoftmax(1))


def transducer(w, n):
    def forward(m, audio, labels):
        heard, said = m.encoder(m.first(audio)), m.predictor(m.embed(labels))[0]
        return m.last((m.left(heard)[:, :, None] + m.right(said)[:, None]).tanh())

    d = 32 * w
    return Function(
        forward,
        first=nn.Linear(20, d),
        encoder=encoder(d, 2 * w, 72 * w, 3 + n),
        embed=nn.Embedding(30, 12 * w),
        predictor=nn.GRU(12 * w, 20 * w, batch_first=True),
        left=nn.Linear(d, 28 * w),
        right=nn.Linear(20 * w, 28 * w),
        last=nn.Linear(28 * w, 30),
    )


def time_mixer(w, n):
    def forward(m, x):
        x = m.first(x)
        for across, within in m.blocks:
            x = within(x + across(x.transpose(1, 2)).relu().transpose(1, 2))
        return m.last(m.horizon(x.transpose(1, 2)).transpose(1, 2))

    d = 20 * w
    blocks = repeated(
        3 + n, lambda: nn.ModuleList([nn.Linear(36, 36), Residual(mlp(d, 56 * w, d))])
    )
    return Function(
        forward,
        first=nn.Linear(5, d),
        blocks=blocks,
        horizon=nn.Linear(36, 9),
        last=nn.Linear(d, 5),
    )


def inception_time(w, n):
    class Block(nn.Module):
        def __init__(self, inputs, d):
            super().__init__()
            self.narrow, self.pooled = nn.Conv1d(inputs, d, 1), nn.Conv1d(inputs, d, 1)
            self.branches = nn.ModuleList(nn.Conv1d(d, d, k, padding=k // 2) for k in (3, 5, 9))

        def forward(self, x):
            narrow, pooled = self.narrow(x), self.pooled(F.max_pool1d(x, 3, 1, 1))
            return torch.cat([*(branch(narrow) for branch in self.branches), pooled], 1).relu()

    d = 8 * w
    body = Block(5, d), *(Block(4 * d, d) for _ in range(3 + n))
    return nn.Sequential(*body, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(4 * d, 7))


def deep_ar(w, n):
    def forward(m, x, item):
        x = torch.cat([x, m.embed(item)[:, None].expand(-1, x.shape[1], -1)], -1)
        x = m.body(x)[0]
        return m.mean(x), F.softplus(m.spread(x))

    d = 20 * w
    body = nn.LSTM(3 + 6 * w, d, 3 + n, batch_first=True)
    return Function(
        forward,
        embed=nn.Embedding(30, 6 * w),
        body=body,
        mean=nn.Linear(d, 1),
        spread=nn.Linear(d, 1),
    )


def cin(w, n):
    """xDeepFM's compressed interactions: each layer's pooled maps reach the output."""
    maps = 12 * w

    def forward(m, ids):
        first = fields(m.tables, ids)
        x, pooled = m.first(first).relu(), []
        for layer in m.layers:
            x = layer((x[:, :, None] * first[:, None]).flatten(1, 2)).relu()
            pooled.append(x.sum(-1))
        return m.head(torch.cat(pooled, 1)) + m.deep(first.flatten(1))

    return Function(
        forward,
        tables=tables(10 * w),
        first=nn.Conv1d(4, maps, 1),
        layers=repeated(3 + n, lambda: nn.Conv1d(4 * maps, maps, 1)),
        head=nn.Linear((3 + n) * maps, 1),
        deep=mlp(40 * w, 28 * w, 1),
    )


def interest_network(w, n):
    def forward(m, history, item):
        past, item = m.table(history), m.table(item)
        each = item[:, None].expand_as(past)
        weights = m.attend(torch.cat([past, each, past - each, past * each], -1)).softmax(1)
        return m.top(torch.cat([(weights * past).sum(1), item], -1)).sigmoid()

    d = 12 * w
    top = mlp(2 * d, *[40 * w] * (3 + n), 1)
    return Function(forward, table=nn.Embedding(90, d), attend=mlp(4 * d, 20 * w, 1), top=top)


def neural_cf(w, n):
    def forward(m, user, item):
        deep = m.deep(torch.cat([m.users(user), m.goods(item)], 1)).relu()
        return m.head(torch.cat([m.user_factors(user) * m.item_factors(item), deep], 1))

    rows = {"users": 70, "goods": 90, "user_factors": 70, "item_factors": 90}
    embeddings = {name: nn.Embedding(count, 8 * w) for name, count in rows.items()}
    return Function(
        forward, deep=mlp(16 * w, *[28 * w] * (3 + n)), head=nn.Linear(36 * w, 1), **embeddings
    )


def diagonal_ssm(w, n):
    class Block(nn.Module):
        def __init__(self, d):
            super().__init__()
            self.rates, self.gains = (nn.Parameter(torch.ones(d, 10)) for _ in "ab")
            self.mix, self.norm = nn.Linear(d, 2 * d), nn.LayerNorm(d)

        def forward(self, x):
            steps = torch.arange(x.shape[1])
            lag = (steps[:, None] - steps).abs().float()
            kernel = (
                self.gains[..., None, None] * (-self.rates.exp()[..., None, None] * lag).exp()
            ).sum(1)
            return self.norm(x + F.glu(self.mix(torch.einsum("dts,bsd->btd", kernel, x))))

    d = 24 * w
    return nn.Sequential(nn.Linear(3, d), repeated(3 + n, lambda: Block(d)), nn.Linear(d, 7))


def bamba(w, n):
    sizes = {"mamba_n_heads": 8 * w, "mamba_d_head": 24, "mamba_d_state": 10, "mamba_chunk_size": 4}
    layout = {"num_hidden_layers": 4 + 2 * n, "attn_layer_indices": list(range(1, 4 + 2 * n, 2))}
    return language("Bamba", **gqa(w, n, **layout, **sizes))


def olmoe(w, n):
    routing = {"num_experts": 3, "num_experts_per_tok": 2, "experts_implementation": "eager"}
    return text(hf.OlmoeForCausalLM, hf.OlmoeConfig, **gqa(w, n, **routing))


def granite_moe(w, n):
    routing = {
        "num_local_experts": 5,
        "num_experts_per_tok": 2,
        "experts_implementation": "batched_mm",
    }
    return language("GraniteMoe", **gqa(w, n, **routing))


def graph_sage(w, n):
    d = 20 * w

    def forward(m, x, sources, targets):
        x = m.first(x[0])
        for own, others in m.layers:
            sent = x[sources[0]]
            summed = torch.zeros_like(x).scatter_add(0, targets[0, :, None].expand_as(sent), sent)
            x = (own(x) + others(summed)).relu()
        return m.last(x)

    layers = repeated(3 + n, lambda: repeated(2, lambda: nn.Linear(d, d)))
    return Function(forward, first=nn.Linear(7, d), layers=layers, last=nn.Linear(d, 4))


def siglip(w, n):
    return vision(hf.SiglipVisionModel, hf.SiglipVisionConfig, **usual(w, n, image_size=64))


EDGES = torch.long, 1, ("edges", 13, 21)
SAMPLES = "samples", 40, 56
FAMILIES = {
    "sdxl_unet": Family(sdxl_unet, (image(4, 8, 12), floats(), TEXT), stages(3, 3, 4, 4)),
    "vq_decoder": Family(vq_decoder, (image(3, 6, 8),), stages(3, 3)),
    "diff_wave": Family(diff_wave, (floats(1, SAMPLES), floats(10, SAMPLES), floats()), stages(4)),
    "cog_video": Family(cog_video, (floats(2, 4, 4, 4), TEXT, floats()), stages(3)),
    "aura_flow": Family(aura_flow, (floats(4, 8, 8), TEXT, floats()), stages(3, 2)),
    "deformable_detr": Family(deformable_detr, (floats(3, 64, 64),), stages(2, 2, 3, 2, 3, 3)),
    "yolox": Family(yolox, (image(3, 32, 48),), stages(3, 3)),
    "spatial_transformer": Family(spatial_transformer, (floats(3, 12, 12),), stages(3)),
    "hgnet": Family(hgnet, (image(),), stages(3, 3)),
    "edgenext": Family(edgenext, (image(),), stages(3, 3, 4, 3)),
    "two_branches": Family(two_branches, (image(3, 16, 24),), stages(2, 2)),
    "rcan": Family(rcan, (image(3, 8, 12),), stages(2)),
    "mask_queries": Family(mask_queries, (floats(3, 16, 16),), stages(3)),
    "inception_next": Family(inception_next, (image(),), stages(2, 2, 3, 2)),
    "vocos": Family(vocos, (floats(20, FRAMES),), stages(3)),
    "transducer": Family(transducer, (floats(FRAMES, 20), TOKENS), stages(3)),
    "t5_decoder": Family(
        t5_decoder, (TOKENS, floats(("source", 7, 9), lambda w: 48 * w)), stages(3)
    ),
    "demucs": Family(demucs, (WAVE,), stages(3)),
    "quartznet": Family(quartznet, (floats(20, FRAMES),), stages(3)),
    "time_mixer": Family(time_mixer, (floats(36, 5),), stages(3)),
    "speech_t5": Family(speech_t5, (TOKENS,), stages(3)),
    "deep_ar": Family(deep_ar, (floats(FRAMES, 3), ids()), stages(3)),
    "inception_time": Family(inception_time, (floats(5, FRAMES),), stages(4)),
    "cin": Family(cin, (ids(4),), stages(3)),
    "olmoe": Family(olmoe, (TOKENS, TOKENS), stages(3)),
    "interest_network": Family(interest_network, (TOKENS, ids()), stages(3)),
    "diagonal_ssm": Family(diagonal_ssm, (floats(("steps", 9, 14), 3),), stages(3)),
    "bamba": Family(bamba, (SHORT,), stages(4, step=2)),
    "neural_cf": Family(neural_cf, (ids(), ids()), stages(3)),
    "graph_sage": Family(
        graph_sage, ((torch.float, 1, ("nodes", 9, 14), 7), EDGES, EDGES), stages(3)
    ),
    "granite_moe": Family(granite_moe, (TOKENS,), stages(3)),
    "siglip": Family(siglip, (floats(3, 64, 64),), stages(3)),
}

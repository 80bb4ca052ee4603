"""More families of the kinds in `families_second.py`, which scale in the same way."""

import diffusers as df
import timm.models as tm
import torch
import transformers as hf
from diffusers.models.embeddings import TimestepEmbedding, Timesteps
from families import (
    TOKENS,
    Call,
    Family,
    Residual,
    gqa,
    plus,
    seq2seq,
    stages,
    text,
    times,
    usual,
    vision,
)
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


def control_net(w, _):
    model = df.ControlNetModel(
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        block_out_channels=times(w, 16, 32),
        layers_per_block=3,
        cross_attention_dim=20,
        attention_head_dim=times(w, 2, 4),
        norm_num_groups=4,
        conditioning_embedding_out_channels=times(w, 8, 12),
    )
    model.time_proj, model.time_embedding = Timesteps(24, True, 0), TimestepEmbedding(24, 64 * w)
    return Call(model, "sample", "timestep", "encoder_hidden_states", "controlnet_cond")


def ltx_video(w, n):
    model = df.LTXVideoTransformer3DModel(
        in_channels=10,
        out_channels=10,
        num_attention_heads=3 * w,
        attention_head_dim=16,
        cross_attention_dim=48 * w,
        num_layers=3 + n,
        caption_channels=20,
    )

    def forward(m, x, words, time):
        return m.body(x, words, time, None, num_frames=2, height=2, width=3)[0]

    return Function(forward, body=model)


def prior(w, n):
    model = df.PriorTransformer(
        num_attention_heads=3 * w,
        attention_head_dim=16,
        num_layers=3 + n,
        embedding_dim=20,
        num_embeddings=7,
    )
    model.time_proj, model.time_embedding = Timesteps(24, True, 0), TimestepEmbedding(24, 48 * w)
    return Call(model, "hidden_states", "timestep", "proj_embedding", "encoder_hidden_states")


def tiny_encoder(w, n):
    widths, blocks = times(w, 16, 16, 16), plus(n, 2, 3, 3)
    return df.AutoencoderTiny(
        encoder_block_out_channels=widths,
        num_encoder_blocks=blocks,
        decoder_block_out_channels=widths,
        num_decoder_blocks=blocks,
    ).encoder


def diffusion_policy(w, n):
    def block(d):
        convs = (
            nn.Sequential(nn.Conv1d(d, d, 5, padding=2), nn.GroupNorm(4, d), nn.Mish())
            for _ in "ab"
        )
        return nn.ModuleList([*convs, nn.Linear(20 * w + 9, 2 * d)])

    def run(blocks, x, condition):
        for first, second, film in blocks:
            scale, shift = film(F.mish(condition))[..., None].chunk(2, 1)
            x = x + second(first(x) * scale + shift)
        return x

    def forward(m, x, step, seen):
        condition = torch.cat([m.time(m.sinusoids(step)), seen], 1)
        skip = run(m.fine, m.first(x), condition)
        x = m.up(run(m.coarse, m.down(skip), condition))
        return m.last(torch.cat([x, skip], 1))

    d = 16 * w
    return Function(
        forward,
        sinusoids=Timesteps(24, True, 0),
        time=mlp(24, 48 * w, 20 * w),
        first=nn.Conv1d(3, d, 1),
        fine=repeated(2 + n, lambda: block(d)),
        down=nn.Conv1d(d, 2 * d, 3, 2, 1),
        coarse=repeated(3 + n, lambda: block(2 * d)),
        up=nn.ConvTranspose1d(2 * d, d, 4, 2, 1),
        last=nn.Conv1d(2 * d, 3, 1),
    )


def table_transformer(w, n):
    backbone = hf.ResNetConfig(**resnet_config(w, n, "stage4"))
    config = hf.TableTransformerConfig(
        backbone_config=backbone, encoder_layers=3 + n, **detr_sizes(w, n)
    )
    return Call(hf.TableTransformerForObjectDetection(config), "pixel_values")


def darknet(w, n):
    csp = tm.cspnet
    blocks = csp.CspStagesCfg(
        depth=tuple(plus(n, 2, 3, 2)),
        out_chs=tuple(times(w, 32, 64, 128)),
        stride=2,
        expand_ratio=2.0,
        bottle_ratio=0.5,
        block_ratio=1.0,
        down_growth=True,
        block_type="dark",
    )
    stem = csp.CspStemCfg(out_chs=16 * w, kernel_size=3, stride=1, pool="")
    return csp.CspNet(csp.CspModelCfg(stem=stem, stages=blocks), num_classes=11)


def gelan(w, n):
    """YOLOv9: two cross-stage parts in a row, whose results are all joined."""
    d = 32 * w

    def part():
        body = repeated(3 + n, lambda: Residual(conv(d // 4, d // 4), conv(d // 4, d // 4)))
        return nn.ModuleList(
            [conv(d // 2, d // 4, 1), body, conv(d // 2, d // 4, 1), conv(d // 2, d // 2)]
        )

    def forward(m, x):
        left, right = m.first(x).chunk(2, 1)
        narrow, body, side, merge = m.part
        deep = merge(torch.cat([body(narrow(right)), side(right)], 1))
        return m.head(m.merge(torch.cat([left, right, deep], 1))).flatten(2)

    return Function(
        forward,
        first=conv(3, d, 3, 2),
        part=part(),
        merge=conv(3 * d // 2, d, 1),
        head=nn.Conv2d(d, 15, 1),
    )


def retina_face(w, n):
    def separable(a, b, stride=1):
        return nn.Sequential(conv(a, a, 3, stride, groups=a), conv(a, b, 1))

    def level(a, b):
        return nn.Sequential(separable(a, b, 2), *(separable(b, b) for _ in range(2 + n)))

    def forward(m, x):
        coarse = m.coarse(fine := m.fine(m.stem(x)))
        x = m.side(fine) + F.interpolate(m.top(coarse), size=fine.shape[2:])
        x = torch.cat([m.near(x), m.far(x)], 1)
        return tuple(
            head(x).permute(0, 2, 3, 1).reshape(x.shape[0], -1, k)
            for head, k in zip(m.heads, (4, 2, 10), strict=True)
        )

    d = 8 * w
    return Function(
        forward,
        stem=conv(3, d),
        fine=level(d, 2 * d),
        coarse=level(2 * d, 5 * d),
        side=conv(2 * d, 3 * d, 1),
        top=conv(5 * d, 3 * d, 1),
        near=conv(3 * d, d),
        far=conv(3 * d, 2 * d, 5),
        heads=nn.ModuleList(nn.Conv2d(3 * d, 2 * k, 1) for k in (4, 2, 10)),
    )


def repvit(w, n):
    return tm.RepVit(
        embed_dim=times(w, 32, 64), depth=plus(2 * n, 4, 4), num_classes=11, distillation=False
    )


def van(w, n):
    def block(d):
        wide = (
            nn.Conv2d(d, d, 5, padding=2, groups=d),
            nn.Conv2d(d, d, 7, padding=9, groups=d, dilation=3),
        )
        return nn.ModuleList(
            [nn.Conv2d(d, d, 1), nn.Sequential(*wide, nn.Conv2d(d, d, 1)), nn.Conv2d(d, d, 1)]
        )

    def forward(m, x):
        levels = []
        for down, blocks in m.stages:
            x = down(x)
            for first, gate, last in blocks:
                x = x + last((y := F.gelu(first(x))) * gate(y))
            levels.append(x)
        return m.head(torch.cat([levels[0], F.interpolate(levels[1], scale_factor=2)], 1))

    def stage(a, b, blocks):
        return nn.ModuleList([conv(a, b, 3, 2), repeated(blocks + n, lambda: block(b))])

    body = nn.ModuleList([stage(3, 16 * w, 2), stage(16 * w, 40 * w, 3)])
    return Function(
        forward, stages=body, head=nn.Sequential(conv(56 * w, 24 * w, 1), nn.Conv2d(24 * w, 7, 1))
    )


def vnet(w, n):
    def blocks(d, count):
        return repeated(
            count + n,
            lambda: Residual(
                nn.Conv3d(d, d, 3, padding=1), nn.InstanceNorm3d(d, affine=True), nn.PReLU(d)
            ),
        )

    def forward(m, x):
        skip = m.fine(m.first(x))
        return m.last(m.merge(torch.cat([m.up(m.coarse(m.down(skip))), skip], 1))).softmax(1)

    d = 6 * w
    return Function(
        forward,
        first=nn.Conv3d(1, d, 5, padding=2),
        fine=blocks(d, 2),
        down=nn.Conv3d(d, 3 * d, 2, 2),
        coarse=blocks(3 * d, 3),
        up=nn.ConvTranspose3d(3 * d, d, 2, 2),
        merge=blocks(2 * d, 2),
        last=nn.Conv3d(2 * d, 4, 1),
    )


def beit_segmentation(w, n):
    taps = [(2 + n) * k for k in range(1, 5)]
    sizes = {"image_size": 64, "num_labels": 7, "pool_scales": [1, 2], "use_auxiliary_head": False}
    settings = usual(
        w,
        n,
        num_hidden_layers=8 + 4 * n,
        out_indices=taps,
        use_absolute_position_embeddings=True,
        **sizes,
    )
    return vision(hf.Data2VecVisionForSemanticSegmentation, hf.Data2VecVisionConfig, **settings)


def vit_det(w, n):
    sizes = {"image_size": 64, "pretrain_image_size": 64, "use_relative_position_embeddings": True}
    return Call(hf.VitDetModel(hf.VitDetConfig(**usual(w, n, **sizes))), "pixel_values")


def speech_to_text(w, n):
    sizes = {"conv_channels": 64 * w, "input_feat_per_channel": 20, **seq2seq(w, n)}
    inputs = "input_features", "decoder_input_ids"
    return text(hf.Speech2TextForConditionalGeneration, hf.Speech2TextConfig, *inputs, **sizes)


def data2vec_audio(w, n):
    front = {"conv_dim": times(w, 16, 24, 32), "conv_kernel": (10, 3, 3), "conv_stride": (5, 2, 2)}
    settings = usual(
        w,
        n,
        conv_pos_kernel_size=7,
        num_conv_pos_embeddings=2,
        classifier_proj_size=40 * w,
        num_conv_pos_embedding_groups=4,
        **front,
    )
    config = hf.Data2VecAudioConfig(attn_implementation="eager", **settings)
    return Call(hf.Data2VecAudioForSequenceClassification(config), "input_values")


def melgan(w, n):
    def stage(a, b):
        def block(k):
            dilated = nn.ReflectionPad1d(2**k), nn.Conv1d(b, b, 3, dilation=2**k)
            return Residual(nn.LeakyReLU(), *dilated, nn.LeakyReLU(), nn.Conv1d(b, b, 1))

        return nn.LeakyReLU(), nn.ConvTranspose1d(a, b, 4, 2, 1), *map(block, range(3 + n))

    d = 32 * w
    return nn.Sequential(
        nn.Conv1d(20, d, 7),
        *stage(d, d // 2),
        *stage(d // 2, d // 4),
        nn.Conv1d(d // 4, 1, 7),
        nn.Tanh(),
    )


def crnn(w, n):
    def forward(m, x):
        x = m.convs(x[:, None]).permute(0, 2, 1, 3).flatten(2)
        return m.last(m.body(x)[0]).log_softmax(-1)

    convs = nn.Sequential(conv(1, 6 * w, 5, 2), conv(6 * w, 10 * w, 3, 2))
    body = nn.GRU(50 * w, 16 * w, 3 + n, batch_first=True, bidirectional=True)
    return Function(forward, convs=convs, body=body, last=nn.Linear(32 * w, 29))


def sepformer(w, n):
    d = 32 * w

    def forward(m, x):
        frames = m.encode(x[:, None]).relu()
        masks = m.masks(m.body(frames.transpose(1, 2))).relu().transpose(1, 2)
        return tuple(m.decode(mask * frames) for mask in masks.chunk(2, 1))

    ends = {"encode": nn.Conv1d(1, d, 100, 50), "decode": nn.ConvTranspose1d(d, 1, 100, 50)}
    return Function(
        forward, body=encoder(d, 4 * w, 72 * w, 3 + n), masks=nn.Linear(d, 2 * d), **ends
    )


def informer(w, n):
    def forward(m, past, future):
        return m.last(m.body(m.past(past.transpose(1, 2)).transpose(1, 2), m.future(future)))[
            :, -4:
        ]

    d = 32 * w
    body = nn.Transformer(d, 2 * w, 3 + n, 2 + n, 72 * w, batch_first=True, norm_first=True)
    embed = nn.Conv1d(5, d, 3, padding=1, padding_mode="circular")
    return Function(forward, past=embed, future=nn.Linear(5, d), body=body, last=nn.Linear(d, 5))


def gated_residuals(w, n):
    """The Temporal Fusion Transformer's selection of variables, and its gated blocks."""
    d = 20 * w

    def gated():
        return nn.Sequential(Residual(mlp(d, d, 2 * d), nn.GLU()), nn.LayerNorm(d))

    def forward(m, x):
        each = torch.stack([layer(x[..., k : k + 1]) for k, layer in enumerate(m.variables)], -1)
        x = (each * m.select(each.flatten(2)).softmax(-1)[:, :, None]).sum(-1)
        return m.last(m.blocks(m.memory(x)[0]))

    return Function(
        forward,
        variables=repeated(3, lambda: nn.Linear(1, d)),
        select=mlp(3 * d, 12 * w, 3),
        memory=nn.LSTM(d, d, batch_first=True),
        blocks=repeated(3 + n, gated),
        last=nn.Linear(d, 7),
    )


def nhits(w, n):
    d = 40 * w

    def forward(m, x):
        total = 0
        for body in m.blocks:
            back, fore = body(F.max_pool1d(x[:, None], 2)[:, 0]).split([24, 3], 1)
            x, total = x - back, total + F.interpolate(fore[:, None], size=9)[:, 0]
        return total, x

    return Function(forward, blocks=repeated(4 + n, lambda: mlp(12, d, 56 * w, 27)))


def graph_wavenet(w, n):
    d = 12 * w

    def forward(m, x):
        x, adjacency = m.first(x), (m.sources.weight @ m.targets.weight.T).relu().softmax(1)
        for gate, mix in m.blocks:
            y = F.glu(gate(x), 1)
            x = x + mix(torch.cat([y, torch.einsum("bcnt,nm->bcmt", y, adjacency)], 1))
        return m.last(x)

    def block():
        return nn.ModuleList([nn.Conv2d(d, 2 * d, (1, 3), padding=(0, 1)), nn.Conv2d(2 * d, d, 1)])

    nodes = {name: nn.Embedding(7, 5 * w) for name in ("sources", "targets")}
    return Function(
        forward,
        first=nn.Conv2d(2, d, 1),
        blocks=repeated(3 + n, block),
        last=nn.Conv2d(d, 3, 1),
        **nodes,
    )


def bert4rec(w, n):
    return text(
        hf.BertForMaskedLM, hf.BertConfig, **usual(w, n, hidden_act="relu", type_vocab_size=3)
    )


def feature_tokens(w, n):
    d = 32 * w

    def forward(m, numbers, ids):
        tokens = numbers[..., None] * m.scales.weight + m.shifts.weight
        first = m.first.weight.expand(ids.shape[0], -1, -1)
        return m.head(m.body(torch.cat([first, tokens, fields(m.tables, ids)], 1))[:, 0])

    rows = {"scales": 6, "shifts": 6, "first": 1}
    learned = {name: nn.Embedding(count, d) for name, count in rows.items()}
    return Function(
        forward,
        tables=tables(d),
        body=encoder(d, 4 * w, 44 * w, 3 + n),
        head=nn.Linear(d, 1),
        **learned,
    )


def mask_net(w, n):
    d = 40 * w

    def forward(m, ids):
        x = first = fields(m.tables, ids).flatten(1)
        for mask, layer in m.blocks:
            x = layer(x * mask(first)).relu()
        return m.head(x).sigmoid()

    def block():
        return nn.ModuleList([mlp(d, 2 * d, d), nn.Sequential(nn.Linear(d, d), nn.LayerNorm(d))])

    return Function(
        forward, tables=tables(10 * w), blocks=repeated(3 + n, block), head=nn.Linear(d, 1)
    )


def gru4rec(w, n):
    def forward(m, items):
        return m.narrow(m.body(m.table(items))[0][:, -1]) @ m.table.weight.T

    body = nn.GRU(12 * w, 20 * w, 3 + n, batch_first=True)
    return Function(
        forward, table=nn.Embedding(90, 12 * w), body=body, narrow=nn.Linear(20 * w, 12 * w)
    )


def falcon_h1(w, n):
    sizes = {
        "mamba_n_heads": 8 * w,
        "mamba_d_head": 12,
        "mamba_d_ssm": 96 * w,
        "mamba_d_state": 10,
        "mamba_chunk_size": 4,
    }
    return language("FalconH1", **gqa(w, n, head_dim=24, **sizes))


def lru(w, n):
    """A linear recurrent unit, whose state is as wide as a hidden layer."""
    d, state = 24 * w, 36 * w

    def forward(m, x):
        x = m.first(x)
        for norm, write, decay, read in m.blocks:
            kept = F.logsigmoid(decay(y := norm(x))).cumsum(1)
            x = x + F.glu(read(kept.exp() * (write(y) * (-kept).exp()).cumsum(1)))
        return m.last(x.mean(1))

    def block():
        return nn.ModuleList(
            [nn.LayerNorm(d), nn.Linear(d, state), nn.Linear(d, state), nn.Linear(state, 2 * d)]
        )

    return Function(
        forward, first=nn.Linear(3, d), blocks=repeated(3 + n, block), last=nn.Linear(d, 7)
    )


def gpt_oss(w, n):
    routing = {
        "num_local_experts": 5,
        "num_experts_per_tok": 2,
        "experts_implementation": "batched_mm",
    }
    return language(
        "GptOss", **gqa(w, n, num_hidden_layers=4 + 2 * n, head_dim=16, sliding_window=4, **routing)
    )


def cohere2(w, n):
    return language(
        "Cohere2",
        **gqa(
            w,
            n,
            num_hidden_layers=4 + 2 * n,
            sliding_window=4,
            layer_types=["sliding_attention", "full_attention"] * (2 + n),
        ),
    )


VOLUME = floats(1, ("depth", 4, 6), ("height", 8, 6), ("width", 8, 10))
FAMILIES = {
    "control_net": Family(
        control_net, (floats(4, 8, 8), floats(), TEXT, floats(3, 16, 16)), stages()
    ),
    "prior": Family(prior, (floats(20), floats(), floats(20), TEXT), stages(3)),
    "diffusion_policy": Family(
        diffusion_policy, (floats(3, ("steps", 8, 12)), floats(), floats(9)), stages(2, 3)
    ),
    "ltx_video": Family(ltx_video, (floats(12, 10), TEXT, floats()), stages(3)),
    "tiny_encoder": Family(tiny_encoder, (image(3, 16, 24),), stages(2, 3, 3)),
    "darknet": Family(darknet, (image(3, 32, 48),), stages(2, 3, 2)),
    "gelan": Family(gelan, (image(3, 16, 24),), stages(3)),
    "retina_face": Family(retina_face, (image(3, 16, 24),), stages(3, 3)),
    "table_transformer": Family(table_transformer, (image(),), stages(2, 2, 3, 2, 3, 3)),
    "beit_segmentation": Family(beit_segmentation, (floats(3, 64, 64),), stages(2, 2, 2, 2)),
    "van": Family(van, (image(3, 16, 24),), stages(2, 3)),
    "vnet": Family(vnet, (VOLUME,), stages(2, 3, 2)),
    "vit_det": Family(vit_det, (floats(3, 64, 64),), stages(3)),
    "melgan": Family(melgan, (floats(20, FRAMES),), stages(3, 3)),
    "speech_to_text": Family(speech_to_text, (floats(FRAMES, 20), TOKENS), stages(3, 3)),
    "sepformer": Family(sepformer, (WAVE,), stages(3)),
    "data2vec_audio": Family(data2vec_audio, (WAVE,), stages(3)),
    "crnn": Family(crnn, (floats(FRAMES, 20),), stages(3)),
    "nhits": Family(nhits, (floats(24),), stages(4)),
    "informer": Family(informer, (floats(FRAMES, 5), floats(("horizon", 9, 14), 5)), stages(3, 2)),
    "gated_residuals": Family(gated_residuals, (floats(FRAMES, 3),), stages(3)),
    "bert4rec": Family(bert4rec, (TOKENS, TOKENS), stages(3)),
    "graph_wavenet": Family(graph_wavenet, (floats(2, 7, FRAMES),), stages(3)),
    "feature_tokens": Family(feature_tokens, (floats(6), ids(4)), stages(3)),
    "gru4rec": Family(gru4rec, (TOKENS,), stages(3)),
    "mask_net": Family(mask_net, (ids(4),), stages(3)),
    "lru": Family(lru, (floats(FRAMES, 3),), stages(3)),
    "falcon_h1": Family(falcon_h1, (SHORT,), stages(3)),
    "repvit": Family(repvit, (image(3, 32, 48),), stages(4, 4, step=2)),
    "cohere2": Family(cohere2, (TOKENS,), stages(4, step=2)),
    "gpt_oss": Family(gpt_oss, (TOKENS,), stages(4, step=2)),
}

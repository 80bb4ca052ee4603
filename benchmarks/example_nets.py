"""Constructors for `constructors.py`, in the styles that people write them in.

`POINTS` has other arguments for each, chosen without regard to what a fit would try.
"""

import itertools

import torch
import torch.nn.functional as F
from torch import nn

POINTS = {}


def tried_at(*points):
    def register(function):
        POINTS[function] = points
        return function

    return register


def ids(vocab, *shape):
    return torch.randint(0, vocab, shape)


class Lambda(nn.Module):
    """A module from a function of itself and the inputs, and its parts."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, nn.ModuleList(part) if isinstance(part, list) else part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def residual(*layers):
    return Lambda(lambda m, x: x + m.inner(x), inner=nn.Sequential(*layers))


def mlp(dim, hidden):
    return nn.Sequential(nn.Linear(dim, hidden), nn.GELU(), nn.Linear(hidden, dim))


@tried_at({"width": 77, "depth": 1, "features": 5}, {"width": 500, "depth": 14, "batch": 1})
def plain_mlp(features=20, width=64, depth=3, classes=10, dropout=0.1, batch=4):
    sizes, layers = [features] + [width] * depth, []
    for a, b in itertools.pairwise(sizes):
        layers += [nn.Linear(a, b), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(width, classes)), torch.randn(batch, features)


@tried_at(
    {"dim": 75, "depth": 5, "patch": 5, "size": 37, "token_ratio": 0.7},
    {"dim": 512, "depth": 1, "patch": 16, "size": 224, "channel_ratio": 2.5, "batch": 1},
)
def mixer(dim=64, depth=4, patch=4, token_ratio=0.5, channel_ratio=4.0, size=32, batch=2):
    tokens = (size // patch) ** 2

    def forward(m, x):
        x = m.stem(x).flatten(2).transpose(1, 2)
        for across, within in zip(m.across, m.within, strict=True):
            x = within(x + across(x.transpose(1, 2)).transpose(1, 2))
        return m.head(x.mean(1))

    model = Lambda(
        forward,
        stem=nn.Conv2d(3, dim, patch, patch),
        across=[mlp(tokens, int(dim * token_ratio)) for _ in range(depth)],
        within=[
            residual(nn.LayerNorm(dim), mlp(dim, int(dim * channel_ratio))) for _ in range(depth)
        ],
        head=nn.Linear(dim, 10),
    )
    return model, torch.randn(batch, 3, size, size)


@tried_at(
    {"dim": 90, "heads": 5, "encoders": 1, "decoders": 7, "source": 33, "target": 5},
    {"dim": 512, "heads": 8, "encoders": 6, "decoders": 1, "ff": 2048, "batch": 1},
)
def seq2seq(dim=32, heads=4, encoders=2, decoders=3, ff=80, batch=2, source=12, target=9):
    model = nn.Transformer(dim, heads, encoders, decoders, ff, batch_first=True)
    return model, (torch.randn(batch, source, dim), torch.randn(batch, target, dim))


@tried_at({"hidden": 57, "layers": 1, "seq": 3}, {"embed": 300, "hidden": 256, "layers": 9})
def bigru_tagger(vocab=200, embed=24, hidden=32, layers=2, tags=9, batch=3, seq=11):
    model = Lambda(
        lambda m, x: m.out(m.gru(m.embed(x))[0]),
        embed=nn.Embedding(vocab, embed),
        gru=nn.GRU(embed, hidden, layers, batch_first=True, bidirectional=True),
        out=nn.Linear(2 * hidden, tags),
    )
    return model, ids(vocab, batch, seq)


@tried_at(
    {"channels": 19, "layers": 7, "stacks": 1, "kernel": 3, "length": 333},
    {"channels": 64, "skip": 256, "layers": 10, "stacks": 4, "length": 4000},
)
def wavenet(channels=16, skip=24, layers=4, stacks=2, kernel=2, batch=2, length=64):
    def block(dilation):
        def forward(m, x):
            a, b = m.conv(F.pad(x, ((kernel - 1) * dilation, 0))).chunk(2, 1)
            z = a.tanh() * b.sigmoid()
            return x + m.res(z), m.skip(z)

        return Lambda(
            forward,
            conv=nn.Conv1d(channels, 2 * channels, kernel, dilation=dilation),
            res=nn.Conv1d(channels, channels, 1),
            skip=nn.Conv1d(channels, skip, 1),
        )

    def forward(m, x):
        x, total = m.stem(x), 0
        for one in m.blocks:
            x, out = one(x)
            total = total + out
        return m.head(total.relu())

    blocks = [block(2**i) for _ in range(stacks) for i in range(layers)]
    model = Lambda(
        forward, stem=nn.Conv1d(1, channels, 1), blocks=blocks, head=nn.Conv1d(skip, 256, 1)
    )
    return model, torch.randn(batch, 1, length)


@tried_at({"latent": 33, "base": 7, "stages": 2}, {"base": 64, "stages": 6, "batch": 1})
def dcgan(latent=16, base=8, stages=3, channels=3, batch=2):
    width = base * 2 ** (stages - 1)
    layers = [nn.ConvTranspose2d(latent, width, 4, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
    for _ in range(stages - 1):
        layers += [nn.ConvTranspose2d(width, width // 2, 4, 2, 1, bias=False)]
        layers += [nn.BatchNorm2d(width := width // 2), nn.ReLU()]
    model = nn.Sequential(*layers, nn.ConvTranspose2d(base, channels, 4, 2, 1), nn.Tanh())
    return model, torch.randn(batch, latent, 1, 1)


@tried_at(
    {"dim": 66, "heads": 3, "latents": 7, "depth": 1, "repeats": 5, "tokens": 301},
    {"dim": 256, "heads": 8, "depth": 6, "repeats": 1, "features": 3},
)
def perceiver(dim=32, heads=4, latents=8, depth=2, repeats=2, features=12, batch=2, tokens=40):
    def forward(m, data):
        x = m.latents.expand(len(data), -1, -1)
        for _ in range(repeats):
            x = x + m.cross(x, data, data, need_weights=False)[0]
            for layer in m.layers:
                x = layer(x)
        return x.mean(1)

    model = Lambda(
        forward,
        latents=nn.Parameter(torch.randn(latents, dim)),
        cross=nn.MultiheadAttention(dim, 1, kdim=features, vdim=features, batch_first=True),
        layers=[
            nn.TransformerEncoderLayer(dim, heads, 2 * dim, batch_first=True) for _ in range(depth)
        ],
    )
    return model, torch.randn(batch, tokens, features)


@tried_at({"hidden": 45, "layers": 1, "edges": 7}, {"nodes": 2708, "edges": 10556, "layers": 8})
def message_passing(features=9, hidden=32, layers=3, nodes=20, edges=50):
    def forward(m, x, index):
        x = m.encode(x)
        for message, update in zip(m.messages, m.updates, strict=True):
            sent = message(torch.cat([x[index[0]], x[index[1]]], -1))
            x = update(torch.zeros_like(x).index_add(0, index[1], sent), x)
        return x

    model = Lambda(
        forward,
        encode=nn.Linear(features, hidden),
        messages=[nn.Linear(2 * hidden, hidden) for _ in range(layers)],
        updates=[nn.GRUCell(hidden, hidden) for _ in range(layers)],
    )
    return model, (torch.randn(nodes, features), ids(nodes, 2, edges))


@tried_at(
    {"width": 21, "blocks": 1, "reduction": 8, "size": 45},
    {"width": 160, "blocks": 9, "reduction": 16, "size": 64, "batch": 1},
)
def se_resnet(width=16, blocks=2, reduction=4, classes=10, batch=2, size=32):
    def block(a, b, stride):
        narrow = max(b // reduction, 4)
        body = [
            nn.Conv2d(a, b, 3, stride, 1),
            nn.BatchNorm2d(b),
            nn.ReLU(),
            nn.Conv2d(b, b, 3, 1, 1),
        ]
        gate = [
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(b, narrow, 1),
            nn.ReLU(),
            nn.Conv2d(narrow, b, 1),
        ]
        return Lambda(
            lambda m, x: (y := m.body(x)) * m.gate(y).sigmoid() + m.skip(x),
            body=nn.Sequential(*body),
            gate=nn.Sequential(*gate),
            skip=nn.Conv2d(a, b, 1, stride) if stride > 1 else nn.Identity(),
        )

    layers, a = [nn.Conv2d(3, width, 3, 1, 1)], width
    for stage in range(3):
        for i in range(blocks):
            layers.append(block(a, a := width << stage, 2 if stage and not i else 1))
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(a, classes))
    return model, torch.randn(batch, 3, size, size)


@tried_at(
    {"dim": 55, "depth": 7, "dense": 3, "every": 3, "experts": 3, "k": 3},
    {"dim": 256, "depth": 13, "dense": 2, "every": 1, "experts": 16, "k": 1, "seq": 7},
)
def sparse_decoder(dim=32, depth=5, dense=1, every=2, experts=4, k=2, batch=2, seq=10):
    def routed(m, x):
        flat = x.flatten(0, 1)
        weights, chosen = m.router(flat).topk(k)
        out = m.shared(flat)
        for index, expert in enumerate(m.experts):
            mask = (chosen == index).any(-1)
            if mask.any():
                out[mask] += expert(flat[mask]) * weights[chosen == index][:, None]
        return out.view_as(x)

    def feed_forward(i):
        if i < dense or i % every:
            return mlp(dim, 4 * dim)
        parts = [mlp(dim, dim // 2) for _ in range(experts)]
        return Lambda(routed, router=nn.Linear(dim, experts), shared=mlp(dim, dim), experts=parts)

    blocks = [residual(nn.LayerNorm(dim), feed_forward(i)) for i in range(depth)]
    return nn.Sequential(*blocks), torch.randn(batch, seq, dim)


@tried_at(
    {"width": 13, "modes": 5, "depth": 1, "size": 37}, {"width": 64, "modes": 32, "size": 256}
)
def fourier_operator(width=8, modes=4, depth=3, batch=2, size=16):
    def spectral(m, x):
        spectrum = torch.fft.rfft(x)
        out = torch.zeros_like(spectrum)
        out[..., :modes] = torch.einsum("bim,iom->bom", spectrum[..., :modes], m.weight)
        return F.gelu(torch.fft.irfft(out, x.shape[-1]) + m.local(x))

    def layer():
        weight = nn.Parameter(torch.randn(width, width, modes, dtype=torch.cfloat))
        return Lambda(spectral, weight=weight, local=nn.Conv1d(width, width, 1))

    layers = [nn.Conv1d(2, width, 1), *(layer() for _ in range(depth)), nn.Conv1d(width, 1, 1)]
    return nn.Sequential(*layers), torch.randn(batch, 2, size)


@tried_at(
    {"fields": 7, "embed": 5, "cross": 1}, {"fields": 26, "embed": 64, "dense": 13, "cross": 6}
)
def recommender(fields=4, rows=100, embed=8, dense=6, cross=2, hidden=32, batch=5):
    width = fields * embed + dense

    def forward(m, numbers, categories):
        x = first = torch.cat([numbers, *(t(categories[:, i]) for i, t in enumerate(m.tables))], 1)
        for layer in m.cross:
            x = first * layer(x) + x
        return m.top(x)

    model = Lambda(
        forward,
        tables=[nn.Embedding(rows, embed) for _ in range(fields)],
        cross=[nn.Linear(width, width) for _ in range(cross)],
        top=nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, 1)),
    )
    return model, (torch.randn(batch, dense), ids(rows, batch, fields))


@tried_at(
    {"base": 6, "levels": 2, "size": 20}, {"base": 32, "levels": 5, "latent": 128, "size": 128}
)
def conv_autoencoder(base=8, levels=3, latent=10, batch=2, size=32):
    widths = [3] + [base * 2**i for i in range(levels)]
    pairs, side = list(itertools.pairwise(widths)), size >> levels
    assert side << levels == size
    return nn.Sequential(
        *(nn.Sequential(nn.Conv2d(a, b, 4, 2, 1), nn.ReLU()) for a, b in pairs),
        nn.Flatten(),
        nn.Linear(widths[-1] * side * side, latent),
        nn.Linear(latent, widths[-1] * side * side),
        nn.Unflatten(1, (widths[-1], side, side)),
        *(nn.Sequential(nn.ReLU(), nn.ConvTranspose2d(b, a, 4, 2, 1)) for a, b in pairs[::-1]),
    ), torch.randn(batch, 3, size, size)


@tried_at(
    {"dim": 45, "heads": 3, "depth": 1, "rank": 3, "seq": 77},
    {"dim": 768, "heads": 12, "depth": 12, "ffn": 3072, "rank": 16, "batch": 1},
)
def peft_bert(dim=32, heads=4, depth=2, ffn=70, rank=4, vocab=300, batch=2, seq=12):
    from peft import LoraConfig, get_peft_model
    from transformers import BertConfig, BertForSequenceClassification

    model = BertForSequenceClassification(
        BertConfig(
            vocab_size=vocab,
            hidden_size=dim,
            num_hidden_layers=depth,
            num_attention_heads=heads,
            intermediate_size=ffn,
        )
    )
    lora = LoraConfig(r=rank, target_modules=["query", "value"])
    return get_peft_model(model, lora), {"input_ids": ids(vocab, batch, seq)}


@tried_at(
    {"dim": 50, "heads": 3, "head": 7, "depth": 1, "decoders": 4, "target": 1},
    {"dim": 512, "heads": 8, "head": 64, "depth": 6, "decoders": 6, "source": 200},
)
def t5(dim=32, heads=4, head=8, ffn=60, depth=2, decoders=2, vocab=300, source=12, target=7):
    from transformers import T5Config, T5ForConditionalGeneration

    config = T5Config(
        vocab_size=vocab,
        d_model=dim,
        d_kv=head,
        d_ff=ffn,
        num_layers=depth,
        num_decoder_layers=decoders,
        num_heads=heads,
    )
    inputs = {"input_ids": ids(vocab, 2, source), "decoder_input_ids": ids(vocab, 2, target)}
    return T5ForConditionalGeneration(config), inputs


@tried_at(
    {"dim": 48, "state": 5, "head": 12, "depth": 1, "seq": 21},
    {"dim": 256, "state": 64, "head": 32, "depth": 5, "chunk": 16, "seq": 100},
)
def mamba2(dim=32, state=8, head=8, depth=2, chunk=8, vocab=200, batch=2, seq=16):
    from transformers import Mamba2Config, Mamba2ForCausalLM

    config = Mamba2Config(
        vocab_size=vocab,
        hidden_size=dim,
        state_size=state,
        head_dim=head,
        num_heads=2 * dim // head,
        n_groups=1,
        num_hidden_layers=depth,
        chunk_size=chunk,
        use_cache=False,
    )
    return Mamba2ForCausalLM(config), {"input_ids": ids(vocab, batch, seq)}


@tried_at(
    {"dim": 18, "heads": 3, "early": 1, "late": 5, "window": 3, "size": 72},
    {"dim": 96, "heads": 3, "early": 2, "late": 18, "window": 7, "size": 224},
)
def timm_swin(dim=16, heads=2, early=2, late=4, window=4, classes=10, batch=2, size=64):
    from timm.models.swin_transformer import SwinTransformer

    model = SwinTransformer(
        img_size=size,
        embed_dim=dim,
        depths=(early, late),
        num_heads=(heads, 2 * heads),
        window_size=window,
        num_classes=classes,
    )
    return model, torch.randn(batch, 3, size, size)


@tried_at({"dim": 13, "depth": 1, "size": 70}, {"dim": 128, "depth": 27, "kernel": 5, "size": 224})
def timm_convnext(dim=16, depth=3, kernel=7, classes=10, batch=2, size=64):
    from timm.models.convnext import ConvNeXt

    dims = [dim << stage for stage in range(4)]
    model = ConvNeXt(depths=(2, 2, depth, 2), dims=dims, kernel_sizes=kernel, num_classes=classes)
    return model, torch.randn(batch, 3, size, size)


@tried_at({"width_mult": 0.35, "size": 97}, {"width_mult": 1.4, "classes": 1000, "size": 224})
def torchvision_mobilenet(width_mult=1.0, classes=10, batch=2, size=64):
    from torchvision.models import MobileNetV2

    return MobileNetV2(classes, width_mult), torch.randn(batch, 3, size, size)


@tried_at({"base": 24, "layers": 1, "size": 20}, {"base": 128, "layers": 4, "batch": 1, "size": 64})
def diffusers_unet(base=16, layers=2, channels=3, batch=2, size=16):
    from diffusers import UNet2DModel

    model = UNet2DModel(
        in_channels=channels,
        out_channels=channels,
        block_out_channels=(base, 2 * base),
        layers_per_block=layers,
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
        norm_num_groups=8,
    )
    return model, (torch.randn(batch, channels, size, size), ids(1000, batch))

"""The built-in specs, against torchvision and transformers, and run in ONNX Runtime."""

import json

import pytest

import symcount
from symcount.readers.spec.library import built_in
from tests.readers.spec.tools import check_in_runtime

PUBLISHED = {
    "alexnet": (61_100_840, 714_188_480),
    "vgg16": (138_357_544, 15_470_264_320),
    "googlenet": (6_624_904, 1_498_376_192),
    "resnet18": (11_689_512, 1_814_073_344),
    "resnet34": (21_797_672, 3_663_761_408),
    "resnet50": (25_557_032, 4_089_184_256),
    "resnet101": (44_549_160, 7_801_405_440),
    "resnet152": (60_192_808, 11_513_626_624),
    "densenet121": (7_978_856, 2_834_161_664),
    "mobilenet_v2": (3_504_872, 300_774_272),
    "mobilenet_v3_large": (5_483_032, 216_589_760),
    "mobilenet_v3_small": (2_542_856, 56_510_400),
    "efficientnet_b0": (5_288_548, 385_814_752),
    "efficientnet_b4": (19_341_616, 4_393_771_024),
    "convnext_tiny": (28_589_128, 4_455_531_264),
    "swin_t": (28_288_354, 4_490_566_656),
    "vit_b_16": (86_567_656, 17_563_828_224),
    "vit_l_16": (304_326_632, 61_554_712_576),
    "lenet": (61_706, None),
    "gpt2": (124_439_808, None),
    "gpt2_xl": (1_557_611_200, None),
    "bert_base": (109_482_240, None),
    "t5_small": (60_506_624, None),
    "opt_350m": (331_196_416, None),
    "pythia_1_4b": (1_414_647_808, None),
    "whisper_small": (241_734_912, None),
    "llama2_7b": (6_738_415_616, None),
    "llama3_8b": (8_030_261_248, None),
    "llama3_70b": (70_553_706_496, None),
    "mixtral_8x7b": (46_702_792_704, None),
    "deepseek_v3": (671_026_404_352, None),
    "deepseek_v32": (671_877_929_216, None),
    "gpt_oss_20b": (20_914_757_184, None),
    "glm4_5_air": (106_852_245_504, None),
    "qwen3_next_80b": (79_674_391_296, None),
    "granite4_h_tiny": (6_939_037_248, None),
    "nemotron3_nano": (31_577_937_344, None),
    "lfm2_1_2b": (1_170_340_608, None),
    "mamba_130m": (129_135_360, None),
    "mamba2_7b": (7_285_403_648, None),
    "modernbert_base": (149_655_232, None),
    "bart_large": (406_291_456, None),
    "dinov2_base": (86_580_480, None),
    "clip_vit_b_32": (151_277_313, None),
    "siglip_base": (203_155_970, None),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_totals(name):
    params, macs = PUBLISHED[name]
    ledger = symcount.load(name).count()
    assert ledger.params == params
    assert macs is None or ledger.macs == macs


@pytest.mark.parametrize(
    ("name", "sizes", "params", "macs"),
    [
        ("mobilenet_v2", {"alpha": 0.5}, 1_968_680, 97_131_840),
        ("mobilenet_v2", {"alpha": 1.4}, 6_108_776, 582_195_824),
        ("vit_b_16", {"H": 384, "W": 384}, 86_859_496, 55_484_350_464),
        ("alexnet", {"B": 2, "H": 131, "W": 97}, 61_100_840, 402_485_248),
        ("googlenet", {"B": 2, "H": 131, "W": 97}, 6_624_904, 743_998_208),
        ("resnet50", {"B": 2, "H": 131, "W": 97}, 25_557_032, 2_567_865_088),
        ("densenet121", {"B": 2, "H": 131, "W": 97}, 7_978_856, 1_434_313_472),
        ("efficientnet_b0", {"B": 2, "H": 131, "W": 97}, 5_288_548, 259_176_000),
        ("convnext_tiny", {"B": 2, "H": 131, "W": 97}, 28_589_128, 2_183_460_864),
        ("swin_t", {"B": 2, "H": 131, "W": 97}, 28_288_354, 3_044_487_168),
        ("mobilenet_v3_large", {"alpha": 0.35}, 997_064, 35_278_408),
        ("mobilenet_v3_small", {"alpha": 1.25}, 3_644_912, 88_155_944),
        ("mobilenet_v3_large", {"last": 512, "t": 0.75}, 3_247_128, 151_872_696),
    ],
)
def test_other_sizes_as_in_pytorch(name, sizes, params, macs):
    model = symcount.load(name)
    assert (model.count(sizes).params, model.count(sizes).macs) == (params, macs)
    assert model.formula().at(sizes) == (params, macs)


def test_dit_has_its_papers_size_and_cost():
    """Peebles and Xie give 675 M parameters and 118.6 G multiply-adds for DiT-XL/2."""
    ledger = symcount.load("dit_xl_2").count()
    assert (round(ledger.params / 1e6), round(ledger.macs / 1e9, 1)) == (675, 118.6)


def test_mixtures_have_their_published_active_parameters():
    assert round(symcount.load("mixtral_8x7b").count().totals.active / 1e9, 1) == 12.9
    assert int(symcount.load("deepseek_v3").count().totals.active / 1e9) == 37


def test_the_hybrid_freezes_a_whole_resnet34_but_for_its_classifier():
    assert symcount.load("resnet34_vit").count().totals.frozen == 21_797_672 - 513_000


def test_depth_is_never_unrolled():
    model = symcount.load("deepseek_v3")
    assert len(model.count(L=10).layers) == len(model.count(L=10_000).layers)


@pytest.mark.parametrize("name", built_in())
def test_every_spec_has_a_width_and_a_depth(name):
    roles = {info.role for info in symcount.load(name)._analysis.network.symbols.values()}
    assert {"batch", "width", "depth"} <= roles


TEXT = {"d": 32, "h": 2, "V": 50, "L": 2}
LLAMA = TEXT | {"dh": 8, "kv": 1}
SMALL = {
    "alexnet": {"d": 4, "f": 8},
    "vgg16": {"d": 2, "f": 8},
    "googlenet": {"d": 8},
    "resnet50": {"d": 4, "L3": 2},
    "resnet34_vit": {"c": 4, "d": 64, "L": 1, "H": 64, "W": 96},
    "densenet121": {"k": 4, "L2": 2, "L3": 3, "L4": 1},
    "mobilenet_v1": {"alpha": 0.25},
    "mobilenet_v3_small": {"alpha": 0.25},
    "efficientnet_b0": {"alpha": 0.25},
    "convnext_tiny": {"d": 4, "L3": 2},
    "swin_t": {"d": 32, "L3": 1, "L4": 1},
    "unet": {"d": 2},
    "vit_b_16": {"d": 64, "L": 1, "H": 40, "W": 50},
    "gray_cnn": {"H": 20, "W": 23},
    "shared_mlp": {"L": 3},
    "lstm_lm": {"d": 8, "e": 5, "V": 50},
    "gpt2": TEXT,
    "dit_xl_2": {"d": 72, "L": 2, "K": 3, "H": 6, "W": 4},
    "bert_base": TEXT,
    "opt_350m": TEXT | {"e": 8},
    "pythia_1_4b": TEXT,
    "t5_small": TEXT | {"Le": 2, "T": 3},
    "whisper_small": TEXT | {"he": 2, "Le": 1, "Pe": 6},
    "llama3_8b": LLAMA | {"f": 8},
    "mixtral_8x7b": LLAMA | {"fe": 8},
    "deepseek_v3": TEXT
    | {"f": 8, "fe": 4, "rq": 8, "rkv": 4, "dh": 4, "dr": 4, "dv": 6, "Ld": 1, "E": 4, "k": 2},
}


@pytest.mark.parametrize("name", SMALL)
def test_built_models_run_at_other_input_sizes(name):
    model = symcount.load(name).at(SMALL[name])
    dynamic = {"B": 2, "H": 67, "W": 85, "S": 7}.items()
    sizes = {
        key: n
        for key, n in dynamic
        if key in model._analysis.network.symbols and key not in SMALL[name]
    }
    check_in_runtime(model, **sizes)


def test_the_list_describes_every_spec(command):
    listed = json.loads(command("specs", "--format", "json").out)
    assert [entry["name"] for entry in listed] == list(built_in())
    assert len({entry["description"] for entry in listed} - {""}) == len(listed)


def test_a_printed_spec_works_from_any_folder(command, tmp_path):
    copy = tmp_path / "mine.json"
    copy.write_text(command("specs", "gpt2").out, encoding="utf-8")
    assert symcount.load(copy).count().params == 124_439_808

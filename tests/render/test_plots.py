"""Plots are checked through what matplotlib was given to draw."""

import sys

import numpy as np
import pytest

import symcount
from tests.render.models import convolutions, hostile, incomplete, unrepeated

KINDS = ["ledger", "scaling", "contours", "memory"]


def texts(figure):
    from matplotlib.text import Text

    return [label.get_text().strip().replace("\xa0", " ") for label in figure.findobj(Text)]


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("PDF", b"%PDF")]
)
def test_the_suffix_picks_the_format(command, tmp_path, suffix, start):
    path = tmp_path / f"ledger.{suffix}"
    assert command("plot", "tiny_cnn", "-o", path).status == 0
    assert path.read_bytes().startswith(start)
    assert b"/Type3" not in path.read_bytes()
    assert "--force" in command("plot", "tiny_cnn", "-o", path).err


def test_the_ledger_marks_the_bottleneck():
    figure = symcount.load("tiny_cnn").plot()
    _, params, macs = figure.axes
    assert [bar.get_width() for bar in params.patches if bar.get_width()] == [448, 4640, 20490]
    colours = [bar.get_facecolor() for bar in macs.patches]
    (marked,) = (bar for bar in macs.patches if colours.count(bar.get_facecolor()) == 1)
    assert marked.get_width() == 16 * 16 * 144 * 32
    assert {"1×32×16×16", "1.18 M, 71.8%"} <= set(texts(figure))


def test_a_long_ledger_keeps_its_dearest_rows():
    figure = symcount.load(unrepeated(200)[0]).plot("ledger", by="layer")
    assert len(figure.axes[1].patches) <= 64
    assert any("dearest of 200 rows" in text for text in texts(figure))


def test_curves_follow_the_formula():
    figure = symcount.load("gpt2").at(L=24).plot("scaling", vary="d")
    factors, params = figure.axes[0].lines[0].get_data()
    d = 768 * factors
    assert np.allclose(params, 24 * (12 * d**2 + 13 * d) + (50257 + 1024 + 2) * d, rtol=1e-3)


def test_a_convolution_costs_the_square_of_its_resolution():
    shown = texts(symcount.load(convolutions()).plot("scaling"))
    assert "resolution H, W: slope 2.00" in shown
    assert any("leaves H and W open" in " ".join(text.split()) for text in shown)


def test_the_marked_contour_keeps_the_models_parameters():
    axes = symcount.load("gpt2").plot("contours").axes[0]
    across, up = axes.collections[-1].get_paths()[0].vertices.T
    d, depth = 768 * across, 12 * up
    assert np.allclose(depth * (12 * d**2 + 13 * d) + 51283 * d, 124_439_808, rtol=0.02)
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("width d", "depth L")


def test_memory_parts_end_at_the_total():
    figure = symcount.load("gpt2").plot("memory", train=True, device="1GiB")
    *parts, total = figure.axes[0].patches
    assert parts[0].get_width() == pytest.approx(4 * 124_439_808 / 2**30)
    assert parts[-1].get_x() + parts[-1].get_width() == pytest.approx(total.get_width())
    assert any(text.endswith("does not fit") for text in texts(figure))


def test_measured_layers_lie_under_the_roof():
    figure = symcount.load("tiny_cnn").plot("roofline", threads=1)
    (axes,) = figure.axes
    places = np.concatenate([dots.get_offsets() for dots in axes.collections])
    assert len(places) == 3
    assert np.all(places[:, 1] <= np.interp(places[:, 0], *axes.lines[0].get_data()) * 1.001)
    assert any("Measured in ONNX Runtime" in text for text in texts(figure))


def test_a_device_gives_its_own_roof():
    figure = symcount.load("llama2_7b").plot("roofline", device="h100", dtype="bf16")
    assert max(figure.axes[0].lines[0].get_ydata()) == pytest.approx(989e12, rel=0.01)
    assert any("Not measured" in text for text in texts(figure))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [*KINDS, "roofline"])
def test_hostile_names_stay_text(saved, kind):
    from xml.etree import ElementTree

    device = {"device": "h100"} if kind == "roofline" else {}
    figure = symcount.load(saved(hostile(), r"$\frac$ <模型>.onnx")).plot(kind, **device)
    assert figure.encoded("png").startswith(b"\x89PNG")
    words = "".join(ElementTree.fromstring(figure.encoded("svg")).itertext())
    assert r"<模型>" in words
    assert kind != "ledger" or "卷积层" in words


def test_an_incomplete_count_is_drawn_and_exits_3(command, saved, tmp_path):
    assert command("plot", saved(incomplete()), "-o", tmp_path / "a.svg").status == 3
    assert "MACs: ≥ 48" in (tmp_path / "a.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "a.jpg"], "must end in .png, .svg or .pdf"),
        (["-o", "absent/a.png"], "cannot write"),
        (["-o", "a.png", "--set", "d=10**18"], "too large to draw"),
        (["-o", "a.png", "--train"], "takes no --train"),
        (["-o", "a.png", "--kind", "scaling", "--vary", "dd"], "did you mean 'd'?"),
        (["-o", "a.png", "--kind", "scaling", "--vary", "sequence"], "no sequence symbol"),
        (["-o", "a.png", "--kind", "contours", "--vary", "d"], "two sizes"),
        (["-o", "a.png", "--kind", "contours", "--vary", "d,width"], "two sizes"),
        (["-o", "a.png", "--kind", "roofline", "--device", "8GiB"], "is unknown"),
    ],
)
def test_bad_input_leaves_no_file(command, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    done = command("plot", "tiny_cnn", *words)
    assert (done.status, list(tmp_path.iterdir())) == (2, [])
    assert message in done.err


def test_without_matplotlib_both_commands_say_how_to_get_it(command, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    done = command("plot", "tiny_cnn", "-o", tmp_path / "a.png")
    assert done.status == 2
    assert "pip install matplotlib" in done.err
    assert "pip install matplotlib" in symcount.load("tiny_cnn").report()

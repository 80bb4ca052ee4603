"""The report, driven in headless Chromium."""

import json

import pytest
from selenium.webdriver import Keys

from tests.render.models import HOSTILE, convolutions, hostile, incomplete, unrepeated
from tests.render.tools import chromium, emulate, requested


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


class Report:
    def __init__(self, browser):
        self.browser = browser

    def __getitem__(self, name):
        return self.browser.find_element("id", name)

    def totals(self):
        return [int(self[metric].text.replace(",", "")) for metric in ("params", "macs")]

    def type(self, symbol, value):
        self[f"value-{symbol}"].clear()
        self[f"value-{symbol}"].send_keys(str(value))

    def rows(self):
        rows = "[...document.querySelectorAll('#ledger tbody tr')]"
        return self.browser.execute_script(
            f"return {rows}.map(r => [...r.cells].map(c => c.textContent))"
        )


@pytest.fixture
def report(browser, command, tmp_path):
    """Opens a model's page; afterwards, it must have logged nothing and asked for nothing."""
    page = tmp_path / "report.html"

    def opened(*words, status=0, plots=False):
        done = command("report", *words, "-o", page, "--force", *["--no-plots"] * (not plots))
        assert done.status == status, done.err
        browser.get(page.as_uri())
        return Report(browser)

    emulate(browser, 1100, 900)
    requested(browser)
    yield opened
    assert browser.get_log("browser") == []
    assert {url for url in requested(browser) if not url.startswith("data:")} == {page.as_uri()}


@pytest.fixture
def counted(command):
    def totals(model, **sizes):
        sets = [word for pair in sizes.items() for word in ("--set", "{}={}".format(*pair))]
        found = json.loads(command("count", model, *sets, "--format", "json").out)["totals"]
        return [found["params"], found["macs"]]

    return totals


def test_a_moved_slider_shows_what_count_does(report, counted):
    page = report("resnet50", plots=True)
    assert page.totals() == [25_557_032, 4_089_184_256]  # torchvision's
    for name in ("d", "L3", "H"):
        page[f"slider-{name}"].send_keys(Keys.ARROW_RIGHT)
    sizes = {name: int(page[f"value-{name}"].get_property("value")) for name in ("d", "L3", "H")}
    assert sizes == {"d": 80, "L3": 7, "H": 280}
    assert page.totals() == counted("resnet50", **sizes)
    page["reset"].send_keys(Keys.ENTER)
    assert page.totals() == [25_557_032, 4_089_184_256]
    widths = page.browser.execute_script("return [...document.images].map(i => i.naturalWidth)")
    assert len(widths) == 4
    assert all(widths)


def test_numbers_stay_exact_above_2_to_the_53(report, counted):
    page = report("llama2_7b")
    for name in ("d", "S"):
        page[f"slider-{name}"].send_keys(Keys.END)
    sizes = {name: page[f"value-{name}"].get_property("value") for name in ("d", "S")}
    assert page.totals() == counted("llama2_7b", **sizes)
    assert page.totals()[1] > 2**53
    page.type("S", 123_456_789)
    page.type("B", 1001)
    macs = page.totals()[1]
    assert macs == counted("llama2_7b", **{**sizes, "S": 123_456_789, "B": 1001})[1]
    assert int(float(macs)) != macs


def test_a_multiplier_with_rounded_channels(report, counted):
    page = report("mobilenet_v2")
    page.type("alpha", "0.75")
    assert page.totals()[0] == 2_636_424  # torchvision's mobilenet_v2(width_mult=0.75)
    page["slider-alpha"].send_keys(Keys.HOME)
    alpha = page["value-alpha"].get_property("value")
    assert page.totals() == counted("mobilenet_v2", alpha=alpha)


@pytest.mark.parametrize(
    "name", ["densenet121", "efficientnet_b4", "deepseek_v3", "swin_t", "whisper_small"]
)
def test_awkward_formulas_start_at_their_count(report, counted, name):
    assert report(name).totals() == counted(name)


def test_an_export_has_sliders_that_start_at_the_sizes_given(report, counted, saved):
    path = saved(convolutions())
    page = report(path, "--input", "1x3x9x7")
    assert page.totals() == [1376, 9 * 7 * 216 + 5 * 4 * 1152]
    page.type("d", 24)
    assert page.totals() == counted(path, d=24, H=9, W=7)
    assert page.rows()[0][1:] == ["1×24×9×7", "672", "40,824"]


def test_an_open_size_is_an_example_and_says_so(report, saved):
    page = report(saved(convolutions()), "--set", "W=H")
    assert "starts at H = 224" in page.browser.find_element("tag name", "main").text
    assert page.totals()[1] == 224 * 224 * 216 + 112 * 112 * 1152


@pytest.mark.parametrize(("value", "reason"), [(100, "64 divides d"), ("1.5", "whole"), ("x", "d")])
def test_a_size_that_makes_no_model_shows_no_number(report, value, reason):
    page = report("gpt2")
    page.type("d", value)
    assert reason in page["problem"].text
    assert page["params"].text == "?"
    page.type("d", 768)
    assert not page["problem"].is_displayed()


def test_the_ledger_sorts_and_folds_by_keyboard(report):
    page = report("gpt2")
    before = page.rows()
    page["sort-params"].send_keys(Keys.ENTER)
    assert page.rows()[0][2] == "85,054,464"  # the twelve blocks
    page.browser.find_element("css selector", "[aria-expanded]").send_keys(Keys.ENTER)
    assert [row[2] for row in page.rows()] == ["85,054,464", "38,597,376", "786,432", "1,536", ""]
    page.browser.switch_to.active_element.send_keys(Keys.SPACE)
    for _ in range(2):
        page["sort-params"].send_keys(Keys.ENTER)
    assert page.rows() == before


def test_the_button_copies_the_latex(report, command):
    page = report("gpt2")
    permissions = {"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}
    page.browser.execute_cdp_cmd("Browser.grantPermissions", permissions)
    page["copy"].click()
    copied = page.browser.execute_async_script("navigator.clipboard.readText().then(arguments[0])")
    assert copied + "\n" == command("formula", "gpt2", "--format", "latex").out


def test_it_fits_a_phone_and_follows_dark_mode(report, browser):
    report("resnet50")
    background = "return getComputedStyle(document.body).backgroundColor"
    assert browser.execute_script(background) == "rgb(255, 255, 255)"
    emulate(browser, 360, 740, "dark")
    assert browser.execute_script(background) == "rgb(18, 18, 18)"
    assert browser.execute_script("return document.documentElement.scrollWidth") == 360


def test_hostile_names_stay_text(report, saved):
    page = report(saved(hostile(), "<b>{{ 7 }}.onnx"), "--not-repeated", "*", plots=True)
    assert page.browser.execute_script("return window.ran") is None
    assert page.browser.find_element("tag name", "h1").text == "<b>{{ 7 }}"
    shown = " ".join(row[0] for row in page.rows())
    assert all(name in shown for name in (*HOSTILE[:2], "卷积层", "<img src=x"))
    assert page.totals()[0] == 16 * len(HOSTILE)


def test_an_incomplete_count_says_so(report, saved):
    page = report(saved(incomplete()), status=3, plots=True)
    assert "MACs, at least" in page["totals"].text
    assert "Mystery" in page.browser.find_element("tag name", "header").text


def test_7000_nodes_make_a_small_page_with_few_rows(report, saved, tmp_path):
    model, learned = unrepeated(3500)
    page = report(saved(model), "--not-repeated", "*", plots=True)
    assert (tmp_path / "report.html").stat().st_size < 2_000_000
    assert page.totals()[0] == learned
    assert len(page.rows()) == 101
    page.browser.find_element("css selector", ".more button").send_keys(Keys.ENTER)
    assert len(page.rows()) == 601


def test_no_file_is_replaced_unasked(command, tmp_path):
    page = tmp_path / "report.html"
    page.write_text("mine")
    done = command("report", "tiny_cnn", "-o", page)
    assert (done.status, page.read_text()) == (2, "mine")
    assert "--force" in done.err
    assert "must end in .html" in command("report", "tiny_cnn", "-o", tmp_path / "a.onnx").err

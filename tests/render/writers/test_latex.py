"""What is written must compile in one run of pdflatex, with no error and no overfull line."""

import re

import pytest

import symcount
from symcount.render.math.latex import typeset_name
from tests.render.models import SPECS, convolutions, hostile, incomplete, unrepeated
from tests.render.tools import latex_faults

PACKAGES = r"\usepackage{amsmath,array,booktabs,longtable}"


@pytest.fixture
def latex(command):
    def written(*words):
        done = command(*words, "--format", "latex")
        assert done.status in (0, 3), done.err
        return done.out

    return written


def paper(fragments, options):
    body = "\n\\clearpage\n".join(fragments)
    head = rf"\documentclass[{options}]{{article}}{PACKAGES}\begin{{document}}"
    return f"{head}\n{body}\\end{{document}}"


@pytest.mark.parametrize(("columns", "options"), [(1, "10pt"), (2, "twocolumn")])
def test_every_built_in_spec_compiles(latex, tmp_path, columns, options):
    fragments = [
        latex(*words, name, "--columns", columns)
        for name in SPECS
        for words in (["count"], ["formula", "--layers"])
    ]
    fragments.append(latex("formula", *SPECS, "--columns", columns))
    assert latex_faults(paper(fragments, options), tmp_path) == []


@pytest.mark.parametrize(
    ("columns", "options"), [(1, "10pt"), (1, "11pt"), (1, "12pt"), (2, "twocolumn")]
)
def test_awkward_tables_and_every_subcommand_compile(latex, saved, tmp_path, columns, options):
    names = saved(hostile(), r"50%_of #1 {模型} \relax.onnx")
    broken, long = saved(incomplete(), "broken.onnx"), saved(unrepeated(90)[0], "long.onnx")
    commands = [
        *(["count", names], ["count", names, "--by", "node", "--freeze", "a_b*"]),
        *(["formula", names, "--layers"], ["formula", names, broken, "--form", "exact"]),
        *(
            ["scale", names],
            ["diff", names, long],
            ["count", broken],
            ["count", long, "--by", "layer"],
        ),
        ["count", "gpt2", "--metric", "all"],
        ["count", "gpt2", "--set", f"d={64 * 10**16}", "--set", f"L={10**16}"],
        ["formula", "llama2_7b", "--metric", "all"],
        ["formula", "mobilenet_v2", "--form", "smooth"],
        ["scale", "resnet50"],
        ["scale", "gpt2", "--metric", "kv_cache"],
        ["diff", "resnet18", "resnet50"],
        ["count", names, broken, "gpt2", "--metric", "all"],
        ["scale", "gpt2", "llama3_8b"],
        ["scale", "gpt2", "llama3_8b", "--sweep", "S=64:1024:x2"],
        ["solve", "gpt2", "--for", "d,L", "--compute", "1e19,3e20"],
        ["memory", "gpt2", "--train", "--device", "h100"],
        ["diff", "gpt2", "gpt2", "--set-b", "L=24"],
    ]
    fragments = [latex(*words, "--columns", columns) for words in commands]
    assert latex_faults(paper(fragments, options), tmp_path) == []


@pytest.mark.parametrize("words", [["count"], ["formula"], ["scale"], ["diff", "tiny_cnn"]])
def test_standalone_is_a_whole_document(latex, saved, tmp_path, words):
    path = saved(hostile(), "模型_1%.onnx")
    assert r"\documentclass" not in latex(*words, path)
    assert latex_faults(latex(*words, path, "--standalone"), tmp_path) == []


def test_the_check_notices_a_line_that_is_too_long(latex, tmp_path):
    too_wide = latex("formula", "resnet50", "--columns", 1)
    assert "Overfull" in latex_faults(paper([too_wide], "twocolumn"), tmp_path)[0]


def test_names_cannot_become_commands(latex, saved):
    out = latex("count", saved(hostile()), "--by", "layer").replace(r"\allowbreak{}", "")
    assert r"\input" not in out
    assert r"\textbackslash{}input\{x\}" in out
    assert r"a\_b\%c" in out
    assert r"\symcountchar{5377}{卷}" in out
    assert "^^" not in out


def test_equations_are_aligned_and_ordered(latex):
    out = latex("formula", "gpt2")
    assert r"\text{params} &= 12\,L\,d^2 + 13\,L\,d + (V + P + 2)\,d \\" in out
    assert re.search(r"\$V\$ & vocabulary & 50,257", out)
    assert r"$S \leq P$" in out


def test_roundings_and_subscripts(latex):
    out = latex("formula", "resnet50")
    assert r"\lceil \frac{H}{s}\rceil" in out
    assert r"\sum_{i=1}^{4}" in out
    assert r"1{,}088\,L_4" in latex("formula", "resnet50", "--flat")


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("Cin", r"C_\mathrm{in}"),
        ("L3", "L_3"),
        ("c12", "c_{12}"),
        ("d_ff", r"d_\mathrm{ff}"),
        ("dh", "d_h"),
        ("alpha", r"\alpha"),
        ("L1_b", r"L_\mathrm{1,b}"),
        ("kv_heads", r"\mathit{kv\_heads}"),
    ],
)
def test_symbols(name, written):
    assert typeset_name(name) == written


def test_renaming_reaches_every_place(latex, tmp_path):
    renames = ("--rename", "d=d_model", "--rename", r"L=\ell", "--rename", "V=|V|")
    out = latex("formula", "gpt2", "--layers", "--standalone", *renames)
    assert r"12\,\ell\,d_\mathrm{model}^2" in out
    assert r"${\times}\ell$" in out
    assert not re.search(r"(?<![A-Za-z\\])(L|d(?!_))(?![A-Za-z])", out)
    assert latex_faults(out, tmp_path) == []


def test_a_very_long_symbol_is_given_a_letter(tmp_path):
    name = "number_of_channels_in_the_hidden_layer"
    spec = {
        "symcount": 1,
        "symbols": {name: {"role": "width", "value": 8}},
        "inputs": {"x": ["B", 5]},
        "layers": [{"type": "linear", "features": name}],
    }
    out = symcount.load(spec).formula().latex(standalone=True, columns=2)
    assert r"\text{params} &= 6\,d" in out
    assert "hidden" in out
    assert latex_faults(out, tmp_path) == []


def test_repeated_blocks_are_folded(latex):
    assert r"\itshape layers ${\times}12$" in latex("count", "gpt2")
    symbolic = latex("formula", "gpt2", "--layers")
    assert r"\itshape layers ${\times}L$" in symbolic
    assert r"$4\,d^2 + 4\,d$" in symbolic
    assert "those of one block" in symbolic


def test_blocks_that_grow_are_summed(latex):
    assert "sums over all repeats" in latex("formula", "densenet121", "--layers")


def test_a_long_table_runs_over_pages(latex, saved):
    model, learned = unrepeated(90)
    out = latex("count", saved(model), "--by", "layer")
    assert r"\begin{longtable}" in out
    assert re.search(rf"Total & .*{learned:,}", out)


def test_python_gives_what_the_command_does(latex, saved):
    path = saved(convolutions())
    model = symcount.load(path)
    assert model.count().latex(columns=2) + "\n" == latex("count", path, "--columns", 2)
    written = model.formula().latex(standalone=True, rename={"H": "h"})
    assert written + "\n" == latex("formula", path, "--standalone", "--rename", "H=h")

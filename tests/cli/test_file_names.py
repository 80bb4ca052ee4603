"""An output never replaces an input, and any name that the system allows will do."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

import symcount


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("base.json").write_text('{"symcount": 1, "extends": "mlp"}')
    Path("spec.json").write_text('{"symcount": 1, "extends": "base.json"}')
    Path("folder").mkdir()
    Path("folder/config.json").write_text('{"model_type": "gpt2"}')
    losses = ((n, n * k) for n in (1e7, 1e8, 1e9) for k in (5, 20, 80))
    rows = (f"{n},{d},{1.8 + 480 / n**0.35 + 2000 / d**0.37}" for n, d in losses)
    Path("runs.csv").write_text("\n".join(["params,tokens,loss", *rows]))
    symcount.load("mlp").build("model.onnx", external=True)
    Path("link.json").symlink_to("spec.json")


def stored():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "count spec.json -o spec.json",
        "count spec.json -o ./folder/../spec.json",
        "count spec.json -o link.json",
        "count link.json -o spec.json",
        "formula spec.json -o base.json",
        "memory folder -o folder/config.json",
        "diff mlp spec.json -o spec.json",
        "count model.onnx --format json -o model.onnx",
        "count model.onnx -o model.onnx.data",
        "build model.onnx --set d=8 -o model.onnx",
        "solve --compute 1e21 --runs runs.csv -o runs.csv",
        "verify model.onnx --against spec.json -o spec.json",
    ],
)
def test_an_input_is_never_replaced(line, command):
    before = stored()
    done = command(*shlex.split(line), "--force")
    assert (done.status, stored()) == (2, before)
    assert "is also an input" in done.err


def test_nor_from_python():
    model = symcount.load("model.onnx").at(d=8)
    with pytest.raises(symcount.SymcountError, match="is also an input"):
        model.build("model.onnx", force=True)
    symcount.load("lenet").build("model.onnx", force=True)  # no input of this one


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are bytes")
@pytest.mark.parametrize(
    "line",
    [
        "count",
        "count --format json",
        "formula -o {}.tex",
        "report --no-plots -o {}.html",
        "plot -o {}.svg",
        "build -o {}.onnx",
        "verify",
    ],
)
def test_a_name_that_is_not_utf8(line, command):
    name = os.fsdecode(b"caf\xe9")
    Path(f"{name}.json").write_text('{"symcount": 1, "extends": "mlp"}')
    done = command(*line.format(name).split(), f"{name}.json")
    assert (done.status, done.err) == (0, "")
    if "json" in line:
        assert json.loads(done.out)["model"].encode().startswith(b"caf")


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are bytes")
def test_external_data_and_a_name_that_is_not_utf8(command):
    name = os.fsdecode(b"caf\xe9")
    done = command("build", "mlp", "--external", "-o", f"{name}.onnx")
    assert (done.status, "UTF-8" in done.err) == (2, True)
    Path(name).mkdir()
    assert command("build", "mlp", "--external", "-o", f"{name}/model.onnx").status == 0
    assert command("verify", f"{name}/model.onnx").status == 0

"""Reading files: where weights live, functions, axis names, and files that are not ONNX."""

import io
import os
import pickle
import struct
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import symcount
from symcount.readers.onnx import wire
from tests.graphs import Builder
from tests.ops.observed import check, count

HEADER = '<ir_version: 10, opset_import: ["": 20, "local": 1]>'
FUNCTION = '<domain: "local", opset_import: ["": 20, "local": 1]>'


def dense(rows=100, columns=60):
    net = Builder()
    y = net.MatMul(net.input("x", "batch", rows), net.weight(rows, columns))
    return net.model(net.Reshape(y, [-1, 2]))


def as_typed_field(model, weight):
    values = numpy_helper.to_array(weight).ravel()
    weight.CopyFrom(helper.make_tensor(weight.name, weight.data_type, weight.dims, values))


def as_constant_node(model, weight):
    model.graph.node.append(helper.make_node("Constant", [], [weight.name], value=weight))
    model.graph.initializer.remove(weight)


def as_sparse(model, weight):
    values = numpy_helper.from_array(np.ones(2, np.float32), weight.name)
    indices = numpy_helper.from_array(np.array([0, 7]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, weight.dims))
    model.graph.initializer.remove(weight)


def as_input_too(model, weight):
    model.graph.input.append(helper.make_tensor_value_info(weight.name, 1, weight.dims))


def with_stale_shapes_and_unsorted_unnamed_nodes(model, weight):
    model.graph.value_info.append(helper.make_tensor_value_info("t0_0", 1, [9, 9]))
    model.graph.node.reverse()
    for node in model.graph.node:
        node.name = ""


@pytest.mark.parametrize(
    "change",
    [
        *(as_typed_field, as_constant_node, as_sparse, as_input_too),
        with_stale_shapes_and_unsorted_unnamed_nodes,
    ],
)
def test_a_weight_counts_wherever_it_lives(change, saved):
    model = dense()
    change(model, model.graph.initializer[0])
    ledger = count(saved(model), x=(3, 100))
    assert (ledger.params, ledger.macs, *ledger.outputs.values()) == (6000, 18000, (90, 2))


@pytest.mark.parametrize(
    ("dtype", "size"), [("BFLOAT16", 30), ("FLOAT8E4M3FN", 15), ("INT4", 8), ("UINT2", 4)]
)
def test_bytes_by_type(dtype, size):
    net = Builder(25)
    code = getattr(TensorProto, dtype)
    net.initializers.append(
        TensorProto(name="w", data_type=code, dims=[3, 5], raw_data=bytes(size))
    )
    ledger = count(net.model(net.MatMul(net.input("x", 1, 3), net.Cast("w", to=1))))
    assert (ledger.params, ledger.stored_bytes) == (15, {dtype.lower(): size})


def save_apart(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(dense(), path, save_as_external_data=True, location="data", size_threshold=0)
    return path


def test_small_tensors_are_read_from_external_data_and_weights_count_without_it(tmp_path):
    path = save_apart(tmp_path / "model.onnx")
    assert list(count(path).outputs.values()) == [(30, 2)]
    (tmp_path / "data").unlink()
    assert count(path).params == 6000


def test_a_hugging_face_cache_is_followed_through_its_links(tmp_path):
    save_apart(tmp_path / "blobs" / "model.onnx")
    snapshot = tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    for name in ("model.onnx", "data"):
        (snapshot / name).symlink_to(f"../../blobs/{name}")
    assert list(count(snapshot / "model.onnx").outputs.values()) == [(30, 2)]


@pytest.mark.parametrize("target", ["store", "elsewhere", "linked store", "other repository"])
def test_only_a_repositorys_own_blobs_are_followed_into_the_shared_store(target, tmp_path):
    blobs, snapshot = tmp_path / "repo/blobs", tmp_path / "repo/snapshots/main/onnx"
    save_apart(blobs / "model.onnx")
    entry = tmp_path / "blobs/ab" / ("ab" * 32)
    real = tmp_path / "private" if target in ("elsewhere", "linked store") else entry
    for folder in (snapshot, entry.parent, tmp_path / "other/blobs"):
        folder.mkdir(parents=True)
    (blobs / "data").rename(real)
    if target == "linked store":
        entry.symlink_to(real)
    blob = tmp_path / "other/blobs/etag" if target == "other repository" else blobs / "etag"
    blob.symlink_to(real if target == "elsewhere" else entry)
    (snapshot / "data").symlink_to(os.path.relpath(blob, snapshot))
    (snapshot / "model.onnx").symlink_to("../../../blobs/model.onnx")
    shapes = list(count(snapshot / "model.onnx").outputs.values())
    assert shapes == [(30, 2) if target == "store" else None]


@pytest.mark.parametrize("way", ["dots", "absolute", "link"])
def test_external_data_outside_the_folder_is_never_read(way, tmp_path):
    model = onnx.load(save_apart(tmp_path / "model.onnx"), load_external_data=False)
    folder = tmp_path / "inner"
    folder.mkdir()
    (folder / "link").symlink_to(tmp_path / "data")
    location = {"dots": "../data", "absolute": os.fspath(tmp_path / "data"), "link": "link"}[way]
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    assert list(count(folder / "model.onnx").outputs.values()) == [None]


def test_nested_functions_with_attributes_defaults_and_a_weight_in_the_body():
    model = onnx.parser.parse_model(
        f"""{HEADER} test (float[b, 2, s] x) => (y) {{
            a = local.Block<step = [2]>(x)  y = local.Block(a)
        }}
        {FUNCTION} Block<step: ints = [3]>(x) => (y) {{
            a = local.Layer<strides: ints = @step>(x)  y = Relu(a)
        }}
        {FUNCTION} Layer<strides>(x, bias) => (y) {{
            w = Constant<value = float[2, 2, 1] {{0.1, 0.2, 0.3, 0.4}}>()
            y = Conv<strides: ints = @strides>(x, w, bias)
        }}"""
    )
    check(model, x=(3, 2, 12), params=4, macs=3 * 4 * (6 + 2))


def test_functions_that_recurse_or_double_are_refused():
    start = f"{HEADER} test (float[2] x) => (y) {{ y = local.F0(x) }}"
    recursing = f"{FUNCTION} F0(x) => (y) {{ y = local.F0(x) }}"
    with pytest.raises(symcount.SymcountError, match="calls itself"):
        symcount.load(onnx.parser.parse_model(start + recursing))
    doubling = "".join(
        f"{FUNCTION} F{n}(x) => (y) {{ a = local.F{n + 1}(x) y = local.F{n + 1}(a) }}"
        for n in range(30)
    )
    with pytest.raises(symcount.SymcountError, match="expand past the limit"):
        symcount.load(onnx.parser.parse_model(start + doubling))


def test_graphs_nested_past_the_limit_are_refused():
    nested = dense()
    graph = nested.graph
    for _ in range(40):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type="GRAPH").g
    with pytest.raises(symcount.SymcountError, match="nested past the limit of 32"):
        symcount.load(nested)


def test_a_cycle_and_an_impossible_tensor_are_refused():
    cyclic = f"{HEADER} test (float[2] x) => (y) {{ a = Add(x, y) y = Relu(a) }}"
    with pytest.raises(symcount.SymcountError, match="no cycle"):
        symcount.load(onnx.parser.parse_model(cyclic))
    model = dense()
    model.graph.initializer[0].dims[:] = [10**9, 10**9]
    with pytest.raises(symcount.SymcountError, match="impossible shape"):
        symcount.load(model)


def test_a_huge_constant_is_sized_but_not_evaluated():
    net = Builder()
    y = net.Tile(net.Add(net.Range(0, 10**12, 1), net.Expand([1], [10**12])), [1000])
    assert count(net.model(y)).outputs == {y: (10**15,)}


@pytest.mark.parametrize("size", [3, "seq"])
def test_a_size_that_squares_at_each_node_is_refused(size):
    net = Builder()
    x = net.input("x", size)
    for _ in range(60):
        x = net.Tile(x, net.Shape(x))
    with pytest.raises(symcount.SymcountError, match="past the limit"):
        count(net.model(x))


def test_a_constant_that_squares_at_each_node_is_left_unevaluated():
    net = Builder()
    x = net.constant([3])
    for _ in range(60):
        x = net.Mul(x, x)
    assert count(net.model(x)).outputs == {x: (1,)}


@pytest.mark.parametrize(
    ("axes", "shape"),
    [
        ((None, 3, None, None), "B 3 H W"),
        ((-1, "?", "?", 3), "B H W 3"),
        (("unk__1", "unk__2", 8), "B S 8"),
        (("batch size", "past", "seq", "past + seq"), "B past S S+past"),
        (("batch", 3, "rows", "columns"), "B 3 rows columns"),
    ],
)
def test_axis_names(axes, shape):
    net = Builder()
    inputs = symcount.load(
        net.model(net.Relu(net.input("x", *axes)))
    )._analysis.network.graph.inputs
    assert [sorted(str(size).split(" + ")) for size in inputs["x"].shape] == [
        sorted(size.split("+")) for size in shape.split()
    ]


def test_a_cache_is_no_image():
    net = Builder()
    model = net.model(net.Relu(net.input("past.0.key", "batch", 2, None, "kv_dim")))
    roles = {
        name: info.role for name, info in symcount.load(model)._analysis.network.symbols.items()
    }
    assert roles == {"B": "batch", "S": "sequence", "kv_dim": "fixed"}


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, "")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (zipped("archive/data.pkl"), "torch.onnx.export"),
        (pickle.dumps({}, 2), "torch.onnx.export"),
        (zipped("metadata.json"), "Keras"),
        (b"\x89HDF\r\n\x1a\n", "Keras"),
        (b"\x1c\0\0\0TFL3", "tf2onnx"),
        (b"GGUF\3\0\0\0", "GGUF"),
        (struct.pack("<Q", 8) + b'{"a": 1}', "safetensors"),
        (b"", "empty"),
        (dense().SerializeToString()[:5000], "cut short"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
@pytest.mark.parametrize("name", ["model.onnx", "model.bin"])
def test_another_format_is_named_by_its_content(content, words, name, tmp_path, command):
    (tmp_path / name).write_bytes(content)
    done = command("count", tmp_path / name)
    assert done.status == 2
    assert words in done.err.replace(str(tmp_path), "")


def test_more_than_protobuf_reads_is_too_large_but_weights_do_not_count(saved, monkeypatch):
    monkeypatch.setattr(wire, "MAX_BYTES", 20_000)
    model = dense()
    assert count(saved(model)).params == 6000
    model.doc_string = "x" * 20_000
    with pytest.raises(symcount.SymcountError, match="too large"):
        count(saved(model))


def test_a_shape_may_be_a_sparse_initializer():
    net = Builder()
    model = net.model(net.Reshape(net.input("x", "batch", 6), "target"))
    values = numpy_helper.from_array(np.array([2, -1]), "target")
    places = numpy_helper.from_array(np.array([1, 2]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [3]))
    check(model, x=(5, 6))

"""Results are frozen, survive pickling, and hold only `int` and SymPy."""

import copy
import pickle
import subprocess
import sys
from collections.abc import Mapping
from functools import cache

import pytest
import sympy

import symcount
from symcount.dims import Expr
from tests.graphs import Builder


@cache
def export():
    """With its batch and its length open, so that every answer has symbols in it."""
    return symcount.load(symcount.load("gpt2").to_onnx(d=128, L=3, V=50, P=32))


QUESTIONS = {
    "count": lambda: export().count(metrics="kv_cache,intensity"),
    "formula": lambda: export().formula(metrics="kv_cache"),
    "comparison": lambda: export().formula().beside(symcount.load("mlp").formula()),
    "meter": lambda: export().meter(symbolic=True),
    "scale": lambda: symcount.load("resnet50").scale(),
    "sweep": lambda: symcount.load("gpt2").sweep("d=64,100,128"),
    "solve": lambda: export().solve("L", "params<=2M"),
    "compute_optimal": lambda: symcount.compute_optimal(1e21),
    "memory": lambda: export().memory("t4"),
    "diff": lambda: export().diff(export().at(L=5)),
    "verify": lambda: symcount.load("mlp").verify(),
    "time": lambda: symcount.load("mlp").time(runs=1, warmup=0, threads=1),
}


@pytest.fixture(scope="module", params=QUESTIONS)
def answer(request):
    return QUESTIONS[request.param]()


def contents(value):
    """Everything that public attributes lead to."""
    yield value
    if isinstance(value, Mapping):
        inner = [*value, *value.values()]
    elif type(value).__module__.startswith("symcount") and not isinstance(value, str):
        names = (name for name in dir(value) if not name.startswith("_"))
        inner = [own for name in names if not callable(own := getattr(value, name))]
    else:
        inner = value if isinstance(value, list | tuple | set | frozenset) else ()
    for own in inner:
        yield from contents(own)


def test_no_internal_size_leaks(answer):
    assert not [own for own in contents(answer) if isinstance(own, Expr)]


def test_no_internal_size_leaks_from_what_is_built(tmp_path):
    shares = export().meter(symbolic=True).shares("macs")
    built = export().build(tmp_path / "out.onnx")
    found = list(contents([built, export().initializers(), shares]))
    assert sympy.Symbol("S") in found
    assert not [own for own in found if isinstance(own, Expr)]


def test_a_result_is_exported_and_frozen(answer):
    assert getattr(symcount, type(answer).__name__) is type(answer)
    for name in ("params", "notes", "anything"):
        with pytest.raises(AttributeError):
            setattr(answer, name, 0)


def test_a_result_survives_pickle_and_deepcopy(answer):
    for restored in (pickle.loads(pickle.dumps(answer)), copy.deepcopy(answer)):
        assert restored == answer
        assert str(restored) == str(answer)


def test_what_is_read_from_a_result_cannot_change_it():
    count = symcount.load("mlp").count()
    before = count.to_dict()
    count.outputs.clear()
    count.notes.append("mine")
    count.records(metrics="params", convention="kaplan")
    assert count.to_dict() == before
    with pytest.raises(ValueError, match="read-only"):
        symcount.load("mlp").sweep("d=2,4").metrics["macs"][0] = 0


def test_another_process_can_use_a_pickled_model_and_formulas():
    model = symcount.load("resnet50").at(W="H")
    formulas = model.formula()
    assert formulas.at(H=224).macs == 4_089_184_256  # torchvision's
    program = (
        "import pickle, sys, symcount\n"
        "symcount.load('mobilenet_v2').formula()\n"  # makes the symbols in another order
        "model, formulas, count = pickle.load(sys.stdin.buffer)\n"
        "print(formulas.at(H=224).macs, count.params, model.formula() == formulas)"
    )
    data = pickle.dumps((model, formulas, model.count()))
    done = subprocess.run([sys.executable, "-c", program], input=data, capture_output=True)
    assert done.stdout.split() == [b"4089184256", b"25557032", b"True"], done.stderr


def test_a_deep_export_is_pickled():
    net = Builder()
    x = net.input("x", 1, 4)
    for _ in range(1500):
        x = net.MatMul(x, net.weight(4, 4))
    count = symcount.load(net.model(x)).count()
    assert pickle.loads(pickle.dumps(count)).macs == 1500 * 16


def test_formulas_with_further_metrics_are_evaluated():
    totals = symcount.load("gpt2").formula(metrics=["kv_cache", "flops"]).at(S=8)
    assert totals.kv_cache == 2 * 12 * 8 * 768 * 4
    assert (totals.params, totals.flops) == (124_439_808, 2 * totals.macs)
    assert pickle.loads(pickle.dumps(totals)).kv_cache == totals.kv_cache
    params, _ = symcount.load("gpt2").formula().at()
    assert params == 124_439_808


def test_a_condition_is_a_sympy_relation():
    conditions = symcount.load("gpt2").formula().conditions
    together = sympy.And(*(condition.expression for condition in conditions))
    assert "64 divides d" in map(str, conditions)
    assert together.subs({"d": 128, "S": 8, "P": 8})
    assert not together.subs({"d": 100, "S": 8, "P": 8})
    assert not together.subs({"d": 128, "S": 9, "P": 8})


def test_an_unknown_metric_is_named_and_the_others_are_given():
    net = Builder()
    model = net.model(net.Relu(net.MatMul(net.input("x", "N", 4), net.weight(4, 4))))
    model.graph.node[-1].op_type = "Mystery"
    model = symcount.load(model)
    assert model.count(metrics="elementwise").metrics == {"elementwise": None}
    asked = {"metrics": "elementwise"}
    for answer in (model.formula(**asked), model.sweep("B=1,2", **asked), model.scale(**asked)):
        assert "Mystery" in answer.unknown["elementwise"]
        assert not answer.complete

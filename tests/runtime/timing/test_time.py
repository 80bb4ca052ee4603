"""No test here depends on how long anything takes."""

import json
import os
import subprocess
import sys
from itertools import count

import onnxruntime as ort
import pytest

import symcount
from symcount.runtime.results import Latency, Measurement, Profile
from symcount.runtime.timing import latency
from symcount.runtime.timing.fit import fit_latency
from symcount.runtime.timing.timer import _provider_notes, conditions

QUICK = ("--iterations", 2, "--warmup", 0, "--threads", 1)


def test_latency_leaves_out_the_warm_up(monkeypatch):
    clock, durations = [0.0], iter([100, 100, *range(1, 12)])
    monkeypatch.setattr(latency, "perf_counter", lambda: clock[0])

    def run():
        clock[0] += next(durations)

    shown = []
    measured = latency.measure(run, runs=11, warmup=2, seconds=0, progress=shown.append)
    assert measured == Latency(median=6, low=2, high=10, runs=11, warmup=2)
    assert shown[-1] == "run 11 of 11"


def test_without_a_count_the_runs_fill_the_seconds():
    calls = count()
    measured = latency.measure(calls.__next__, runs=None, warmup=1, seconds=0, progress=str)
    assert measured.runs == next(calls) - 1 == latency.FEWEST_RUNS


@pytest.mark.parametrize("optimization", ["none", "all"])
@pytest.mark.parametrize("name", ["mobilenet_v2", "mobilenet_v3_small"])
def test_every_kernel_and_every_mac_belongs_to_a_layer(name, optimization):
    model = symcount.load(name).at(H=64, W=64)
    profile = model.time(runs=1, warmup=0, threads=1, optimization=optimization).profile
    assert profile.attributed == pytest.approx(1)
    assert sum(layer.macs for layer in profile.layers) == model.count().macs
    convolutions = [layer for layer in profile.layers if "Conv" in layer.ops]
    assert len(convolutions) == sum(n.op_type == "Conv" for n in model.to_onnx().graph.node)
    for layer in convolutions:
        assert layer.ops[0] == "Conv"
        assert sum("Conv" in kernel for kernel in layer.kernels) == 1
        assert ("BatchNormalization" in layer.ops) <= (optimization == "all")


def test_the_record_states_its_terms(command):
    record = json.loads(command("time", "mlp", "--set", "B=4", *QUICK, "--format", "json").out)
    (measured,) = record["measurements"]
    terms = [record[key] for key in ("provider", "threads", "optimization")]
    assert terms == ["CPUExecutionProvider", 1, "all"]
    assert measured["macs"] == 4 * 7680
    assert measured["throughput"] == pytest.approx(4 / measured["latency"]["median"])


def test_a_provider_that_is_not_there_is_an_error(command):
    absent = next(p for p in ort.get_all_providers() if p not in ort.get_available_providers())
    for subcommand in ("time", "verify"):
        done = command(subcommand, "mlp", "--provider", absent)
        assert done.status == 2 and "not in this build" in done.err


def test_a_provider_that_takes_no_node_is_an_error():

    all_on_the_cpu = Profile([], 1.0, {"CPUExecutionProvider": 1.0})
    with pytest.raises(symcount.SymcountError, match="runs no node"):
        _provider_notes(all_on_the_cpu, "CUDAExecutionProvider")


def test_another_provider_says_that_copies_are_timed():
    shared = Profile([], 4.0, {"CPUExecutionProvider": 1.0, "CUDAExecutionProvider": 3.0})
    copies, share = _provider_notes(shared, "CUDAExecutionProvider")
    assert "copying" in copies and "25.0%" in share
    assert _provider_notes(shared, "CPUExecutionProvider") == []


def test_a_provider_that_compiles_nodes_is_timed_by_kernel(monkeypatch):
    """Like such a provider, this session refuses to save its optimized graph."""
    real = ort.InferenceSession

    def compiling(model, options, **rest):
        if options.optimized_model_filepath:
            raise RuntimeError("Unable to serialize model as it contains compiled nodes.")
        return real(model, options, **rest)

    monkeypatch.setattr(ort, "InferenceSession", compiling)
    timing = symcount.load("mlp").time(runs=1, warmup=0, threads=1)
    assert timing.profile.attributed == pytest.approx(1)
    assert "compiles" in timing.notes[-1]


def test_an_open_size_is_not_guessed(command, saved):
    done = command("time", saved(symcount.load("resnet18").at(d=8).to_onnx()))
    assert done.status == 2 and "--input" in done.err


def test_a_sweep_times_each_size_and_fits_them(command):
    done = command("time", "mlp", "--sweep", "B=1:16:x2", *QUICK)
    assert done.status == 0 and "left out" in done.out
    assert all(f"{batch * 7680:,}" in done.out for batch in (1, 2, 4, 8, 16))


def measurements(seconds):
    costs = [(n**2 * 1000, n * 4000) for n in (1, 3, 10, 30, 100, 300)]
    return [Measurement({}, {}, Latency(seconds(*cost), 0, 0, 1, 0), 1, *cost) for cost in costs]


def test_the_fit_recovers_a_law():
    fit = fit_latency(measurements(lambda macs, moved: 1e-5 + macs / 5e10 + moved / 1e10))
    assert fit[:3] == pytest.approx((1e-5, 1 / 5e10, 1 / 1e10))
    assert fit.worst_error < 1e-6


def test_the_error_is_that_of_a_size_which_the_fit_never_saw():
    fit = fit_latency(measurements(lambda macs, _: macs / 1e9 * (2 if macs == 100_000 else 1)))
    assert fit.errors[2] == pytest.approx(-0.5)


def test_far_more_threads_than_cpus_are_refused():
    with pytest.raises(symcount.SymcountError, match="too many"):
        conditions("cpu", 100_000, "all")


def test_the_runtime_keeps_no_telemetry(tmp_path):
    """With telemetry on, it leaves a session file and a device identifier."""
    folders = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME"), str(tmp_path))
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("ORT_")}
    words = [sys.executable, "-m", "symcount", "time", "mlp", "--iterations", "1"]
    subprocess.run(words, env=inherited | folders, check=True, capture_output=True)
    assert not list(tmp_path.iterdir())

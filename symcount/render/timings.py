"""Timings as text and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from symcount.dims.notation import to_json
from symcount.render.records import Record
from symcount.render.text import (
    byte_count,
    columns,
    duration,
    number,
    percent,
    printable,
    shortened,
    table,
    with_magnitude,
)
from symcount.runtime.results import show_inputs

if TYPE_CHECKING:
    from symcount.runtime.results import Fit, LayerTime, Measurement, Profile, Timing

_LONGEST_NAME = 44
_LONGEST_OPS = 3


def _giga_rate(amount: int | None, seconds: float) -> str:
    return f"{amount / seconds / 1e9:,.1f}" if amount and seconds else ""


def _summary(measured: Measurement) -> list[str]:
    median, low, high, runs, warmup = measured.latency
    spread = f"{duration(low)} to {duration(high)} (10th to 90th percentile)"
    rows = [
        ("Inputs", show_inputs(measured.inputs)),
        ("Latency", f"{duration(median)} median, {spread}"),
        ("Runs", f"{runs:,}, after {warmup:,} to warm up"),
        ("Throughput", f"{measured.throughput:,.1f} samples/s"),
    ]
    if measured.macs:
        rate = _giga_rate(measured.macs, median)
        rows.append(("Achieved", f"{rate} GMAC/s, for {with_magnitude(measured.macs)} MACs"))
    return columns(rows, "<<")


def _layer_row(layer: LayerTime, whole: float) -> list[str]:
    ops = list(dict.fromkeys(layer.ops))
    return [
        shortened(layer.name, _LONGEST_NAME),
        "+".join(ops[:_LONGEST_OPS]) + "…" * (len(ops) > _LONGEST_OPS),
        duration(layer.seconds),
        percent(layer.seconds / whole if whole else None),
        "?" if layer.macs is None else number(layer.macs) if layer.macs else "",
        _giga_rate(layer.macs, layer.seconds),
        "?" if layer.moved is None else byte_count(layer.moved),
        _giga_rate(layer.moved, layer.seconds),
    ]


def _layers(profile: Profile, most: int) -> list[str]:
    slowest = sorted(profile.layers, key=lambda layer: -layer.seconds)
    header = ("Layer", "Nodes", "Time", "Share", "MACs", "GMAC/s", "Moved", "GB/s")
    rows = [_layer_row(layer, profile.kernel_seconds) for layer in slowest[:most]]
    lines = table(header, rows, "<<>>>>>>")
    if rest := slowest[most:]:
        seconds = duration(sum(layer.seconds for layer in rest))
        lines.append(f"{len(rest):,} more take {seconds}; --top {len(slowest)} shows all.")
    profiled = duration(profile.kernel_seconds)
    return [
        *lines,
        f"Kernels take {profiled} when profiled, {profile.attributed:.1%} in these layers.",
    ]


def _sweep(measurements: Sequence[Measurement], fit: Fit | None) -> list[str]:
    header = [*measurements[0].sizes, "Latency", "10th", "90th", "MACs", "GMAC/s", "Moved"]
    rows = [
        [
            *map(number, measured.sizes.values()),
            *map(duration, measured.latency[:3]),
            "?" if measured.macs is None else number(measured.macs),
            _giga_rate(measured.macs, measured.latency.median),
            "?" if measured.moved is None else byte_count(measured.moved),
        ]
        for measured in measurements
    ]
    if fit is None:
        return table(header, rows, ">" * len(header))
    for row, predicted, error in zip(rows, fit.held_out, fit.errors, strict=True):
        row += duration(predicted), f"{error:+.1%}"
    terms = [
        duration(fit.overhead) if fit.overhead else "",
        f"MACs / ({1e-9 / fit.per_mac:.3g} G/s)" if fit.per_mac else "",
        f"bytes moved / ({1e-9 / fit.per_byte:.3g} GB/s)" if fit.per_byte else "",
    ]
    return [
        *table([*header, "Predicted", "Error"], rows, ">" * (len(header) + 2)),
        "",
        f"latency ≈ {' + '.join(filter(None, terms))}",
        f"With each size left out of the fit, it errs by {fit.mean_error:.1%} on average "
        f"and {fit.worst_error:.1%} at worst.",
    ]


def timing_text(timing: Timing, most_layers: int) -> str:
    provider, threads, optimization, version = timing.conditions
    last = timing.measurements[-1]
    terms = f"{provider}, {threads} thread{'s' * (threads > 1)}, optimization {optimization}"
    lines = [printable(f"{timing.model} in ONNX Runtime {version}: {terms}"), ""]
    lines += _sweep(timing.measurements, timing.fit) if last.sizes else _summary(last)
    if timing.profile:
        at = ", ".join(f"{name} = {size}" for name, size in last.sizes.items())
        lines += ["", *[f"At {at}:"] * bool(at), *_layers(timing.profile, most_layers)]
    return "\n".join([*lines, *map(printable, timing.notes)])


def _measurement_record(measured: Measurement) -> Record:
    return {
        **measured._asdict(),
        "sizes": {name: to_json(size) for name, size in measured.sizes.items()},
        "latency": measured.latency._asdict(),
        "throughput": measured.throughput,
        "macs_per_second": measured.macs_per_second,
    }


def timing_record(timing: Timing) -> Record:
    profile, fit = timing.profile, timing.fit
    return {
        "model": timing.model,
        **timing.conditions._asdict(),
        "measurements": list(map(_measurement_record, timing.measurements)),
        "profile": profile
        and {
            **profile._asdict(),
            "layers": [layer._asdict() for layer in profile.layers],
            "attributed": profile.attributed,
        },
        "fit": fit
        and {**fit._asdict(), "mean_error": fit.mean_error, "worst_error": fit.worst_error},
        "assumptions": list(timing.notes),
    }

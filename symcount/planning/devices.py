"""Accelerators: those of `devices.json`, or one known only by its memory."""

import json
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from symcount.errors import unknown_name
from symcount.planning.quantities import quantity

_ALIASES = {"a100": "a100-80gb", "h100-80gb": "h100", "3090": "rtx3090", "4090": "rtx4090"}


class Device(NamedTuple):
    title: str
    memory: int  # bytes
    bandwidth: float | None = None  # bytes in a second
    flops: Mapping[int, float] = {}  # dense, in a second, by the bits of the data type

    def peak_flops(self, bits: int) -> float | None:
        """For the narrowest type that the device has and that holds this many bits."""
        return next((self.flops[own] for own in sorted(self.flops) if own >= bits), None)


@cache
def devices() -> dict[str, Device]:
    rows = json.loads(Path(__file__).with_name("devices.json").read_bytes())
    return {
        name: Device(
            row["title"],
            row["memory_mib"] * 2**20,
            row["gb_per_s"] * 1e9,
            {int(bits): tflops * 1e12 for bits, tflops in row["tflops"].items()},
        )
        for name, row in rows.items()
    }


def _key(name: str) -> str:
    return re.sub(r"nvidia|geforce|sxm\d?|[\W_]", "", name.lower())


def device_named(name: str) -> Device:
    """A name such as "h100" or "RTX 4090", or an amount of memory such as "24GiB"."""
    known = {_key(own): devices()[_ALIASES.get(own, own)] for own in (*devices(), *_ALIASES)}
    if _key(name) in known:
        return known[_key(name)]
    if re.fullmatch(r"[\d.]+\s*[kmgt]i?b?", name.strip().lower()):
        return Device(f"a device of {name.strip()}", int(quantity(name, "bytes")))
    raise unknown_name("device", name, [*devices(), "24GiB"])

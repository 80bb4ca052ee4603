"""Phrases that several kinds of finding share."""

from collections.abc import Sequence

import numpy as np

from symcount.infer.trace import Step, Value
from symcount.runtime.build.weights import Array

MOST_NAMED = 5


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def producer_name(value: Value | None) -> str:
    return value.producer.node.name if value and value.producer else ""


def describe_non_finite(array: Array) -> str:
    counts = {"NaN": int(np.isnan(array).sum()), "infinite": int(np.isinf(array).sum())}
    found = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return f"{found} among {array.size:,} elements"


def in_module(step: Step | None) -> str:
    """For a node whose name does not tell where it is, such as node_linear_12."""
    scope = step.node.scope if step else ()
    return f" (in {'.'.join(scope)})" if step and scope and scope[-1] not in step.node.name else ""

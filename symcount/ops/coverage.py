"""The list in docs/operators.md. `python -m symcount.ops.coverage` prints it."""

import textwrap
from collections.abc import Iterable

from symcount.ops import registered

_BUILT_IN = ("", "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training")
_RUNTIME = ("com.microsoft", "com.microsoft.nchwc")


def _section(domain: str, ops: Iterable[str]) -> str:
    names = sorted(ops)
    return f"### {domain or 'ai.onnx'} ({len(names)})\n\n{textwrap.fill(', '.join(names), 100)}\n"


def coverage() -> str:
    return "\n".join(
        _section(domain, (op for own, op in registered() if own == domain))
        for domain in (*_BUILT_IN, *_RUNTIME)
    )


if __name__ == "__main__":
    print(coverage(), end="")

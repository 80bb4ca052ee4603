"""The operators that have a rule. `python -m symcount.ops.coverage` prints them."""

import textwrap
from collections.abc import Iterable

from symcount.ops import registered

# Read on import, so that a user's later rules are left out.
_DOMAINS = sorted({domain for domain, _ in registered()} - {"symcount"})


def _section(domain: str, ops: Iterable[str]) -> str:
    names = sorted(ops)
    return f"{domain or 'ai.onnx'} ({len(names)})\n\n{textwrap.fill(', '.join(names), 100)}\n"


def coverage() -> str:
    return "\n".join(
        _section(domain, (op for own, op in registered() if own == domain)) for domain in _DOMAINS
    )


if __name__ == "__main__":
    print(coverage(), end="")

"""Break one operator rule at a time, and check that the seeded property tests notice.

python benchmarks/break_rules.py    # from the repository's root
"""

import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import Phase

from symcount.ops import registry


def with_attribute(name, change):
    def broken(rule):
        def function(*inputs, **attrs):
            return rule.function(*inputs, **attrs | {name: change(attrs.get(name))})

        return rule._replace(function=function)

    return broken


def with_macs(change):
    def broken(rule):
        def function(*inputs, **attrs):
            result = rule.function(*inputs, **attrs)
            result.macs = change(result.macs, attrs, *inputs)
            return result

        return rule._replace(function=function)

    return broken


def with_role(position, role):
    return lambda rule: rule._replace(roles={**rule.roles, position: role})


def one_more(pads):
    return (*pads[:-1], pads[-1] + 1) if pads else ()


FAULTS = {
    "a convolution's padding is off by one": ("Conv", with_attribute("pads", one_more)),
    "a convolution's dilation is ignored": ("Conv", with_attribute("dilations", lambda _: ())),
    "a convolution's bias is dropped": ("Conv", with_role(2, "constant")),
    "groups do not save MACs": ("Conv", with_macs(lambda n, attrs, *_: n * attrs["group"])),
    "output padding is ignored": ("ConvTranspose", with_attribute("output_padding", lambda _: ())),
    "pooling never rounds up": ("MaxPool", with_attribute("ceil_mode", lambda _: 0)),
    "a dense layer's bias is dropped": ("Gemm", with_role(2, "constant")),
    "a norm's scale is dropped": ("BatchNormalization", with_role(1, "statistic")),
    "a product forgets its batch": ("MatMul", with_macs(lambda n, _, a, b: n // a.shape[0])),
    "an LSTM runs one way only": ("LSTM", with_macs(lambda n, _, x, w, *rest: n // w.shape[0])),
    "attention counts its scores alone": ("Attention", with_macs(lambda n, *_: n // 2)),
}


class WithoutShrinking:
    """Any failing example will do."""

    def pytest_collection_modifyitems(self, items):
        for item in items:
            chosen = item.function._hypothesis_internal_use_settings
            item.function._hypothesis_internal_use_settings = type(chosen)(
                chosen, phases=[Phase.generate]
            )


def passes():
    words = ["tests/runtime/test_properties.py", "-x", "-p", "no:terminal"]
    status = pytest.main(words, plugins=[WithoutShrinking()])
    assert status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    return status == pytest.ExitCode.OK


if __name__ == "__main__":
    assert Path("tests").is_dir() and passes(), "the tests must pass with no rule broken"
    caught = 0
    for fault, (op, broken) in FAULTS.items():
        with patch.dict(registry._rules, {("", op): list(map(broken, registry._rules["", op]))}):
            is_caught = not passes()
        caught += is_caught
        print("caught" if is_caught else "MISSED", fault, flush=True)
    print(f"{caught} of {len(FAULTS)} caught")
    sys.exit(caught != len(FAULTS))

"""Every standard operator with one input axis made longer; `observed.check` does the vendors'."""

import warnings
from collections import Counter

import numpy as np
from onnx.backend.test.case.node import collect_testcases

from tests.ops.perturbed import gaps, runs

CASES_FOR_EACH = 2  # of an operator with a given number of inputs
MOST_ELEMENTS = 20_000


def standard_cases():
    """A node and its inputs, from the operator tests that come with ONNX."""
    with warnings.catch_warnings(action="ignore"):
        collected = collect_testcases(None)
    seen, cases = Counter(), []
    for case in collected:
        graph, arrays = case.model.graph, case.data_sets[0][0]
        are_plain = all(
            isinstance(a, np.ndarray | np.generic) and a.size < MOST_ELEMENTS for a in arrays
        )
        if len(graph.node) == 1 and arrays and are_plain:
            node, opset = graph.node[0], case.model.opset_import[0].version
            inputs = {info.name: np.asarray(a) for info, a in zip(graph.input, arrays, strict=True)}
            key = node.op_type, len(inputs)
            if seen[key] < CASES_FOR_EACH and (opset := opset_that_runs(node, inputs, opset)):
                seen[key] += 1
                cases.append((node, inputs, opset))
    return cases


def opset_that_runs(node, inputs, newest):
    return next(
        (opset for opset in (newest, 24, 21) if opset <= newest and runs(node, inputs, opset)), None
    )


def test_a_rule_rejects_the_shapes_that_the_runtime_rejects():
    cases = standard_cases()
    assert len({node.op_type for node, _, _ in cases}) > 150
    found = sorted({gap for case in cases for gap in gaps(*case)})
    assert not found, "; ".join(found)

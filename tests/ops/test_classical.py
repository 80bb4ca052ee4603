"""`ai.onnx.ml`, whose weights are attributes."""

import pytest

from tests.ops.observed import ML, check_node

TREE = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [1, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_values": [0.5, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}


def leaves(owner):
    lists = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 1], "weights": [1.0, 1.0]}
    return {f"{owner}_{name}": values for name, values in lists.items()}


def check(op, **attrs):
    return check_node(op, (5, 3), domain=ML, **attrs)


@pytest.mark.parametrize(("planes", "classes"), [(4, 4), (2, 2), (1, 2)])
def test_linear_classifier(planes, classes):
    weights = {"coefficients": [0.5] * 3 * planes, "intercepts": [0.1] * planes}
    ledger = check("LinearClassifier", classlabels_ints=range(classes), outputs=2, **weights)
    assert (ledger.totals.weights, ledger.totals.biases) == (3 * planes, planes)
    assert ledger.macs == 5 * 3 * planes


def test_linear_regressor():
    ledger = check("LinearRegressor", coefficients=[0.5] * 6, intercepts=[0.1] * 2, targets=2)
    assert (ledger.params, ledger.macs, ledger.stored_bytes) == (8, 30, {"float32": 32})


def test_a_support_vector_machine_scores_each_pair_of_classes():
    vectors = {"vectors_per_class": [1] * 4, "support_vectors": [0.5] * 12}
    weights = {"coefficients": [0.5] * 12, "rho": [0.1] * 6, "kernel_params": [1.0, 0.0, 3.0]}
    ledger = check("SVMClassifier", classlabels_ints=range(4), outputs=2, **vectors, **weights)
    assert ledger.params == 30


def test_a_tree_learns_its_thresholds_and_leaves():
    assert check("TreeEnsembleRegressor", n_targets=2, **TREE, **leaves("target")).params == 3
    labels = {"classlabels_strings": ["a", "b", "c"], "outputs": 2}
    assert check("TreeEnsembleClassifier", **labels, **TREE, **leaves("class")).params == 3


def test_preprocessing_has_no_parameters():
    assert check("Scaler", offset=[0.1] * 3, scale=[2.0] * 3).params == 0
    assert check("OneHotEncoder", cats_int64s=[0, 1]).params == 0
    assert check("FeatureVectorizer", inputdimensions=[3]).params == 0

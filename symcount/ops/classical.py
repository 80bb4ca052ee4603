"""`ai.onnx.ml`: scikit-learn's models, whose weights are attributes, and its preprocessing."""

from collections.abc import Sized
from typing import Any

from symcount.dims import Dim, divide_exactly, prod, require_equal, total
from symcount.graph import Shape, Stored, Tensor
from symcount.graph.roles import Role
from symcount.ops.registry import Result, rule
from symcount.ops.traits import Contraction, Copy, Lookup, Norm, Other

ML = "ai.onnx.ml"
_LINEAR = {"coefficients": Role.WEIGHT, "intercepts": Role.BIAS}
_KERNEL = {"coefficients": Role.WEIGHT, "support_vectors": Role.WEIGHT, "rho": Role.BIAS}
_CALIBRATION = {"prob_a": Role.WEIGHT, "prob_b": Role.BIAS}
_THRESHOLDS = ("nodes_values", "nodes_values_as_tensor")
_LEAVES = ("class_weights", "class_weights_as_tensor", "target_weights", "target_weights_as_tensor")
_BRANCHES = "featureids truenodeids falsenodeids trueleafs falseleafs nodeids treeids hitrates"
_TREES = {
    **dict.fromkeys((*_THRESHOLDS, *_LEAVES, "nodes_splits", "leaf_weights"), Role.WEIGHT),
    **dict.fromkeys(("base_values", "base_values_as_tensor"), Role.BIAS),
    **dict.fromkeys((f"nodes_{name}" for name in _BRANCHES.split()), "tree structure"),
    **{
        f"{owner}_{name}": "tree structure"
        for owner in ("class", "target")
        for name in ("ids", "nodeids", "treeids")
    },
}


def _table(x: Tensor) -> tuple[Dim, Dim]:
    """Rows and features; a vector is one row."""
    return prod(x.shape[:-1]), x.shape[-1]


def _classes(attrs: dict[str, Any]) -> tuple[int, str]:
    """How many labels there are, and their type."""
    if names := attrs.get("classlabels_strings"):
        return len(names), "string"
    return len(attrs.get("classlabels_ints") or attrs["classlabels_int64s"]), "int64"


@rule("LinearRegressor", domain=ML, held=_LINEAR, trait=Contraction((0,)))
def linear_regressor(x: Tensor, *, coefficients: Sized, targets: int = 1) -> Result:
    rows, features = _table(x)
    features = require_equal(features, len(coefficients) // targets, "features and coefficients")
    return Result(Tensor((rows, targets)), macs=rows * len(coefficients), summed=features)


@rule("LinearClassifier", domain=ML, held=_LINEAR, trait=Contraction((0,)))
def linear_classifier(
    x: Tensor, *, coefficients: Sized, intercepts: Sized = (), **attrs: Any
) -> Result:
    (rows, features), (classes, dtype) = _table(x), _classes(attrs)
    planes = len(intercepts) or divide_exactly(len(coefficients), features, "coefficients")
    require_equal(features * planes, len(coefficients), "features and coefficients")
    scores = Tensor((rows, 2 if planes == 1 and classes == 2 else planes))
    return Result(Tensor((rows,), dtype), scores, macs=rows * len(coefficients), summed=features)


@rule("SVMRegressor", domain=ML, held=_KERNEL, trait=Contraction((0,)))
def svm_regressor(x: Tensor, *, coefficients: Sized, support_vectors: Sized = ()) -> Result:
    rows, features = _table(x)
    macs = rows * (len(support_vectors) + len(coefficients))
    return Result(Tensor((rows, 1)), macs=macs, summed=features)


@rule("SVMClassifier", domain=ML, held=_KERNEL | _CALIBRATION, trait=Contraction((0,)))
def svm_classifier(
    x: Tensor, *, coefficients: Sized, support_vectors: Sized = (), prob_a: Sized = (), **attrs: Any
) -> Result:
    (rows, features), (classes, dtype) = _table(x), _classes(attrs)
    if vectors := sum(attrs.get("vectors_per_class", ())):
        require_equal(len(support_vectors), vectors * features, "the sizes of the support vectors")
    by_pairs = support_vectors and not prob_a and classes > 2
    scores = Tensor((rows, classes * (classes - 1) // 2 if by_pairs else classes))
    macs = rows * (len(support_vectors) + len(coefficients))
    return Result(Tensor((rows,), dtype), scores, macs=macs, summed=features)


def _thresholds(attrs: dict[str, Any]) -> dict[int | str, Dim]:
    """A leaf has a place among the thresholds, but none of its own."""
    modes = attrs.get("nodes_modes", ())
    splits = sum(mode != "LEAF" for mode in modes) if not isinstance(modes, Stored) else None
    return {} if splits is None else dict.fromkeys(_THRESHOLDS, splits)


@rule("TreeEnsembleRegressor", "TreeEnsemble", domain=ML, held=_TREES, trait=Other("trees", None))
def tree_regressor(x: Tensor, *, n_targets: int = 1, **attrs: Any) -> Result:
    dtype = x.dtype if "leaf_weights" in attrs else "float32"
    return Result(Tensor((_table(x)[0], n_targets), dtype), unpacked=_thresholds(attrs))


@rule("TreeEnsembleClassifier", domain=ML, held=_TREES, trait=Other("trees", None))
def tree_classifier(x: Tensor, **attrs: Any) -> Result:
    rows, (classes, dtype) = _table(x)[0], _classes(attrs)
    return Result(Tensor((rows,), dtype), Tensor((rows, classes)), unpacked=_thresholds(attrs))


@rule("Normalizer", domain=ML, trait=Norm("lp"))
@rule(
    "Scaler",
    domain=ML,
    held={"offset": Role.STATISTIC, "scale": Role.STATISTIC},
    trait=Other("preprocessing"),
)
def rescaled(x: Tensor, *, scale: Sized = ()) -> Tensor:
    if not isinstance(scale, Stored) and len(scale) > 1:
        require_equal(x.shape[-1], len(scale), "features and their scales")
    return Tensor(x.shape)


@rule("Binarizer", domain=ML, trait=Other("preprocessing"))
@rule(
    "Imputer",
    domain=ML,
    held={"imputed_value_floats": Role.STATISTIC},
    trait=Other("preprocessing"),
)
def replaced(x: Tensor) -> Result:
    return Result(x.shape)


@rule("LabelEncoder", "CategoryMapper", domain=ML, trait=Other("preprocessing"))
def relabelled(x: Tensor, **attrs: Any) -> Tensor:
    if "values_tensor" in attrs:
        return Tensor(x.shape, attrs["values_tensor"].tensor.dtype)
    by_values = {"values_floats": "float32", "values_int64s": "int64", "values_strings": "string"}
    swapped = "int64" if x.dtype == "string" else "string"
    return Tensor(x.shape, next((by_values[key] for key in attrs if key in by_values), swapped))


@rule("OneHotEncoder", domain=ML, trait=Other("one-hot"))
def one_hot_encoder(x: Tensor, *, cats_int64s: Sized = (), cats_strings: Sized = ()) -> Tensor:
    return Tensor((*x.shape, len(cats_int64s or cats_strings)))


@rule(
    "ArrayFeatureExtractor",
    domain=ML,
    others={0: Role.CONSTANT, 1: Role.INDEX},
    trait=Lookup(axis=-1),
)
def extract_features(x: Tensor, indices: Tensor) -> Result:
    return Result((*(x.shape[:-1] or (1,)), indices.size))


@rule("FeatureVectorizer", domain=ML, trait=Copy("concat"))
def join_features(*inputs: Tensor, inputdimensions: Shape) -> Tensor:
    return Tensor((inputs[0].shape[0] if inputs[0].rank > 1 else 1, total(inputdimensions)))


@rule("DictVectorizer", domain=ML, trait=Other("preprocessing"))
def from_dict(x: Tensor, *, string_vocabulary: Sized = (), int64_vocabulary: Sized = ()) -> Result:
    return Result((1, len(string_vocabulary or int64_vocabulary)))


@rule("ZipMap", domain=ML, trait=Copy())
def zip_map(x: Tensor) -> Tensor:
    """A sequence of one map for each row."""
    return Tensor((_table(x)[0],), x.dtype, items=())

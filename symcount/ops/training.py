"""Losses and optimizer steps, which graphs for training hold."""

from symcount.graph import Tensor
from symcount.graph.roles import Role
from symcount.ops.common.shapes import require_shape
from symcount.ops.registry import Result, rule
from symcount.ops.traits import Other

_TRAINING = "ai.onnx.preview.training"


@rule(
    "NegativeLogLikelihoodLoss",
    "SoftmaxCrossEntropyLoss",
    others={1: Role.INDEX, 2: Role.CONSTANT},
    trait=Other("loss", None),
)
def loss(
    scores: Tensor, labels: Tensor, weights: Tensor | None = None, *, reduction: str = "mean"
) -> Result:
    require_shape(labels, (scores.shape[0], *scores.shape[2:]), "the sizes of scores and labels")
    require_shape(weights, scores.shape[1:2], "classes and their weights")
    return Result(labels.shape if reduction == "none" else (), scores.shape)


@rule("Adagrad", "Adam", "Momentum", domain=_TRAINING, trait=Other("optimizer", None))
def optimizer(rate: Tensor, count: Tensor, *tensors: Tensor, outputs: int) -> Result:
    """It takes weights, gradients and states, and gives new weights and states."""
    weights = len(tensors) - outputs
    updated = (*tensors[:weights], *tensors[2 * weights :])
    return Result(*(Tensor(tensor.shape, tensor.dtype) for tensor in updated))

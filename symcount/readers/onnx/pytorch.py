"""What PyTorch's exporters record about stored tensors: where each came from, and what they merged.

Both exporters store equal tensors once. In an untrained model every norm is ones and zeros, so
that merges parameters of different layers. Each of those gets a tensor of its own back here.
"""

from typing import Any

from symcount.graph import Graph
from symcount.graph.roles import Provenance
from symcount.readers.onnx.dynamo import Dynamo
from symcount.readers.onnx.torchscript import TorchScript

_UNTRAINED = (
    "This export is untrained, and its exporter merged or dropped equal parameters; they are "
    "counted for each layer. An untrained file cannot show a parameter that was folded away, nor "
    "always tell one from a buffer. To be sure, give the parameters random values and export again."
)


def annotate(model: Any, graph: Graph) -> tuple[Graph, tuple[str, ...]]:
    """The graph with its tensors' provenance and its merged parameters apart, and notes on that."""
    exporter = Dynamo.of(model) or TorchScript(model)
    stated = exporter.provenance(graph)
    stored = {name: one._replace(provenance=stated.get(name)) for name, one in graph.stored.items()}
    graph = graph._replace(stored=stored)
    notes: list[str] = []
    state = (
        one for one in stored.values() if one.provenance in (Provenance.PARAMETER, Provenance.STATE)
    )
    is_untrained = any(one.is_uniform_vector for one in state)
    if isinstance(exporter, Dynamo):
        notes += exporter.notes(graph)
        graph = exporter.undo_rewrites(graph)
    if is_untrained:
        graph = exporter.unmerge(graph)
    if len(graph.stored) > len(stored):
        notes.append(_UNTRAINED)
    return graph, tuple(notes)

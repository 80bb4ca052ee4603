"""What PyTorch's exporters record about stored tensors: where each came from, and what they merged.

Both exporters store equal tensors once. In an untrained model every norm is ones and zeros, so
that merges parameters of different layers. Each of those gets a tensor of its own back here.
"""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from symcount.graph import Graph, Node, Stored, Tensor
from symcount.graph.dtypes import is_float
from symcount.graph.roles import Pattern, Provenance, Role

_SIGNATURE = "pkg.torch.export.ExportedProgram.graph_signature"
_FOLDED_FROM = "pkg.onnxscript.optimizer.folded_from"
_FX_NODE = "pkg.torch.onnx.fx_node"
_REWRITTEN_BY = "pkg.onnxscript.rewriter.rule_name"
_BIASED = ("Conv", "ConvTranspose", "Gemm")
_CONSTANT_NODE = re.compile(r"/Constant(_\d+)?_output_0$")
_UNTRAINED = (
    "This export is untrained, and its exporter merged or dropped equal parameters; they are "
    "counted for each layer. An untrained file cannot show a parameter that was folded away, nor "
    "always tell one from a buffer. To be sure, give the parameters random values and export again."
)


def _metadata(proto: Any, key: str) -> str:
    return next((str(entry.value) for entry in proto.metadata_props if entry.key == key), "")


def _has_folded_norm(node: Any) -> bool:
    return "FuseBatchNorm" in _metadata(node, _REWRITTEN_BY)


def _lost_its_bias(node: Any) -> bool:
    """The optimizer takes off a bias of zeros: a parameter's, or that of a folded norm."""
    if node.op_type not in _BIASED or len(node.input) != 2:
        return False
    return _has_folded_norm(node) or bool(
        re.search(r"%p_\w*bias\b", _metadata(node, _FX_NODE))
        and "RemoveOptionalBias" in _metadata(node, _REWRITTEN_BY)
    )


def _is_untrained(graph: Graph) -> bool:
    """Whether some parameter, or what may be one, still holds one repeated number."""
    kinds = (Provenance.PARAMETER, Provenance.STATE)
    return any(one.provenance in kinds and one.is_uniform_vector for one in graph.stored.values())


def _with_provenance(graph: Graph, provenance: Mapping[str, Provenance]) -> Graph:
    stated = {
        n: graph.stored[n]._replace(provenance=p)
        for n, p in provenance.items()
        if n in graph.stored
    }
    return graph._replace(stored={**graph.stored, **stated})


def _renamed(nodes: Iterable[Node], names: Mapping[str, str]) -> tuple[Node, ...]:
    return tuple(
        node._replace(inputs=tuple(names.get(n, n) for n in node.inputs)) for node in nodes
    )


def _is_anonymous(name: str) -> bool:
    """TorchScript numbers what it folds; a parameter or buffer keeps its own name."""
    return "::" in name or name.isdigit()


def _torchscript_provenance(model: Any, graph: Graph) -> dict[str, Provenance]:
    """Initializers come from the state dict and Constant nodes from the code.

    Optimizers turn Constant nodes into initializers; then only a constant's name is left to tell.
    """
    initializers = {tensor.name for tensor in model.graph.initializer}
    constants = [name for name in graph.stored if name not in initializers]
    is_rewritten = any(re.search(r"_output_\d+$|^ortshared", name) for name in initializers)
    has_scopes = any(node.name.startswith("/") for node in graph.nodes)
    is_torchscript = model.producer_name.startswith("pytorch") and (constants or has_scopes)
    if is_torchscript and initializers and not is_rewritten:
        return dict.fromkeys(initializers, Provenance.STATE) | dict.fromkeys(
            constants, Provenance.LITERAL
        )
    return dict.fromkeys(filter(_CONSTANT_NODE.search, graph.stored), Provenance.LITERAL)


def _is_later_call(first: Sequence[str], later: Sequence[str]) -> bool:
    """TorchScript appends `_1`, `_2`, … to a module's name on each further call."""
    if len(first) != len(later) or first == later:
        return False
    return all(a in (b, re.sub(r"_\d+$", "", b)) for a, b in zip(first, later, strict=True))


def _unmerge_torchscript(graph: Graph) -> Graph:
    """A merged tensor is left as an Identity of the one that was kept."""
    state = {
        n: one
        for n, one in graph.stored.items()
        if one.provenance == Provenance.STATE and is_float(one.tensor.dtype)
    }
    aliases = {
        node.outputs[0]: node.inputs[0]
        for node in graph.nodes
        if node.op == "Identity" and len(node.inputs) == len(node.outputs) == 1
        if node.inputs[0] in state and node.outputs[0] not in graph.outputs
    }
    # Layers made by `copy.deepcopy` start with equal random weights too.
    has_clones = any(
        not _is_anonymous(n) and not state[kept].pattern for n, kept in aliases.items()
    )
    own: dict[str, str] = {}  # the tensor that each name stands for
    by_module: dict[str, dict[tuple[str, ...], list[str]]] = {}  # the same, for each kept tensor
    for node in (node for node in graph.nodes if aliases.keys().isdisjoint(node.outputs)):
        for name in node.inputs:
            if name in own or (kept := aliases.get(name, name)) not in state:
                continue
            modules = by_module.setdefault(kept, {})
            here = modules.setdefault(node.scope, [])
            if name == kept or not _is_anonymous(name):
                own[name] = name
            elif state[kept].pattern or (has_clones and node.scope):
                first_call = next(
                    (
                        names
                        for scope, names in modules.items()
                        if _is_later_call(scope, node.scope)
                    ),
                    [],
                )
                own[name] = first_call[len(here)] if len(here) < len(first_call) else name
            else:
                own[name] = kept
            here.append(own[name])
    copies = {
        n: state[kept]._replace(merged_into=kept) for n, kept in aliases.items() if own.get(n) == n
    }
    nodes = (node for node in graph.nodes if copies.keys().isdisjoint(node.outputs))
    return graph._replace(nodes=_renamed(nodes, own), stored={**graph.stored, **copies})


class _Dynamo:
    """The dynamo exporter lists the parameters and buffers, and those that each node was given."""

    def __init__(self, proto: Any, signature: str) -> None:
        listed = re.findall(
            r"^(\w+): (PARAMETER|BUFFER|CONSTANT_TENSOR) target='(.*?)'", signature, re.MULTILINE
        )
        kinds = {"PARAMETER": Provenance.PARAMETER, "BUFFER": Provenance.BUFFER}
        self.proto = proto
        self.targets = {argument: target for argument, _, target in listed}
        self.listed = {target: kinds.get(kind, Provenance.LITERAL) for _, kind, target in listed}
        self.folded = {
            info.name: re.findall(r"'([^']*)'", sources)
            for info in proto.value_info
            if info.metadata_props and (sources := _metadata(info, _FOLDED_FROM))
        }

    def provenance(self) -> dict[str, Provenance]:
        def of_folded(sources: Sequence[str]) -> Provenance:
            kinds = set(map(self.listed.get, sources))
            if Provenance.PARAMETER in kinds:
                return Provenance.STATE
            return Provenance.BUFFER if Provenance.BUFFER in kinds else Provenance.LITERAL

        return {name: of_folded(sources) for name, sources in self.folded.items()} | self.listed

    def _parameters_in(self, name: str) -> tuple[str, ...]:
        return tuple(
            n for n in self.folded.get(name, ()) if self.listed.get(n) == Provenance.PARAMETER
        )

    def share(self, graph: Graph) -> Graph:
        """A module that runs several times has its weight folded anew for each run."""
        first: dict[Hashable, str] = {}
        repeats = {}
        for name, one in graph.stored.items():
            sources = self._parameters_in(name)
            is_one_weight = len(sources) == len(self.folded.get(name, ())) == 1
            key = (sources, one.tensor, one.sample)
            if is_one_weight and first.setdefault(key, name) != name:
                repeats[name] = first[key]
        if not repeats:
            return graph
        copies = {name: graph.stored[name]._replace(role=Role.DERIVED) for name in repeats}
        return graph._replace(
            nodes=_renamed(graph.nodes, repeats), stored={**graph.stored, **copies}
        )

    def notes(self, graph: Graph) -> Iterator[str]:
        """Rows of a table, or a result of several parameters, have a size of their own."""
        lost = {
            source
            for name in self.folded
            if name in graph.stored and not name.startswith("cat")
            for source in self._parameters_in(name)
            if name.startswith(("embedding", "index")) or len(self._parameters_in(name)) > 1
        }
        if lost := lost - graph.stored.keys():
            yield (
                f"The exporter replaced {len(lost)} of the parameters, such as {min(lost)}, by "
                "results computed from them, and those are counted. For the model's own count, "
                "export with optimize=False."
            )

    def in_own_modules(self, graph: Graph) -> Graph:
        """A layer into which a batch norm was folded is given that norm's module; undo that."""
        layers = (
            node for node in self.proto.node if node.op_type in _BIASED and len(node.input) > 1
        )
        modules = {
            node.output[0]: tuple(node.input[1].split(".")[:-1])
            for node in layers
            if node.output and node.input[1] in self.listed and _has_folded_norm(node)
        }
        nodes = (
            n._replace(scope=modules.get(n.outputs[0]) or n.scope)
            if n.op in _BIASED and n.outputs
            else n
            for n in graph.nodes
        )
        return graph._replace(nodes=tuple(nodes))

    def unmerge(self, graph: Graph) -> Graph:
        stored = dict(graph.stored)
        protos = {proto.output[0]: proto for proto in self.proto.node if proto.output}
        modules = {
            name.rpartition(".")[0]
            for name, kind in self.listed.items()
            if kind == Provenance.PARAMETER
        }
        nodes = []
        for node in graph.nodes:
            proto = protos.get(next(iter(node.outputs), ""))
            arguments = re.findall(r"%(\w+)", _metadata(proto, _FX_NODE)) if proto else []
            given = [self.targets[name] for name in arguments if name in self.targets]
            inputs = list(node.inputs)
            for slot, name in self._own_names(
                node, given, graph.stored, ".".join(node.scope) in modules
            ):
                kept = graph.stored[inputs[slot]]
                provenance = self.listed.get(name, kept.provenance)
                stored.setdefault(
                    name, kept._replace(provenance=provenance, merged_into=inputs[slot])
                )
                inputs[slot] = name
            if proto and _lost_its_bias(proto) and (bias := _zero_bias(node, stored)):
                inputs.append(f"{inputs[1]}@bias")
                stored[inputs[2]] = bias
            nodes.append(node._replace(inputs=tuple(inputs)))
        return graph._replace(nodes=tuple(nodes), stored=stored)

    def _own_names(
        self, node: Node, given: Sequence[str], stored: Mapping[str, Stored], has_parameters: bool
    ) -> Iterator[tuple[int, str]]:
        """The inputs that stand for another parameter or buffer than their own, with its name."""
        slots = [
            slot
            for slot, name in enumerate(node.inputs)
            if name in stored and is_float(stored[name].tensor.dtype)
        ]
        module = ".".join(node.scope)
        for position, slot in enumerate(slots):
            name = node.inputs[slot]
            sources = [n for n in self.folded.get(name, [name]) if n in self.listed]
            if not sources or not set(sources).isdisjoint(given):
                continue
            leaf = sources[0].rpartition(".")[2]
            alike = [n for n in given if n.rpartition(".")[2] == leaf]
            if len(given) == len(slots) and name in self.listed:
                yield slot, given[position]
            elif alike or (given and node.op == "Add"):
                own = (alike or given)[-1]
                yield slot, own if name in self.listed else f"{own}@{name}"
            elif (
                has_parameters and stored[name].pattern and sources[0].rpartition(".")[0] != module
            ):
                yield slot, f"{module}.{leaf}@{name}"


def _zero_bias(node: Node, stored: Mapping[str, Stored]) -> Stored | None:
    weight = stored.get(node.inputs[1])
    if weight is None or weight.tensor.rank < 2:
        return None
    rows, columns = weight.tensor.shape[:2]
    groups = node.attrs.get("group", 1)
    size = (
        rows
        if node.op == "Conv" or node.attrs.get("transB")
        else columns * (groups if isinstance(groups, int) else 1)
    )
    return Stored(
        Tensor((size,), weight.tensor.dtype),
        pattern=Pattern.ZEROS,
        provenance=Provenance.PARAMETER,
        merged_into=node.inputs[1],
    )


def annotate(model: Any, graph: Graph) -> tuple[Graph, tuple[str, ...]]:
    """The graph with its tensors' provenance and its merged parameters apart, and notes on that."""
    signature = _metadata(model.graph, _SIGNATURE)
    dynamo = _Dynamo(model.graph, signature) if signature else None
    if dynamo:
        graph = dynamo.share(_with_provenance(graph, dynamo.provenance()))
        graph = dynamo.in_own_modules(graph)
    else:
        graph = _with_provenance(graph, _torchscript_provenance(model, graph))
    notes = tuple(dynamo.notes(graph)) if dynamo else ()
    if not _is_untrained(graph) and not (dynamo and any(map(_lost_its_bias, model.graph.node))):
        return graph, notes
    apart = dynamo.unmerge(graph) if dynamo else _unmerge_torchscript(graph)
    return (
        (apart, (*notes, _UNTRAINED)) if len(apart.stored) > len(graph.stored) else (graph, notes)
    )

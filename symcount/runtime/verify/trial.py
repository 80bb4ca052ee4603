"""Unoptimized runs of one model, which show the shapes or the values inside it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import onnx
from onnx import helper

from symcount.dims import Dim, substitute
from symcount.errors import SymcountError
from symcount.graph import Network, SymbolInfo
from symcount.graph.binding import Settings, apply
from symcount.graph.dtypes import BITS
from symcount.infer.interpreter import trace
from symcount.infer.trace import Value
from symcount.ledger.ledger import Ledger
from symcount.runtime.build.weights import Array
from symcount.runtime.execute.feeds import feeds, shapes_at
from symcount.runtime.execute.memory_limit import require_memory, run_bytes, tensor_bytes
from symcount.runtime.execute.runner import Runner, RuntimeFailure
from symcount.runtime.model_under_test import Subject, open_axes
from symcount.runtime.results import InputShapes
from symcount.structure.parameters import PARAMETER_ROLES, Origin

_PROBE = "symcount/shape/"
_COMPARABLE = ("float16", "float32", "float64")
# The default time limit grows with the work, so that a large model is not taken for a hang.
_LEAST_SECONDS, _SLOWEST_BYTES, _SLOWEST_MACS = 60, 2e7, 2e9


class Bench(NamedTuple):
    """What the trials of one verification share."""

    runner: Runner
    scratch: Path
    timeout: float | None


class Observation(NamedTuple):
    outputs: Mapping[str, Any]
    shapes: Mapping[str, tuple[int, ...]]


class Trial:
    """`ledger` is symbolic in the dynamic axes. If the rules reject the graph, `rejection` says
    why, and the ledger has the inputs alone.
    """

    def __init__(self, subject: Subject, bench: Bench) -> None:
        self.subject, self.export, self.bench = subject, subject.export, bench
        network, settings = subject.network, subject.settings
        undeclared = None in network.graph.inputs.values()
        network = apply(network, settings if undeclared else Settings({}, {}), fill=False).network
        self.axes: dict[str, SymbolInfo] = {n: network.symbols[n] for n in open_axes(network)}
        chosen = apply(subject.network, settings, fill=False).values
        self.chosen = {name: size for name, size in chosen.items() if name in self.axes}
        self.rejection: SymcountError | None = None
        try:
            walked = trace(network.graph)
        except SymcountError as error:
            self.rejection = error
            self.ledger = self._inputs_only(network)
        else:
            self.ledger = Ledger(network, walked, subject.overrides)
        self._load_failure: RuntimeFailure | None = None

    @staticmethod
    def _inputs_only(network: Network) -> Ledger:
        return Ledger(network, trace(network.graph._replace(nodes=(), outputs=())))

    @property
    def has_real_weights(self) -> bool:
        return not self.export.absent and self.subject.builder is None

    @cached_property
    def lacks_constants(self) -> bool:
        """Whether the missing data holds more than weights, so that zeros may break the run."""
        return any(
            value.name in self.export.absent and use.role not in (*PARAMETER_ROLES, "statistic")
            for value, use in self.ledger.uses.items()
        )

    @cached_property
    def predicted(self) -> list[Value]:
        """The tensors of the main graph whose shapes the rules give."""
        made = {name for node in self.export.proto.graph.node for name in node.output if name}
        return [
            value
            for step in self.ledger.trace.steps
            if step.region is None and step.node.op != "Optional"
            for value in step.outputs
            if value.name in made and value.tensor and value.tensor.items is None
            if BITS.get(value.tensor.dtype, 0) >= 8
        ]

    @cached_property
    def activations(self) -> list[Value]:
        """Those of them that are floats and depend on the inputs."""
        return [
            value
            for value in self.predicted
            if value.tensor
            and value.tensor.dtype in _COMPARABLE
            and self.ledger.roles.origin(value) != Origin.FIXED
        ]

    def input_shapes(self, sizes: Mapping[str, Dim]) -> InputShapes:
        return shapes_at(self.ledger.trace.inputs, sizes)

    def feeds(self, sizes: Mapping[str, Dim]) -> dict[str, Array]:
        require_memory(run_bytes(self.ledger, sizes))
        return feeds(self.ledger.trace.inputs, sizes)

    def observe(self, fed: Mapping[str, Array], sizes: Mapping[str, Dim]) -> Observation:
        """The outputs, and every shape. Shape nodes keep what comes back small."""
        probes = {_PROBE + value.name: value.name for value in self.predicted}
        nodes = (
            helper.make_node("Shape", [name], [probe], probe) for probe, name in probes.items()
        )
        outputs = [info.name for info in self.export.proto.graph.output]
        got = self._run("shapes", onnx.GraphProto(node=nodes), [*outputs, *probes], fed, sizes)
        shapes = {name: tuple(got[probe].tolist()) for probe, name in probes.items()}
        return Observation({name: got[name] for name in outputs}, shapes)

    def record(self, fed: Mapping[str, Array], sizes: Mapping[str, Dim]) -> dict[str, Array]:
        """The values of all `activations`."""
        require_memory(3 * sum(tensor_bytes(value, sizes) for value in self.activations))
        names = [value.name for value in self.activations]
        return self._run("values", onnx.GraphProto(), names, fed, sizes) if names else {}

    @cached_property
    def _serialized(self) -> tuple[bytes, Path]:
        folder = self.export.link_data(Path(mkdtemp(dir=self.bench.scratch)))
        require_memory(3 * self.export.proto.ByteSize())  # here, there, and parsed
        return self.export.proto.SerializeToString(), folder

    def _run(
        self,
        purpose: str,
        extra: onnx.GraphProto,
        names: Sequence[str],
        fed: Mapping[str, Array],
        sizes: Mapping[str, Dim],
    ) -> dict[str, Any]:
        runner, proto = self.bench.runner, self.export.proto
        macs = substitute(self.ledger.totals.macs, sizes)
        work = run_bytes(self.ledger, sizes) / _SLOWEST_BYTES
        work += macs / _SLOWEST_MACS if isinstance(macs, int) else 0
        seconds = self.bench.timeout or _LEAST_SECONDS + work
        if self._load_failure:
            raise self._load_failure
        if runner.loaded != (self, purpose):
            declared = {info.name for info in proto.graph.output}
            extra.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in declared)
            addition = onnx.ModelProto(graph=extra)
            if not any(entry.domain in ("", "ai.onnx") for entry in proto.opset_import):
                addition.opset_import.add(version=13)
            model, folder = self._serialized
            runner.loaded = None
            try:  # protobuf reads two messages in a row as one
                runner.load(model + addition.SerializeToString(), folder, seconds)
            except RuntimeFailure as failure:
                self._load_failure = failure
                raise
            runner.loaded = (self, purpose)
        return runner.run(names, fed, seconds)

    @property
    def cannot_load(self) -> bool:
        return self._load_failure is not None

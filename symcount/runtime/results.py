"""What building, verifying and timing give back. Importing this loads no heavy library."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from symcount.dims import Dim
from symcount.graph import show_shape
from symcount.ledger.ledger import Ledger

Severity = Literal["error", "warning"]
InputShapes = Mapping[str, tuple[int, ...]]


def show_inputs(shapes: InputShapes) -> str:
    shown = [f"{name} {show_shape(shape)}" for name, shape in shapes.items()]
    return ", ".join([*shown[:4], "…"] if len(shown) > 4 else shown) or "no inputs"


class Built(NamedTuple):
    files: Sequence[Path]  # the model, then its external data if it has any
    size: int  # bytes on disk
    ledger: Ledger
    notes: Sequence[str]


class Finding(NamedTuple):
    severity: Severity
    kind: str
    node: str  # "" where no single node is at fault
    message: str
    fix: str


class Reconciliation(NamedTuple):
    """`params` plus every adjustment is `reference_params`."""

    reference: str
    params: int
    adjustments: Sequence[tuple[str, int]]
    reference_params: int


class Verdict:
    """True when there is no error."""

    def __init__(self, model: str) -> None:
        self.model = model
        self.findings: list[Finding] = []
        self.checked: list[str] = []
        self.skipped: list[str] = []
        self.runs: list[InputShapes] = []  # the inputs of each run that ended well
        self.reconciliation: Reconciliation | None = None

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    @property
    def ok(self) -> bool:
        return not self.errors

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<Verdict on {self.model}: {'passed' if self.ok else 'failed'}, {self.findings}>"

    def add(self, severity: Severity, kind: str, node: str, message: str, fix: str) -> None:
        finding = Finding(severity, kind, node, message, fix)
        if finding not in self.findings:
            self.findings.append(finding)


class Conditions(NamedTuple):
    """What a timing depends on, besides the model."""

    provider: str
    threads: int
    optimization: str
    runtime: str  # ONNX Runtime's version


class Latency(NamedTuple):
    """Seconds for one run."""

    median: float
    low: float  # the 10th percentile
    high: float  # the 90th
    runs: int
    warmup: int


class LayerTime(NamedTuple):
    """One layer, with the nodes that the runtime fused into it."""

    name: str
    ops: Sequence[str]
    kernels: Sequence[str]
    seconds: float
    macs: int | None
    moved: int | None  # bytes read and written
    module: str = ""  # its row in the ledger by module
    op: str = ""  # of the node that it is named after


class Profile(NamedTuple):
    layers: Sequence[LayerTime]
    kernel_seconds: float  # of all kernels, those of no known layer included
    providers: Mapping[str, float]  # the kernel seconds on each

    @property
    def attributed(self) -> float:
        named = sum(layer.seconds for layer in self.layers)
        return named / self.kernel_seconds if self.kernel_seconds else 1.0

    def rolled_up(self, by: str) -> "Profile":
        """With the layers of each "module" or "op" as one. For "layer" it stays as it is."""
        groups: dict[str, list[LayerTime]] = {}
        for layer in self.layers if by != "layer" else ():
            groups.setdefault(getattr(layer, by) or layer.name, []).append(layer)

        def whole(amounts: list[int | None]) -> int | None:
            return None if None in amounts else sum(filter(None, amounts))

        rows = [
            LayerTime(
                name,
                [op for layer in layers for op in layer.ops],
                [kernel for layer in layers for kernel in layer.kernels],
                sum(layer.seconds for layer in layers),
                whole([layer.macs for layer in layers]),
                whole([layer.moved for layer in layers]),
            )
            for name, layers in groups.items()
        ]
        return self._replace(layers=rows or self.layers)


class Measurement(NamedTuple):
    sizes: Mapping[str, Dim]  # those that a sweep set
    inputs: InputShapes
    latency: Latency
    batch: int
    macs: int | None  # `None` where the count is incomplete or depends on data
    moved: int | None

    @property
    def throughput(self) -> float:
        """Samples a second."""
        return self.batch / self.latency.median

    @property
    def macs_per_second(self) -> float | None:
        return None if self.macs is None else self.macs / self.latency.median


class Fit(NamedTuple):
    """latency = overhead + per_mac·MACs + per_byte·bytes moved, in seconds."""

    overhead: float
    per_mac: float
    per_byte: float
    held_out: Sequence[float]  # each size's latency, as a fit to the other sizes predicts it
    errors: Sequence[float]  # of those predictions, relative to the measurement

    @property
    def mean_error(self) -> float:
        return sum(map(abs, self.errors)) / len(self.errors)

    @property
    def worst_error(self) -> float:
        return max(map(abs, self.errors))

    def predict(self, macs: int, moved: int) -> float:
        return self.overhead + self.per_mac * macs + self.per_byte * moved


class Timing(NamedTuple):
    model: str
    conditions: Conditions
    measurements: Sequence[Measurement]  # one, or one for each size of a sweep
    profile: Profile | None
    fit: Fit | None
    notes: Sequence[str]

    @property
    def latency(self) -> Latency:
        return self.measurements[0].latency

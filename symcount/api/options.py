"""Every option, once. Its name is a keyword of `Model`'s methods, and its `Flag` is the command's.

A class is a group of options, and its docstring is their heading in `--help`. An option that is
not given is absent, so each default stands in the code that uses it.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cache
from typing import (
    Annotated,
    NamedTuple,
    Protocol,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    runtime_checkable,
)


@runtime_checkable
class Symbolic(Protocol):
    """A SymPy expression."""

    @property
    def free_symbols(self) -> object: ...


@runtime_checkable
class Frame(Protocol):
    """A pandas DataFrame."""

    def to_csv(self, *, index: bool) -> str: ...


Size: TypeAlias = SupportsIndex | float | Fraction | str | Symbolic
Shape: TypeAlias = str | Iterable[SupportsIndex]
Names: TypeAlias = str | Sequence[str]
Grid: TypeAlias = Names | Mapping[str, Size | Iterable[Size] | None]
Amounts: TypeAlias = str | float | Iterable[str | float]
File: TypeAlias = str | os.PathLike[str]
Keyword: TypeAlias = Size | Shape | Grid | Amounts | File | Frame | Mapping[str, Shape] | None


class Flag(NamedTuple):
    value: str  # what `--help` calls the value; "" for a switch
    help: str
    name: str = ""  # where it is not the keyword with hyphens
    choices: Sequence[str] = ()
    bare: str = ""  # the value if the flag comes without one
    formerly: str = ""  # its name in an earlier version, which the error then explains


class ModelOptions(TypedDict, total=False):
    """sizes and parameters (each may be repeated)"""

    inputs: Annotated[
        Mapping[str, Shape] | Shape,
        Flag("NAME=SHAPE", "size an input: image=1x3x224x224", "--input"),
    ]
    freeze: Annotated[Names, Flag("PATTERN", "mark layers as frozen: layer1, 'encoder.*'")]
    as_parameter: Annotated[Names, Flag("PATTERN", "count these stored tensors as parameters")]
    as_constant: Annotated[
        Names, Flag("PATTERN", "do not count these stored tensors as parameters")
    ]


class LiftingOptions(TypedDict, total=False):
    """lifting an export to other widths and depths"""

    separate_widths: Annotated[bool, Flag("", "give each independent width its own symbol")]
    free_sizes: Annotated[
        bool, Flag("", "give symbols to classes, vocabulary, kernels and patches too")
    ]
    fixed_heads: Annotated[bool, Flag("", "grow the head size, not the number of heads")]
    grow_groups: Annotated[bool, Flag("", "give grouped convolutions more groups, not wider ones")]
    keep_width: Annotated[Names, Flag("PATTERN", "these layers keep their output width")]
    grow_width: Annotated[
        Names, Flag("PATTERN", "these layers' output width grows, though no layer consumes it")
    ]
    not_repeated: Annotated[Names, Flag("PATTERN", "these layers belong to no stage")]


class MetricOptions(TypedDict, total=False):
    """further metrics"""

    metrics: Annotated[
        Names,
        Flag(
            "NAME",
            "such as kv_cache, peak_memory or training_flops, or 'all' (may be repeated)",
            "--metric",
        ),
    ]


class RunOptions(TypedDict, total=False):
    """how the model is run"""

    dtype: Annotated[
        str,
        Flag("TYPE", "of weights and activations: fp32, bf16, fp16, fp8 (default: the model's)"),
    ]
    weight_dtype: Annotated[str, Flag("TYPE", "of the weights alone: fp8, int8, int4, nf4, mxfp4…")]
    cache_dtype: Annotated[str, Flag("TYPE", "of the key-value cache alone")]
    attention: Annotated[
        str, Flag("KIND", "eager keeps every score in memory", choices=("fused", "eager"))
    ]
    recompute: Annotated[
        str,
        Flag(
            "KIND",
            "in training: selective is attention, and full every block",
            choices=("none", "selective", "full"),
        ),
    ]
    dropout: Annotated[bool, Flag("", "train a transformer with dropout")]
    lora: Annotated[int, Flag("RANK", "train only LoRA adapters of this rank")]
    lora_targets: Annotated[
        Names,
        Flag("LAYERS", "layers to adapt: q_proj,v_proj (default: all-linear)", "--lora-target"),
    ]
    adapter: Annotated[File, Flag("FILE", "take the rank and the targets from adapter_config.json")]
    convention: Annotated[
        str, Flag("PAPER", "count as kaplan, chinchilla, chinchilla-table or megatron does")
    ]


class LatexOptions(TypedDict, total=False):
    """with --format latex"""

    standalone: Annotated[bool, Flag("", "a whole document, not a fragment")]
    columns: Annotated[int, Flag("N", "of your paper: 1 (default) or 2")]
    rename: Annotated[
        Mapping[str, str],
        Flag(
            "SYMBOL=NAME", r"write a symbol as your paper does, also in text: d=d_model, 'L=\ell'"
        ),
    ]
    caption: Annotated[str, Flag("TEXT", "of the table; with a \\ or a $ it is taken as LaTeX")]
    label: Annotated[str, Flag("KEY", r"of the table, for \ref")]


class NameOptions(TypedDict, total=False):
    """several models"""

    names: Annotated[
        Names, Flag("NAME", "of each model's row or curve, in order (may be repeated)", "--name")
    ]


_ROWS = ("module", "layer", "node", "op")


class CountOptions(TypedDict, total=False):
    """the ledger"""

    by: Annotated[
        str,
        Flag(
            "KIND",
            "a row for each module (the default in tables), each layer with a cost "
            "(the default in JSON and CSV), each node, or each operator",
            choices=_ROWS,
        ),
    ]
    sort: Annotated[str, Flag("KEY", "default: graph order", choices=("params", "macs", "name"))]
    explain: Annotated[bool, Flag("", "show each layer's derivation")]
    init: Annotated[
        str,
        Flag(
            "SCHEME",
            "show each weight's fan-in, fan-out and initial deviation, under the scheme that "
            "suits its activation or xavier, kaiming, kaiming-out, lecun or orthogonal",
            bare="auto",
        ),
    ]


class FormulaOptions(TypedDict, total=False):
    """the formulas"""

    form: Annotated[
        str,
        Flag(
            "FORM",
            "exact (the default for one model), with rounding dropped, "
            "or the leading order alone (the default for several)",
            choices=("exact", "smooth", "leading"),
        ),
    ]
    layers: Annotated[bool, Flag("", "add the exact formula of each layer")]
    flat: Annotated[bool, Flag("", "print the polynomial as JSON has it, without named parts")]


class ScaleOptions(TypedDict, total=False):
    """the scaling law"""

    at: Annotated[
        Mapping[str, Size],
        Flag("SYMBOL=VALUE", "take the exponents at this size, and keep the symbol"),
    ]


class SweepOptions(TypedDict, total=False):
    """a grid of sizes"""

    sweep: Annotated[
        Grid,
        Flag("SYMBOL=VALUES", "L=2,4,8 or d=64:1024:64 or S=128:8192:x2 (may be repeated)"),
    ]


class SolveOptions(TypedDict, total=False):
    """the search"""

    unknowns: Annotated[
        Grid,
        Flag(
            "SYMBOLS",
            "the unknowns, each with a range if you like: d,L or d=256:2048:64,L",
            "--for",
        ),
    ]
    targets: Annotated[
        Names,
        Flag(
            "BUDGET",
            "'params<=1B', 'peak_memory<24GiB', 'macs=600M' (may be repeated); "
            "the best solution is the nearest to the first. 'params=125M,350M,1.3B' is a ladder",
            "--target",
        ),
    ]
    top: Annotated[int, Flag("N", "how many solutions to show (default: 5, or 1 for each rung)")]


class BudgetOptions(TypedDict, total=False):
    """the best use of a training budget"""

    compute: Annotated[
        Amounts, Flag("FLOPS", "a training budget: 1e21; or several: 1e19,1e20 or 1e18:1e21:x10")
    ]
    fit: Annotated[
        str,
        Flag("PAPER", "published loss constants: epoch (default), chinchilla, chinchilla-printed"),
    ]
    runs: Annotated[
        File | Frame, Flag("CSV", "fit the loss to your own params, tokens, loss columns")
    ]


class DeviceOptions(TypedDict, total=False):
    """the device"""

    device: Annotated[str, Flag("DEVICE", "h100, a100-80gb, l4, rtx4090…, or a size: 24GiB")]
    reserve: Annotated[str | int, Flag("SIZE", "set aside (default: 1GiB of a GPU)")]
    train: Annotated[bool, Flag("", "size it for training, as each option of training implies")]


class TrainingOptions(TypedDict, total=False):
    """serving, training and parallelism"""

    prefill_chunk: Annotated[
        int, Flag("N", "tokens prefilled at once (default 8192; 0: one pass, with all logits)")
    ]
    gradient_dtype: Annotated[str, Flag("TYPE", "fp32 where Megatron trains in bf16")]
    optimizer: Annotated[str, Flag("NAME", "adam (default), adamw, adam8bit, momentum, lion, sgd")]
    master_weights: Annotated[
        bool, Flag("", "keep no float32 copy of 16-bit weights", "--no-master-weights")
    ]
    zero: Annotated[int, Flag("STAGE", "ZeRO stage, 0 to 3 (3 is FSDP)")]
    data_parallel: Annotated[int, Flag("N", "devices that ZeRO shards over")]
    tensor_parallel: Annotated[int, Flag("N", "devices that share each matrix")]
    pipeline_parallel: Annotated[int, Flag("N", "stages that share the blocks")]
    sequence_parallel: Annotated[bool, Flag("", "also split norm activations and dropout masks")]


class WeightOptions(TypedDict, total=False):
    """the weights"""

    init: Annotated[
        str,
        Flag(
            "SCHEME",
            "xavier, kaiming, kaiming-out, lecun or orthogonal "
            "(default: the one that suits each layer's activation)",
        ),
    ]
    seed: Annotated[int, Flag("N", "of the weights (default: 0)")]


class BuildOptions(TypedDict, total=False):
    """the file"""

    external: Annotated[bool, Flag("", "put the weights in FILE.data, as past 2 GiB")]


class WriteOptions(TypedDict, total=False):
    """output"""

    force: Annotated[bool, Flag("", "replace the file if it exists")]


class LimitOptions(TypedDict, total=False):
    """limits"""

    limits: Annotated[
        Names,
        Flag(
            "LIMIT",
            "exit with 1 past it: 'macs<=5G', 'bytes<=50MB', 'params<=+2%' or 'growth<=5%'",
            name="--limit",
        ),
    ]


class BaselineOptions(TypedDict, total=False):
    """limits"""

    baseline: Annotated[File, Flag("FILE.json", "a saved count, to show and limit the change from")]


class AgainstOptions(TypedDict, total=False):
    """the checks"""

    against: Annotated[
        Names,
        Flag(
            "MODEL",
            "a config, spec, .safetensors checkpoint, other export or folder that it should equal; "
            "may be repeated",
        ),
    ]


class VerifyOptions(TypedDict, total=False):
    """the checks"""

    reference: Annotated[File, Flag("FILE.npz", "arrays named after the inputs and outputs")]
    tolerance: Annotated[float, Flag("ERROR", "the relative error allowed (default: by data type)")]
    timeout: Annotated[
        float,
        Flag("SECONDS", "after which one run is a hang (default: 60, and more for a large model)"),
    ]
    allow: Annotated[Names, Flag("KIND", "waive the findings of a kind, such as batch")]
    strict: Annotated[bool, Flag("", "fail on warnings too")]
    rebuild: Annotated[bool, Flag("", "also confirm the lifted formulas, on a small rebuilt model")]


class ProviderOptions(TypedDict, total=False):
    """ONNX Runtime"""

    provider: Annotated[str, Flag("NAME", "the execution provider (default: cpu)")]


class ThreadOptions(TypedDict, total=False):
    """ONNX Runtime"""

    threads: Annotated[int, Flag("N", "default: one a physical core")]


class TimeOptions(TypedDict, total=False):
    """the measurement"""

    runs: Annotated[
        int,
        Flag(
            "N",
            "runs to time (default: what fits in --seconds)",
            "--iterations",
            formerly="--runs",
        ),
    ]
    seconds: Annotated[float, Flag("SECONDS", "for each size (default: 2)")]
    warmup: Annotated[int, Flag("N", "runs before timing starts (default: 3)")]
    top: Annotated[
        int, Flag("N", "how many of the slowest layers to show; 0 skips profiling (default: 15)")
    ]
    by: Annotated[
        str,
        Flag(
            "KIND",
            "a row for each layer (default), module or operator",
            choices=("layer", "module", "op"),
        ),
    ]
    optimization: Annotated[
        str, Flag("LEVEL", "default: all", choices=("none", "basic", "extended", "all"))
    ]


class PlotOptions(TypedDict, total=False):
    """the plot"""

    kind: Annotated[
        str,
        Flag(
            "KIND",
            "default: ledger; scaling with --vary, --metric or several models",
            choices=("ledger", "scaling", "contours", "memory", "roofline"),
        ),
    ]
    by: Annotated[str, Flag("KIND", "ledger: its rows", choices=_ROWS)]
    vary: Annotated[
        Names,
        Flag(
            "SIZES",
            "scaling, contours: symbols or roles, with a range if you like: d,L or S=512:128k",
        ),
    ]
    metrics: Annotated[
        Names, Flag("NAME", "what to draw (may be repeated; default: params, macs)", "--metric")
    ]
    axes: Annotated[str, Flag("SCALE", "scaling: default: log", choices=("log", "linear"))]
    width: Annotated[float, Flag("INCHES", "default: 3.3, a paper's column; 7 is both columns")]
    measure: Annotated[bool, Flag("", "roofline: time the layers, even with a --device")]


class ReportOptions(TypedDict, total=False):
    """the page"""

    plots: Annotated[bool, Flag("", "leave out the growth charts", "--no-plots")]


class Option(NamedTuple):
    keyword: str
    type: object
    flag: Flag

    @property
    def flag_name(self) -> str:
        return self.flag.name or "--" + self.keyword.replace("_", "-")


@cache
def options_of(*groups: type) -> Mapping[str, Option]:
    """By keyword."""
    return {
        keyword: Option(keyword, hint.__origin__, hint.__metadata__[0])
        for group in groups
        for keyword, hint in group.__annotations__.items()
        if hasattr(hint, "__metadata__")  # a symbol has no flag
    }

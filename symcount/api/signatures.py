"""The keywords that each method of `Model` takes, for type checkers and for the check at run time.

Python's types cannot yet say "and any other keyword is a size". So the usual symbols are listed,
and typed code sets any other with `Model.at`. At run time every method takes every symbol.
"""

from typing import TypedDict

from symcount.api import options
from symcount.api.options import Size


class UsualSymbols(TypedDict, total=False):
    B: Size
    S: Size
    H: Size
    W: Size
    L: Size
    d: Size
    f: Size
    h: Size
    dh: Size
    kv: Size
    V: Size
    E: Size
    k: Size


class Common(UsualSymbols, options.ModelOptions, options.LiftingOptions):
    """Of every method."""


class Meter(Common, options.RunOptions):
    """Of `meter`, `metric` and `sweep`."""


class Measured(Common, options.MetricOptions, options.RunOptions):
    """Of every method that takes further metrics."""


class Count(Measured, options.CountOptions, options.LimitOptions, options.BaselineOptions):
    """Of `count`."""


class Formula(Measured, options.FormulaOptions):
    """Of `formula`."""


class Scale(Measured, options.ScaleOptions):
    """Of `scale`."""


class Solve(Measured, options.SolveOptions, options.BudgetOptions):
    """Of `solve`."""


class Diff(Meter, options.LimitOptions):
    """Of `diff`."""


class Memory(Common, options.DeviceOptions, options.TrainingOptions, options.RunOptions):
    """Of `memory`."""


class Weights(Common, options.WeightOptions):
    """Of `to_onnx` and `initializers`."""


class Build(Common, options.WeightOptions, options.BuildOptions, options.WriteOptions):
    """Of `build`."""


class Verify(Common, options.VerifyOptions, options.ProviderOptions):
    """Of `verify`."""


class Time(
    Common,
    options.TimeOptions,
    options.SweepOptions,
    options.ProviderOptions,
    options.ThreadOptions,
):
    """Of `time`."""


class Plot(
    Memory,
    options.PlotOptions,
    options.NameOptions,
    options.WriteOptions,
    options.ProviderOptions,
    options.ThreadOptions,
):
    """Of `plot`."""


class Report(Common, options.ReportOptions, options.WriteOptions):
    """Of `report`."""

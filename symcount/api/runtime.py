"""Building, verifying and timing a model in ONNX Runtime."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from symcount.api.core import ModelCore
from symcount.api.grids import grid_of
from symcount.api.metering import Names
from symcount.errors import SymcountError

if TYPE_CHECKING:
    import onnx

    from symcount.planning.ranges import Values
    from symcount.runtime.build.initializers import Initializer
    from symcount.runtime.results import Built, Timing, Verdict

FilePath = str | os.PathLike[str]


def _quietly(text: str) -> None:
    """Progress that nobody asked to see."""


def _require_at_least(least: float, **numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and not least <= number < math.inf:
            raise SymcountError(f"{name} must be {least} or more, not {number}")


class Runtime(ModelCore):
    def initializers(self, init: str = "auto") -> list[Initializer]:
        """Each weight's scheme, fan-in, fan-out and deviation, as `build` would draw it."""
        from symcount.runtime.build.initializers import initializers

        return initializers(self.count(), init)

    def to_onnx(self, *, init: str = "auto", seed: int = 0) -> onnx.ModelProto:
        """A runnable model with seeded weights. Input axes that are not set stay dynamic."""
        from symcount.runtime.build.builder import Builder
        from symcount.runtime.model_under_test import blueprint_of

        with self.naming_errors():
            return Builder(blueprint_of(self), init, seed).model()

    def build(
        self,
        path: FilePath,
        *,
        init: str = "auto",
        seed: int = 0,
        external: bool = False,
        force: bool = False,
    ) -> Built:
        """Write `to_onnx` to a file. With `external`, or past 2 GiB, weights go to PATH.data."""
        from symcount.runtime.build.builder import Builder
        from symcount.runtime.model_under_test import blueprint_of

        if Path(path).suffix.lower() != ".onnx":
            raise SymcountError(f"{path}: an ONNX file's name must end in .onnx")
        with self.naming_errors():
            builder = Builder(blueprint_of(self), init, seed)
        return builder.write(Path(path), external=external, force=force)

    def verify(
        self,
        *,
        against: Any = None,
        reference: FilePath | None = None,
        tolerance: float | None = None,
        timeout: float | None = None,
        provider: str = "cpu",
        progress: Callable[[str], None] = _quietly,
    ) -> Verdict:
        """Check the model in ONNX Runtime.

        against: a `Model`, anything that `load` takes, or a safetensors checkpoint.
        reference: an .npz file with arrays named after the inputs and outputs.
        timeout: the seconds after which one run counts as a hang.
        """
        from symcount.runtime.execute.runner import Runner

        _require_at_least(0, tolerance=tolerance)
        _require_at_least(0.001, timeout=timeout)
        with closing(Runner(provider)) as runner:
            from symcount.api import load
            from symcount.runtime.verify.checkpoint import is_checkpoint
            from symcount.runtime.verify.checks import verify

            if is_checkpoint(against):
                against = Path(against)
            elif against is not None and not isinstance(against, ModelCore):
                against = load(against)
            return verify(
                self,
                runner,
                against=against,
                reference=None if reference is None else Path(reference),
                tolerance=tolerance,
                timeout=timeout,
                progress=progress,
            )

    def time(
        self,
        *,
        threads: int | None = None,
        optimization: str = "all",
        provider: str = "cpu",
        runs: int | None = None,
        warmup: int = 3,
        seconds: float = 2.0,
        profile: bool = True,
        sweep: Names | Mapping[str, Values] = (),
        progress: Callable[[str], None] = _quietly,
    ) -> Timing:
        """Time inference: `runs` times, or else for about `seconds`.

        profile: also time each layer.
        sweep: values for symbols, such as "S=16:256:x2", to fit latency to the costs.
        """
        from symcount.runtime.model_under_test import only_part
        from symcount.runtime.timing.sweep import sweep_points
        from symcount.runtime.timing.timer import Plan, conditions, time_model

        _require_at_least(1, threads=threads, runs=runs)
        _require_at_least(0, warmup=warmup, seconds=seconds)
        plan = Plan(conditions(provider, threads, optimization), runs, warmup, seconds, progress)
        with self.naming_errors():
            part = only_part(self)
        with part.naming_errors():
            return time_model(part, plan, sweep_points(part, grid_of(sweep)), profile)

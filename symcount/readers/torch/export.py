"""A module as an ONNX model, by PyTorch's exporter."""

import copy
import io
import logging
import warnings
from collections.abc import Mapping
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import torch

from symcount.errors import SymcountError
from symcount.graph import Tensor
from symcount.readers.torch.module import example_inputs, left_as_it_was
from symcount.readers.torch.values import torch_dtype
from symcount.readers.user_code import UserCodeError


def _with_weights(module: Any) -> Any:
    """A copy with random weights, if it is on the meta device."""
    if not any(parameter.is_meta for parameter in module.parameters()):
        return module
    real: dict[int, Any] = {}
    for tensor in (*module.parameters(), *module.buffers()):
        if tensor.is_meta:
            made = torch.zeros(tensor.shape, dtype=tensor.dtype)
            made = made.uniform_(0, 0.02) if made.is_floating_point() else made
            is_parameter = isinstance(tensor, torch.nn.Parameter)
            real[id(tensor)] = (
                torch.nn.Parameter(made, tensor.requires_grad) if is_parameter else made
            )
    return copy.deepcopy(module, real)


def export(module: Any, given: Any, inputs: Mapping[str, Tensor | None]) -> Any:
    """The `onnx.ModelProto`, for inputs of these names and shapes."""
    wanted, made = iter(inputs.values()), {}

    def sized(example: Any) -> Any:
        if id(example) not in made and (tensor := next(wanted)):
            is_kept = not example.is_meta and tensor.shape == example.shape
            ones = torch.ones(tensor.shape, dtype=torch_dtype(tensor.dtype))
            made[id(example)] = example if is_kept else ones
        return made[id(example)]

    args, kwargs = example_inputs(module, given).changed(sized)
    level, said = logging.root.manager.disable, io.StringIO()
    logging.disable(logging.CRITICAL)
    try:
        with torch.random.fork_rng(devices=()), warnings.catch_warnings(action="ignore"):
            module = _with_weights(module)
            with left_as_it_was(module), redirect_stdout(said), redirect_stderr(said):
                program = torch.onnx.export(
                    module,
                    args,
                    kwargs=kwargs,
                    input_names=list(inputs),
                    dynamo=True,
                    optimize=False,
                    verbose=False,
                )
        return program.model_proto
    except ImportError as error:
        raise SymcountError(
            f"PyTorch's exporter needs {error.name}: pip install onnxscript"
        ) from None
    except Exception as error:  # the exporter runs the user's code
        raise UserCodeError.of(error.__cause__ or error, "PyTorch's exporter") from error
    finally:
        logging.disable(level)

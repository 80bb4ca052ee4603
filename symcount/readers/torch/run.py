"""Running a module on arrays, to compare it with its export."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch

from symcount.errors import SymcountError
from symcount.readers.torch.inputs import Inputs, as_inputs
from symcount.readers.torch.module import left_as_it_was, tensors_in
from symcount.readers.user_code import UserCodeError


def _array(tensor: Any) -> Any:
    """NumPy has no bfloat16."""
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


class RunnableModule:
    """`example` inputs say where each array goes, if the export's names do not."""

    def __init__(self, module: Any, example: Any) -> None:
        self._module = module
        self._example = None if example is None else as_inputs(example, module)
        weights = [p for p in module.parameters() if p.is_floating_point()]
        if any(weight.is_meta for weight in weights):
            raise SymcountError("its weights are on the meta device, and have no values")
        self._like = weights[0] if weights else torch.zeros(())
        self.dtype = str(self._like.dtype).removeprefix("torch.")

    def weights(self) -> tuple[dict[str, Any], frozenset[str]]:
        """Its floats by name, and which of them are parameters."""
        state = self._module.state_dict().items()
        arrays = {n: _array(t) for n, t in state if torch.is_tensor(t) and t.is_floating_point()}
        return arrays, frozenset(name for name, _ in self._module.named_parameters())

    def _inputs(self, tensors: dict[str, Any]) -> Inputs:
        names = list(inspect.signature(self._module.forward).parameters)
        example = self._example or Inputs((), {})
        if tensors.keys() <= {*names, *example.kwargs}:
            return Inputs(
                (), dict(zip(names, example.args, strict=False)) | example.kwargs | tensors
            )
        places: list[Any] = []
        example.changed(places.append)
        if len(places) != len(tensors):
            return Inputs(tuple(tensors.values()), {})
        remaining = iter(tensors.values())
        return example.changed(lambda _: next(remaining))

    def run(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        """In evaluation mode. The outputs are in order, under the names that it gives them."""
        tensors = {name: torch.tensor(a, device=self._like.device) for name, a in arrays.items()}
        tensors |= {n: t.to(self._like.dtype) for n, t in tensors.items() if t.is_floating_point()}
        args, kwargs = self._inputs(tensors)
        try:
            with left_as_it_was(self._module), torch.no_grad():
                result = self._module(*args, **kwargs)
        except Exception as error:  # the user's code may raise anything
            raise UserCodeError.of(error, "the forward pass") from error
        return {name: _array(tensor) for name, tensor in tensors_in(result, "output")}

"""The bytes of the parameters: as stored, in another type, or quantized as a checkpoint is."""

from symcount.dims import Dim, ceiling, ratio
from symcount.graph.dtypes import BITS, byte_size, is_float, is_integer
from symcount.infer.queries import first_of, tensor_of
from symcount.infer.trace import Value
from symcount.ledger.ledger import Ledger
from symcount.ledger.matrices import Matrix, output_head, share_of_blocks, weight_matrices
from symcount.ledger.module_names import read_patterns
from symcount.metrics.options import Setup
from symcount.ops.traits import Convolution


class WeightBytes:
    def __init__(self, ledger: Ledger, setup: Setup) -> None:
        self._ledger, self._setup = ledger, setup
        self._quantized: dict[Value, Dim] = {}
        self.is_exact = True
        if scheme := setup.quantization:
            self.is_exact = scheme.is_stated
            for matrix, share in self._converted():
                small = matrix.stacked * scheme.bytes(matrix.inputs, matrix.outputs)
                mixed = share * small + (1 - share) * self._plain(matrix.value)
                self._quantized[matrix.value] = small if share == 1 else ceiling(mixed)

    def _converted(self) -> list[tuple[Matrix, Dim]]:
        """The matrices that are quantized, each with the share of its blocks in which it is."""
        scheme = self._setup.quantization
        assert scheme is not None
        takes_tokens = is_integer(first_of(self._ledger.trace.inputs).dtype)
        head = output_head(self._ledger) if takes_tokens or scheme.is_stated else None
        kept, only = read_patterns(("router", *scheme.kept)), read_patterns(scheme.only)
        matrices = [
            matrix
            for matrix in weight_matrices(self._ledger)
            if matrix.step is not head
            and not (isinstance(matrix.step.trait, Convolution) and scheme.is_stated)
            and (not only or any(pattern.covers(matrix.path) for pattern in only))
        ]
        share = share_of_blocks(matrices)
        named = {
            path: [blocks for pattern, blocks in kept.items() if pattern.covers(path)]
            for path in {matrix.path for matrix in matrices}
        }
        shares = ((matrix, 1 - share(matrix, named[matrix.path])) for matrix in matrices)
        return [(matrix, own) for matrix, own in shares if own != 0]

    def _plain(self, value: Value, elements: Dim | None = None) -> Dim:
        tensor, use = tensor_of(value), self._ledger.uses.get(value)
        is_real = is_float(tensor.dtype) and BITS[tensor.dtype] > 8
        dtype = self._setup.weight_dtype or (self._setup.dtype if is_real else None)
        if dtype and use and use.is_parameter and elements is None:
            return byte_size(use.unpacked or tensor.size, dtype)
        own = dtype if dtype and is_real else tensor.dtype
        return byte_size(tensor.size if elements is None else elements, own)

    def bytes(self, value: Value, elements: Dim | None = None) -> Dim:
        """Of one copy of a fixed tensor, or of so many of its elements."""
        size = tensor_of(value).size
        if value not in self._quantized:
            return self._plain(value, None if elements == size else elements)
        whole = self._quantized[value]
        return whole if elements in (None, size) else ceiling(whole * ratio(elements or 0, size))

"""Small questions about the steps and values of a trace."""

from collections.abc import Iterable, Iterator, Mapping

from symcount.graph import Tensor
from symcount.infer.trace import Region, Step, Value


def tensor_of(value: Value | None) -> Tensor:
    """A value's tensor; an empty one where counting stopped short of it."""
    return value.tensor if value and value.tensor else Tensor((0,))


def given(values: Iterable[Value | None]) -> list[Value]:
    return [value for value in values if value is not None]


def reads_elements(step: Step) -> bool:
    return step.rule is None or step.rule.kind != "shape"


def is_product(step: Step) -> bool:
    return step.outcome is not None and step.outcome.macs != 0


def regions_around(region: Region | None) -> Iterator[Region]:
    while region is not None:
        yield region
        region = region.parent


def upstream(value: Value, *, through_products: bool = True) -> Iterator[Value]:
    """The value and all that its elements are computed from."""
    seen, pending = {value}, [value]
    while pending:
        current = pending.pop()
        yield current
        producer = current.producer
        if producer and reads_elements(producer) and (through_products or not is_product(producer)):
            sources = [source for source in given(producer.inputs) if source not in seen]
            seen.update(sources)
            pending += sources


def first_of(values: Mapping[str, Value]) -> Tensor:
    """The tensor of a model's first input or output."""
    return tensor_of(next(iter(values.values()), None))

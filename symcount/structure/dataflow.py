"""Which tensors depend on which, also into, around and out of nested graphs.

Every search runs until it has its answer. It is bounded by `through`, which says what kind of node
it may pass, and never by a number of nodes. A node that reads only a shape is not a consumer.

    any(isinstance(s.trait, Softmax) for s in steps_after(add.outputs, through=is_pointwise))
"""

from collections.abc import Callable, Iterable, Iterator

from symcount.graph import subgraphs
from symcount.infer.queries import given, is_view, reachable, reads_elements, regions_around
from symcount.infer.trace import Region, Step, Trace, Value

Through = Callable[[Step], object]


def _any_step(step: Step) -> bool:
    return True


def consumers(values: Iterable[Value | None]) -> list[Step]:
    """The steps that read the elements of these values."""
    steps = [step for value in values if value for step in value.consumers]
    return list(dict.fromkeys(filter(reads_elements, steps)))


def producers(values: Iterable[Value | None]) -> list[Step]:
    return list({value.producer: None for value in values if value and value.producer})


def steps_after(values: Iterable[Value | None], through: Through = _any_step) -> Iterator[Step]:
    """Their consumers, and those of each step that passes `through`, nearest first."""
    return reachable(consumers(values), lambda s: consumers(s.outputs) if through(s) else ())


def steps_before(values: Iterable[Value | None], through: Through = _any_step) -> Iterator[Step]:
    """Their producers, and those of each step that passes `through`, nearest first."""
    return reachable(
        producers(values), lambda s: producers(s.inputs) if reads_elements(s) and through(s) else ()
    )


def downstream(values: Iterable[Value | None], through: Through = _any_step) -> Iterator[Value]:
    """The values, and all that steps which pass `through` compute from them.

    `Links.downstream` also follows them into and out of nested graphs.
    """
    return reachable(
        given(values), lambda v: (made for s in consumers([v]) if through(s) for made in s.outputs)
    )


def upstream(values: Iterable[Value | None], through: Through = _any_step) -> Iterator[Value]:
    """The values, and all that steps which pass `through` compute them from."""

    def inputs(value: Value) -> Iterable[Value]:
        step = value.producer
        passes = step and reads_elements(step) and through(step)
        return (*value.sources, *given(step.inputs if step and passes else ()))

    return reachable(given(values), inputs)


def source_of(value: Value, through: Through = is_view) -> Value:
    """The value as it was before the steps that pass `through`, along their first inputs."""
    while (step := value.producer) and step.inputs and step.inputs[0] and through(step):
        value = step.inputs[0]
    return value


def is_handed_in(value: Value) -> bool:
    """Whether this is an input of a nested graph."""
    return value.producer is not None and value.region is not value.producer.region


def ever_runs(region: Region | None) -> bool:
    """False in a block that is known to be repeated no times."""
    counts = ((around.times, around.phase) for around in regions_around(region))
    return not any(isinstance(times, int) and times <= phase for times, phase in counts)


def block_around(region: Region | None) -> Region | None:
    """The outermost repeated block."""
    blocks = [around for around in regions_around(region) if around.counter]
    return blocks[-1] if blocks else None


class Body:
    """One nested graph's inputs and outputs, each by its position."""

    def __init__(self, region: Region, control: Step) -> None:
        self.region = region
        self.control = control
        self.inputs: dict[int, Value] = {}
        self.outputs: dict[int, Value] = {}
        graphs = list(subgraphs(region.node))
        self._graphs = [graphs[region.phase]] if region.counter else graphs

    def add(self, value: Value) -> None:
        for graph in self._graphs:
            if is_handed_in(value) and value.name in graph.inputs:
                self.inputs[list(graph.inputs).index(value.name)] = value
            if value.name in graph.outputs:
                self.outputs[graph.outputs.index(value.name)] = value

    def entering(self, position: int) -> list[Value]:
        inputs = self.control.inputs
        return given(inputs[position : position + 1] if self.region.counter else inputs)

    def leaving(self, position: int) -> list[Value]:
        carried = len(self.control.inputs) if self.region.counter else 0
        outputs = self.control.outputs
        return outputs[position : position + 1] if position < carried else outputs[carried:]


class Links:
    def __init__(self, trace: Trace) -> None:
        self.bodies: dict[int, Body] = {}  # by the `id` of the region
        self.nested: dict[Step, list[Body]] = {}
        controls = {id(step.node): step for step in trace.steps if step.rule is None}
        for step in trace.steps:
            for value in given((*step.inputs, *step.outputs)) if step.region else ():
                if (region := value.region) and id(region.node) in controls:
                    self._body(region, controls[id(region.node)]).add(value)
        self._handed: dict[Value, list[Value]] = {}
        self._looped: dict[Value, list[Value]] = {}
        for body in self.bodies.values():
            self._link(body)

    def _body(self, region: Region, control: Step) -> Body:
        if id(region) not in self.bodies:
            self.bodies[id(region)] = Body(region, control)
            self.nested.setdefault(control, []).append(self.bodies[id(region)])
        return self.bodies[id(region)]

    def _link(self, body: Body) -> None:
        for position, value in body.inputs.items():
            for source in body.entering(position):
                self._handed.setdefault(source, []).append(value)
        for position, value in body.outputs.items():
            self._handed.setdefault(value, []).extend(body.leaving(position))
            for following in self.nested[body.control]:
                if position in following.inputs:
                    is_later = following.region.phase > body.region.phase
                    links = self._handed if is_later else self._looped
                    links.setdefault(value, []).append(following.inputs[position])

    def downstream(self, seeds: Iterable[Value], *, first_block: bool = False) -> set[Value]:
        """The seeds and all that is computed from their elements, in any block or the first."""

        def following(value: Value) -> Iterator[Value]:
            yield from self._handed.get(value, ())
            if not first_block:
                yield from self._looped.get(value, ())
            for step in consumers([value]):
                if step not in self.nested:
                    yield from step.outputs

        return set(reachable(seeds, following))

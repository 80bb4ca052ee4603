"""Which tensors depend on which, also into, around and out of nested graphs."""

from collections.abc import Iterable

from symcount.graph import subgraphs
from symcount.infer.queries import given, reads_elements, regions_around
from symcount.infer.trace import Region, Step, Trace, Value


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
        found = set(seeds)
        pending = list(found)
        while pending:
            value = pending.pop()
            following = [*self._handed.get(value, ())]
            if not first_block:
                following += self._looped.get(value, ())
            for consumer in value.consumers:
                if reads_elements(consumer) and consumer not in self.nested:
                    following += consumer.outputs
            pending += (new for new in following if new not in found)
            found.update(following)
        return found

"""What `specs` lists."""

from typing import cast

from symcount.analysis import Analysis
from symcount.api.results import Answer, Options
from symcount.graph import Network
from symcount.readers import read
from symcount.readers.json_file import read_json
from symcount.readers.spec.library import built_in
from symcount.readers.spec.schema import layer_types
from symcount.render.views.specs import LayerTypesView, SpecsView


class Specs(Answer[None]):
    def _view(self, options: Options) -> SpecsView:
        return SpecsView(
            (name, read_json(path)["description"], Analysis(cast("Network", read(path))).ledger())
            for name, path in built_in().items()
        )


class LayerTypes(Answer[None]):
    def _view(self, options: Options) -> LayerTypesView:
        return LayerTypesView(layer_types())

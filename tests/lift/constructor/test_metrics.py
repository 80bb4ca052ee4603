"""A fit is held to parameters and MACs, so a further metric's formula needs a check of its own."""

import pytest

import symcount

torch = pytest.importorskip("torch")


def alternating(width=8, depth=3):
    """Each stride widens what the later kernels see, so the blocks' order matters."""
    layers = [torch.nn.Conv1d(2, width, 1)]
    for _ in range(depth):
        layers += [torch.nn.Conv1d(width, width, 3, padding=1), torch.nn.Upsample(scale_factor=2)]
        layers += [torch.nn.Conv1d(width, width, 4, stride=2, padding=1)]
    return torch.nn.Sequential(*layers), torch.zeros(1, 2, 64)


class Tagger(torch.nn.Module):
    def __init__(self, width, depth):
        super().__init__()
        self.embed = torch.nn.Embedding(50, 6)
        self.lstm = torch.nn.LSTM(6, width, depth, batch_first=True)

    def forward(self, ids):
        return self.lstm(self.embed(ids))[0]


def tagger(width=8, depth=2):
    return Tagger(width, depth), torch.zeros(1, 5, dtype=torch.long)


@pytest.mark.parametrize("constructor", [alternating, tagger])
def test_a_metric_has_the_formula_of_its_count_or_none(constructor):
    model, names = symcount.load(constructor), "training_flops,bytes_moved,receptive_field"
    formulas = model.formula(metrics=names)
    own = {name: info.value for name, info in formulas.symbols.items()}
    known = {name: size for name, size in formulas.metrics.items() if size is not None}
    assert known
    for name, size in known.items():
        assert (size if isinstance(size, int) else size.subs(own)) == model.metric(name), name


@pytest.mark.parametrize("constructor", [alternating, tagger])
def test_memory_is_that_of_the_model_as_built(constructor):
    model = symcount.load(constructor)
    memory = model.memory("h100", train=True)
    assert memory.bytes["activations"] == model.metric("saved_activations", attention="fused")

"""Questions about scaling, budgets and memory."""

from symcount.model.core import ModelCore


class Laws(ModelCore):
    pass

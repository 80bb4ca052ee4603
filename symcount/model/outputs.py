"""Pictures, pages and notebook views of a model."""

from symcount.model.core import ModelCore


class Outputs(ModelCore):
    pass

"""A network that has no `Model` around it, at its own sizes."""

from symcount.graph import Network
from symcount.graph.binding import Settings, apply


def unbound(network: Network) -> Network:
    """With no size chosen: only the symbols that are defined by others give way."""
    return apply(network, Settings({}, {}), fill=False).network

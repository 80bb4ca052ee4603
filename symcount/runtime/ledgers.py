"""Ledgers of networks that have no `Model` around them."""

from symcount.graph import Network
from symcount.graph.binding import Settings, apply
from symcount.infer.interpreter import trace
from symcount.ledger.ledger import Ledger, Overrides


def ledger_of(network: Network, overrides: Overrides | None = None) -> Ledger:
    return Ledger(network, trace(network.graph), overrides)


def unbound(network: Network) -> Network:
    """With no size chosen: only the symbols that are defined by others give way."""
    return apply(network, Settings({}, {}), fill=False).network

"""Ledgers of networks that have no `Model` around them."""

from symcount.analysis.ledger import Ledger, Overrides
from symcount.analysis.settings import Settings, apply
from symcount.analysis.walk import trace
from symcount.graph import Network


def ledger_of(network: Network, overrides: Overrides | None = None) -> Ledger:
    return Ledger(network, trace(network.graph), overrides)


def unsized(network: Network) -> Network:
    """With no size chosen: only the symbols that are defined by others give way."""
    return apply(network, Settings({}, {}), fill=False).network

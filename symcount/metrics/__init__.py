"""Metrics beyond parameters and MACs, computed from a ledger."""

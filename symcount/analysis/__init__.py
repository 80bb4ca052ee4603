"""From a graph to its ledger and its formulas."""

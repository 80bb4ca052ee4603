"""The cost of each layer, the totals, and their formulas."""

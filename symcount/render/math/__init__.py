"""Laying out formulas, in any format."""

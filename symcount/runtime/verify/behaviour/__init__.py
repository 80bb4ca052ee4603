"""Faults that show without a reference, when a model is run against itself."""

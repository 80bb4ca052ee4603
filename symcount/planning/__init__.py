"""Scaling laws, sweeps, budgets, device memory and differences between models."""

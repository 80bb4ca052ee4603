"""What groups of nodes compute, and which stored tensors are parameters."""

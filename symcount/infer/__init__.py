"""The abstract interpreter: the shape of every tensor, and the cost of every node."""

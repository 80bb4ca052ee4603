"""Finding chains of identical blocks, and making their number a symbol."""

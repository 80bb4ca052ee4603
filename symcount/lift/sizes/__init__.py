"""Making symbols of the widths and input sizes that an export holds as numbers."""

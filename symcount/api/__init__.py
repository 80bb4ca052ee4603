"""The public API: `Model`, the options that it takes and the results that it gives."""

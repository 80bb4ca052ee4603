"""A model against a config, a checkpoint, another export, a module or saved outputs."""

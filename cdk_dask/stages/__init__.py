"""The stages: they plan blocks and memory and hold the task functions. Files and terminals are elsewhere."""

"""The folder that `run` writes: its record, scores and outputs."""

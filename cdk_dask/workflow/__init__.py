"""`run` and `refit`: the stages one after another, in a run folder."""

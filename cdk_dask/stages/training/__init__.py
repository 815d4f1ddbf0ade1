"""The trainer's stages, in the order that `pipeline.py` runs them."""

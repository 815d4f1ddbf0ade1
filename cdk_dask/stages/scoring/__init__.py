"""Scoring images with trained SVMs, for `annotate` and for training's held-out scores."""

"""Fold SVMs on the intersection kernel: their Gram blocks, their fitting and their scores."""

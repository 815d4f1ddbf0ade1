"""Folds, SVMs and the default recipe's parts. Arrays in, arrays out."""

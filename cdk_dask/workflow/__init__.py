"""Whole jobs in one folder, made of the verbs."""

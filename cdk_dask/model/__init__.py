"""A trained model, and scoring images with it."""

"""Training. `recipe.py` and `paper_runs.py` list its steps, and each other module holds one or two."""

"""What the paper's runs and the default recipe share: steps, labels, folds, and what evidence is."""

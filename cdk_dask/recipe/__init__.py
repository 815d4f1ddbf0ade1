"""The default recipe: each kind of evidence, the calibration and the cut-offs. Start with `course`."""

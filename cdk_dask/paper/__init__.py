"""The method of Sahbi (ImageCLEF 2013), training and scoring together. Start with `runs`."""

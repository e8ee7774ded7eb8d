"""The topology rules for lines. One survey of a layer serves them all."""

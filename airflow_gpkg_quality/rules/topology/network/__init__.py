"""The topology rules for lines. One trace of a layer serves them all."""

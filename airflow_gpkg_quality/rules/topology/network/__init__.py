"""The topology rules for lines. One `Network` of a layer serves them all."""

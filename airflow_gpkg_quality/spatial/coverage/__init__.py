"""Overlaps, gaps and mismatched edges of a polygon coverage, and the loose ends of lines."""

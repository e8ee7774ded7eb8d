"""Geometry that rules, steps and reports share: scale in metres, reprojection, boxes and predicates."""

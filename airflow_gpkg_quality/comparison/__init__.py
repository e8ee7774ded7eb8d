"""Two versions of a layer, feature by feature: fingerprints, the matching of rows, and what changed."""

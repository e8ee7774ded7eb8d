"""What shapely offers for a partition: validity, and the edges that break the coverage."""

import sys

import pyogrio
import shapely

meta, table = pyogrio.read_arrow(sys.argv[1], columns=[])
shapes = shapely.from_wkb(table[meta["geometry_name"]])
del table
invalid = ~shapely.is_valid(shapes)
broken = ~shapely.is_empty(shapely.coverage_invalid_edges(shapes))
print(f"{invalid.sum()} invalid, {broken.sum()} with invalid edges")

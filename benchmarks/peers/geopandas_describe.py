"""What one looks at before writing a contract by hand."""

import sys

import geopandas

features = geopandas.read_file(sys.argv[1], use_arrow=True)
print(features.drop(columns="geometry").describe(include="all"), features.isna().sum())
print(features.crs, features.total_bounds, features.geom_type.value_counts(), features.has_z.any())

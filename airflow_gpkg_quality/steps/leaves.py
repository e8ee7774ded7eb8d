"""Take multiparts and collections apart."""

import numpy as np
import shapely
from shapely import GeometryType

from airflow_gpkg_quality.geopackage.geometry.arrays import Ints, Shapes


def leaves(shapes: Shapes) -> tuple[Shapes, Ints]:
    """The points, lines and polygons in the shapes, however nested, and whose each is. None is empty."""
    owners = np.arange(len(shapes))
    while (shapely.get_type_id(shapes) >= GeometryType.MULTIPOINT).any():
        shapes, index = shapely.get_parts(shapes, return_index=True)
        owners = owners[index]
    present = shapely.is_geometry(shapes) & ~shapely.is_empty(shapes)
    shapes, owners = shapes[present], owners[present]
    # An empty hole can crash GEOS.
    holed = np.flatnonzero(shapely.get_num_interior_rings(shapes))
    rings, index = shapely.get_rings(shapes[holed], return_index=True)
    if (empty := shapely.is_empty(rings)).any():
        shapes[holed] = shapely.polygons(rings[~empty], indices=index[~empty])
    return shapes, owners

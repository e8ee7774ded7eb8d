"""Take shapes apart, and mend invalid polygons for as long as it takes to measure them."""

import numpy as np
import shapely
from shapely import GeometryType

from airflow_gpkg_quality.geopackage.geometry.arrays import Ints, Shapes
from airflow_gpkg_quality.rules.base import CannotJudge
from airflow_gpkg_quality.spatial.coverage.tangles import first_crossings, may_cross_so_often

MOST_MENDED_CROSSINGS = 20_000


def parts_of(shapes: Shapes, kind: GeometryType) -> tuple[Shapes, Ints]:
    """The non-empty single parts of one type, however deeply nested, with their shapes' positions."""
    index = np.arange(len(shapes))
    while ((types := shapely.get_type_id(shapes)) >= GeometryType.MULTIPOINT).any():
        shapes, within = shapely.get_parts(shapes, return_index=True)
        index = index[within]
    wanted = (types == kind) & ~shapely.is_empty(shapes)
    return shapes[wanted], index[wanted]


def polygons_only(shapes: Shapes) -> Shapes:
    """Each shape without its points and lines. Empty if nothing is left."""
    types = shapely.get_type_id(shapes)
    mixed = np.flatnonzero((types != GeometryType.POLYGON) & (types != GeometryType.MULTIPOLYGON))
    parts, index = parts_of(shapes[mixed], GeometryType.POLYGON)
    result = shapes.copy()
    result[mixed] = shapely.MultiPolygon()
    if len(parts):
        shapely.multipolygons(parts, indices=mixed[index], out=result)
    return result


def mended(shapes: Shapes) -> Shapes:
    """The area that each shape means, as a valid polygon or multipolygon. Parts that overlap are merged."""
    areas = shapely.force_2d(polygons_only(shapes))
    for at in may_cross_so_often(areas, MOST_MENDED_CROSSINGS):
        rings = shapely.get_rings(shapely.get_parts(areas[at]))
        if (places := first_crossings(rings, MOST_MENDED_CROSSINGS)) is not None:
            raise CannotJudge(
                f"the polygon near {places[0, 0]:.8g}, {places[0, 1]:.8g} crosses itself "
                f"{MOST_MENDED_CROSSINGS:,} times or more, which is too often to tell what area it means"
            )
    return polygons_only(shapely.make_valid(areas, method="structure", keep_collapsed=False))

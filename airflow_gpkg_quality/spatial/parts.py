"""Take multiparts and collections apart, and put parts together again."""

import numpy as np
import shapely
from shapely import GeometryType

from airflow_gpkg_quality.geopackage.geometry.arrays import Ints, Shapes

MULTIPARTS = (shapely.multipoints, shapely.multilinestrings, shapely.multipolygons)


def parts_of(shapes: Shapes, kind: GeometryType | None = None) -> tuple[Shapes, Ints]:
    """The non-empty single parts, however nested, and their shapes' positions. `kind` keeps one type."""
    index = np.arange(len(shapes))
    while ((types := shapely.get_type_id(shapes)) >= GeometryType.MULTIPOINT).any():
        shapes, within = shapely.get_parts(shapes, return_index=True)
        index = index[within]
    wanted = (types != GeometryType.MISSING if kind is None else types == kind) & ~shapely.is_empty(shapes)
    return shapes[wanted], index[wanted]


def clean_parts(shapes: Shapes) -> tuple[Shapes, Ints]:
    """All the parts that `parts_of` gives, without the empty holes that can crash GEOS."""
    parts, owners = parts_of(shapes)
    holed = np.flatnonzero(shapely.get_num_interior_rings(parts))
    rings, index = shapely.get_rings(parts[holed], return_index=True)
    if (empty := shapely.is_empty(rings)).any():
        parts[holed] = shapely.polygons(rings[~empty], indices=index[~empty])
    return parts, owners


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


def as_multiparts(shapes: Shapes) -> Shapes:
    """Each single point, line or polygon as a multipart of one. Other shapes stay as they are."""
    results = shapes.copy()
    single = shapely.get_type_id(shapes) < GeometryType.MULTIPOINT
    for dimension, gather in enumerate(MULTIPARTS):
        rows = np.flatnonzero(single & (shapely.get_dimensions(shapes) == dimension))
        if len(rows):
            gather(shapes[rows], indices=rows, out=results)
    return results


def gathered(parts: list[shapely.Geometry]) -> shapely.Geometry:
    """Points, lines and polygons as one geometry of the narrowest type."""
    if len(parts) == 1:
        return parts[0]
    dimension, *others = set(shapely.get_dimensions(parts).tolist())
    return (shapely.geometrycollections if others else MULTIPARTS[dimension])(parts)


def without_empty_parts(shape: shapely.Geometry) -> shapely.Geometry:
    """A shape that has vertices, of the same type, without its empty members and holes."""
    parts = clean_parts(np.array([shape]))[0]
    return parts[0] if isinstance(shape, shapely.Polygon) else type(shape)(list(parts))


def made_valid(shapes: Shapes) -> Shapes:
    """Each shape as the area that it outlines. What has collapsed stays, as a line or a point."""
    repaired: Shapes = shapely.make_valid(shapes, method="structure", keep_collapsed=True)
    return repaired

"""Ask GEOS whether shapes are simple, and where those that are not meet themselves."""

from contextlib import suppress

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.spatial.parts import clean_parts, without_empty_parts

# Noding can take time with the square of the vertices.
_MOST_NODED_VERTICES = 500


def _safe_shapes(geometries: Geometries, rows: Ints) -> Shapes:
    """The rows' shapes without their empty parts, or None where a coordinate is not finite."""
    shapes = geometries.shapes_at(rows)
    with np.errstate(all="ignore"):
        shapes[~np.isfinite(shapely.length(shapes))] = None
    for at in np.flatnonzero(geometries.has_empty_part[rows] & shapely.is_geometry(shapes)).tolist():
        shapes[at] = without_empty_parts(shapes[at])
    return shapes


def are_simple(geometries: Geometries, rows: Ints) -> Bools:
    """Whether each of those rows is simple. A line with a coordinate that is not finite is not."""
    shapes = _safe_shapes(geometries, rows)
    simple: Bools = shapely.is_simple(shapes)
    # Shapely calls no collection simple. By the standard it is, if all of its members are.
    is_collection = shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
    if len(collections := np.flatnonzero(is_collection)):
        parts, owners = clean_parts(shapes[collections])
        simple[collections] = True
        simple[collections[owners[~shapely.is_simple(parts)]]] = False
    return simple


def self_contacts(geometries: Geometries, rows: Ints) -> Floats:
    """For each row, a place where three or more of its edges meet. NaN if there is none, or it is long."""
    shapes, noded = _safe_shapes(geometries, rows), np.full(len(rows), None, dtype=object)
    usable = shapely.get_dimensions(shapes) > 0
    for at in np.flatnonzero(usable & (shapely.get_num_coordinates(shapes) <= _MOST_NODED_VERTICES)).tolist():
        with suppress(shapely.errors.GEOSException):
            noded[at] = shapely.node(shapes[at])
    pieces, owners = clean_parts(noded[found := np.flatnonzero(shapely.is_geometry(noded))])
    ends = [
        np.column_stack([found[owners], shapely.get_coordinates(shapely.get_point(pieces, end))])
        for end in (0, -1)
    ]
    nodes, edges = np.unique(np.concatenate(ends), axis=0, return_counts=True)
    places, meetings = np.full((len(shapes), 2), np.nan), nodes[edges > 2]
    places[meetings[:, 0].astype(int)] = meetings[:, 1:]
    return places

"""Bring what GEOS returns back to the kind of geometry that went in."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import shapely
from shapely import GeometryType

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints, Shapes

_MULTIPARTS = (shapely.multipoints, shapely.multilinestrings, shapely.multipolygons)


def leaves(shapes: Shapes) -> tuple[Shapes, Ints]:
    """The points, lines and polygons in the shapes, however nested, and whose each is. None is empty."""
    owners = np.arange(len(shapes))
    while (shapely.get_type_id(shapes) >= GeometryType.MULTIPOINT).any():
        shapes, index = shapely.get_parts(shapes, return_index=True)
        owners = owners[index]
    present = shapely.is_geometry(shapes) & ~shapely.is_empty(shapes)
    return shapes[present], owners[present]


def apply_in_kind(operation: Callable[[Shapes], Shapes], shapes: Shapes) -> tuple[Shapes, Ints]:
    """The operation's results without parts of a lower dimension, and the number of such strays in each.

    A multipart stays one, and a collection is worked on member by member. None where nothing is left.
    """
    kinds = shapely.get_type_id(shapes)
    results = np.full(len(shapes), None, dtype=object)
    strays = np.zeros(len(shapes), dtype=np.int64)
    collections = kinds == GeometryType.GEOMETRYCOLLECTION
    if collections.any():
        members, owners = leaves(shapes[collections])
        members, dropped = apply_in_kind(operation, members)
        np.add.at(strays, np.flatnonzero(collections)[owners], dropped)
        members, index = leaves(members)
        if len(members):
            shapely.geometrycollections(
                members, indices=np.flatnonzero(collections)[owners[index]], out=results
            )

    rows = np.flatnonzero(~collections)
    parts, owners = leaves(operation(shapes[rows]))
    owners = rows[owners]
    dimensions = shapely.get_dimensions(parts)
    own = dimensions == shapely.get_dimensions(shapes)[owners]
    np.add.at(strays, owners[~own], 1)
    parts, owners, dimensions = parts[own], owners[own], dimensions[own]
    single = (np.bincount(owners, minlength=len(shapes)) == 1) & (kinds < GeometryType.MULTIPOINT)
    results[owners[single[owners]]] = parts[single[owners]]
    for dimension, gather in enumerate(_MULTIPARTS):
        chosen = (dimensions == dimension) & ~single[owners]
        if chosen.any():
            gather(parts[chosen], indices=owners[chosen], out=results)
    return results, strays


def as_multiparts(shapes: Shapes) -> Shapes:
    results = shapes.copy()
    single = shapely.get_type_id(shapes) < GeometryType.MULTIPOINT
    for dimension, gather in enumerate(_MULTIPARTS):
        rows = np.flatnonzero(single & (shapely.get_dimensions(shapes) == dimension))
        if len(rows):
            gather(shapes[rows], indices=rows, out=results)
    return results


def ordinate_levels(shapes: Shapes) -> Ints:
    """For the Z and the M of each shape: 0 if it has none, 1 if some are NaN, 2 if all are known."""
    levels = 2 * np.stack([shapely.has_z(shapes), shapely.has_m(shapes)], axis=1).astype(np.int64)
    rows = np.flatnonzero(levels.any(axis=1))
    values, index = shapely.get_coordinates(shapes[rows], include_z=True, include_m=True, return_index=True)
    vertex, ordinate = np.nonzero(np.isnan(values[:, 2:]))
    np.minimum.at(levels, (rows[index[vertex]], ordinate), 1)
    return levels


def lost_ordinates(levels_before: Ints, results: Shapes) -> Bools:
    """For the Z and the M of each result: whether GEOS dropped it, or left it unknown at a new vertex."""
    return np.asarray((ordinate_levels(results) < levels_before) & shapely.is_geometry(results)[:, None])

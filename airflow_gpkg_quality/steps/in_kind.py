"""Bring what GEOS returns back to the kind of geometry that went in."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import shapely
from shapely import GeometryType

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints, Shapes
from airflow_gpkg_quality.spatial.parts import MULTIPARTS, clean_parts
from airflow_gpkg_quality.steps.ordinates import carry_over


def apply_in_kind(operation: Callable[[Shapes], Shapes], shapes: Shapes) -> tuple[Shapes, Ints, Bools]:
    """The operation's results without parts of a lower dimension, and the number of such strays in each.

    A multipart stays one, and a collection is worked on member by member. None where nothing is left.
    Polygons get their Z and M back, and the last array says for both whether a result could not.
    """
    kinds = shapely.get_type_id(shapes)
    results = np.full(len(shapes), None, dtype=object)
    strays = np.zeros(len(shapes), dtype=np.int64)
    lost = np.zeros((len(shapes), 2), dtype=bool)
    collections = kinds == GeometryType.GEOMETRYCOLLECTION
    if collections.any():
        members, owners = clean_parts(shapes[collections])
        members, dropped, unkept = apply_in_kind(operation, members)
        np.add.at(strays, np.flatnonzero(collections)[owners], dropped)
        np.logical_or.at(lost, np.flatnonzero(collections)[owners], unkept)
        members, index = clean_parts(members)
        if len(members):
            shapely.geometrycollections(
                members, indices=np.flatnonzero(collections)[owners[index]], out=results
            )

    rows = np.flatnonzero(~collections)
    parts, owners = clean_parts(operation(shapes[rows]))
    owners = rows[owners]
    dimensions = shapely.get_dimensions(parts)
    own = dimensions == shapely.get_dimensions(shapes)[owners]
    np.add.at(strays, owners[~own], 1)
    parts, owners, dimensions = parts[own], owners[own], dimensions[own]
    single = (np.bincount(owners, minlength=len(shapes)) == 1) & (kinds < GeometryType.MULTIPOINT)
    results[owners[single[owners]]] = parts[single[owners]]
    for dimension, gather in enumerate(MULTIPARTS):
        chosen = (dimensions == dimension) & ~single[owners]
        if chosen.any():
            gather(parts[chosen], indices=owners[chosen], out=results)
    results[rows], lost[rows] = carry_over(shapes[rows], results[rows])
    return results, strays, lost

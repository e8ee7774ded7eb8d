"""Geometries that neither cross nor touch themselves."""

import numpy as np

from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Geometries, Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints
from airflow_gpkg_quality.geopackage.geometry.soundness import proven_valid
from airflow_gpkg_quality.geopackage.geometry.wkb import Kind
from airflow_gpkg_quality.rules.base import Tally, WaivedBy
from airflow_gpkg_quality.rules.geometry.base import OptionalRule

# An edge must advance by this share of its length, which is far more than rounding can feign.
_LEAST_ADVANCE = 1e-9


def not_simple(geometries: Geometries) -> Ints:
    """The rows that GEOS does not call simple. Most simple ones are proven so without it."""
    rows = np.flatnonzero(~_proven_simple(geometries.vertices))
    if not len(rows):
        return rows
    from airflow_gpkg_quality.spatial.simplicity import are_simple

    return rows[~are_simple(geometries, rows)]


def _proven_simple(vertices: Vertices) -> Bools:
    """Which rows are one point, one line that always advances towards its end, or sound polygons."""
    is_line = vertices.kinds == Kind.LINE.value
    alone = np.bincount(vertices.rows, minlength=vertices.row_count)[vertices.rows] == 1
    proven = alone & (vertices.kinds == Kind.POINT.value)
    if is_line.any():
        proven |= alone & is_line & _advances(vertices)
    if vertices.closed.any():
        proven |= vertices.closed & proven_valid(vertices)[vertices.rows]
    return np.equal(np.bincount(vertices.rows[~proven], minlength=vertices.row_count), 0)


def _advances(vertices: Vertices) -> Bools:
    """Which lines get nearer to their end with each edge, as measured along the chord."""
    x, y, firsts, lasts = vertices.x, vertices.y, vertices.offsets[:-1], vertices.offsets[1:] - 1
    with np.errstate(all="ignore"):
        east = np.diff(x, append=0) * (x[lasts] - x[firsts]).repeat(vertices.counts)
        north = np.diff(y, append=0) * (y[lasts] - y[firsts]).repeat(vertices.counts)
        advances = east + north > _LEAST_ADVANCE * (np.abs(east) + np.abs(north))
    advances[lasts] = True
    return np.logical_and.reduceat(advances, firsts)


class Simple(OptionalRule):
    """No line or ring crosses or touches itself, and no multipoint repeats a point. A line may be closed."""

    id = "geometry.simple"
    about_one_geometry = True
    waived_by = WaivedBy.SHAPE
    expectation = "Every geometry is simple"
    offence = "are not simple"

    def measure(self, batch: Batch) -> Tally:
        geometries = batch.geometries
        rows = not_simple(geometries)
        if not len(rows):
            return self.tally(batch, rows, "")
        from airflow_gpkg_quality.spatial.simplicity import self_contacts

        places = self_contacts(geometries, rows)
        return self.tally(batch, rows, "it crosses, touches or repeats itself", places)

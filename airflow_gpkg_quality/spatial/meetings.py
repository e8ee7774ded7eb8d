"""Find where lines overlap, cross or touch the lines of another layer."""

from __future__ import annotations

from enum import StrEnum

import numpy as np

from airflow_gpkg_quality.geopackage.geometry import Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.spatial.edges import Edges
from airflow_gpkg_quality.spatial.linework import Comparable, Linework, in_chunks, path_edges, pieces_of
from airflow_gpkg_quality.spatial.scale import LocalScale


class Allowed(StrEnum):
    """The ways in which two lines may meet. They may never share a stretch."""

    CROSSING = "crossing"  # At any points.
    TOUCHING = "touching"  # Only where one of them ends.
    END_TO_END = "end_to_end"  # Only where both end.


def forbidden_meetings(
    paths: Vertices, other: Linework, allowed: Allowed, metres: float, comparable: Comparable | None = None
) -> tuple[Edges, Ints]:
    """Return the stretches and points at which the paths meet `other` in a way that is not allowed.

    They are owned by the paths' rows, and come with the rows of `other`. A vertex within `metres` of a line
    counts as on it. So a stretch must be over twice that long, or it may be only a touch.
    """
    found = [
        _meetings(paths, some, other, allowed, metres, comparable) for some in in_chunks(path_edges(paths))
    ]
    places = Edges.joined([edges for edges, _ in found])
    theirs, lengths, radii, excused = np.hstack([facts for _, facts in found])
    theirs = theirs.astype(np.int64)
    pair = np.unique(places.owners << 32 | theirs, return_inverse=True)[1]
    overlap = np.bincount(pair, lengths)[pair] > 2 * radii
    stretches, points = overlap & (lengths > radii / 1000), ~overlap & (excused == 0)
    places = places._replace(
        x1=np.where(points, places.x0, places.x1), y1=np.where(points, places.y0, places.y1)
    )
    places = places._replace(owners=paths.rows[places.owners])
    return places.select(stretches | points), other.paths.rows[theirs[stretches | points]]


def _meetings(
    paths: Vertices,
    edges: Edges,
    other: Linework,
    allowed: Allowed,
    metres: float,
    comparable: Comparable | None,
) -> tuple[Edges, Floats]:
    """Return where edges meet, and four rows: the other path, the length, the tolerance and the excuse."""
    ours, theirs, approach = other.near(paths, edges, metres, comparable)
    (length, x, y, radius), (low, high) = approach, approach.near_stretch()
    feet, own_ends = x.clip(0, length), np.array([np.zeros_like(length), length])
    # The places along our edge at which a vertex of either edge lies on the other edge.
    their_vertices = np.where(np.hypot(x - feet, y) <= radius, feet, np.nan)
    our_vertices = np.where((low <= own_ends) & (own_ends <= high), own_ends, np.nan)
    first = np.fmin(*np.fmin(their_vertices, our_vertices))
    last = np.fmax(*np.fmax(their_vertices, our_vertices))
    with np.errstate(all="ignore"):
        across = x[0] + (x[1] - x[0]) * y[0] / (y[0] - y[1])
    crosses = np.isnan(first) & (y[0] * y[1] < 0) & (across >= 0) & (across <= length)
    first, last = np.where(crosses, across, first), np.where(crosses, across, last)
    met = np.flatnonzero(~np.isnan(first))
    places = pieces_of(edges.select(ours[met]), approach.shares(first)[met], approach.shares(last)[met])
    their_paths, radius = theirs[met], radius[met]
    excused = np.ones(len(met), dtype=bool)
    if allowed is not Allowed.CROSSING:
        # A vertex may be off the line by the tolerance, and its foot off the line's end by as much again.
        local, reach = other.scale.at(places.x0, places.y0), np.where(crosses[met], radius, 2 * radius)
        at_ours = _at_an_end(paths, places.owners, places, local, reach)
        at_theirs = _at_an_end(other.paths, their_paths, places, local, reach)
        excused = at_ours | at_theirs if allowed is Allowed.TOUCHING else at_ours & at_theirs
    return places, np.array([their_paths, (last - first)[met], radius, excused])


def _at_an_end(paths: Vertices, which: Ints, places: Edges, local: LocalScale, reach: Floats) -> Bools:
    """Tell which places are within reach of an end of their path. A polygon's ring has no ends."""
    ends = np.array([paths.offsets[which], paths.offsets[which + 1] - 1])
    apart = np.hypot(*local.metres(paths.x[ends] - places.x0, paths.y[ends] - places.y0))
    return np.asarray((apart <= reach).any(axis=0) & ~paths.closed[which])

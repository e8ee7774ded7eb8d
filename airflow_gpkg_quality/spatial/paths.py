"""Rings and lines in flat arrays. A damaged coverage has too many defects to make a GEOS object of each."""

import numpy as np
import shapely
from shapely import GeometryType

from airflow_gpkg_quality.geopackage.geometry import Geometries, Kind, Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.geopackage.geometry.vertices import offsets_of, spread
from airflow_gpkg_quality.spatial import boxes

# One place for each defect: GEOS shapes, or the rows of some paths.
Locations = Shapes | Vertices
_FEW_POINTS = 4
_MOST_EDGE_TESTS = 10_000_000


def paths_of(x: Floats, y: Floats, counts: Ints, rows: Ints, kind: Kind) -> Vertices:
    """Paths with `counts` vertices each. `rows` gives the shape of each path, from 0 and in order."""
    return Vertices(x, y, counts, np.full(len(counts), kind.value), rows, int(rows.max(initial=-1)) + 1)


def rings_through(x: Floats, y: Floats, corners: Ints, counts: Ints, rows: Ints) -> Vertices:
    """Closed rings, each through its `count` of the positions in `corners`."""
    offsets = offsets_of(counts)
    closed = np.insert(corners, offsets[1:], corners[offsets[:-1]])
    return paths_of(x[closed], y[closed], counts + 1, rows, Kind.SHELL)


def take_paths(paths: Vertices, which: Ints, rows: Ints, row_count: int) -> Vertices:
    """The paths at the positions `which`, renumbered as parts of `rows`."""
    counts = paths.counts[which]
    at = slice(None) if len(which) == len(paths.counts) else spread(paths.offsets[which], counts)
    return Vertices(paths.x[at], paths.y[at], counts, paths.kinds[which], rows, row_count)


def line_paths(geometries: Geometries) -> Ints:
    """The positions, among the paths of the geometries, of the lines that have usable coordinates."""
    vertices = geometries.vertices
    usable = boxes.measurable(geometries)[vertices.rows] & ~np.isnan(vertices.ring_bounds).any(axis=0)
    return np.flatnonzero(usable & (vertices.kinds == Kind.LINE))


def take_rows(paths: Vertices, which: Bools) -> Vertices:
    kept = np.flatnonzero(which[paths.rows])
    return take_paths(paths, kept, (which.cumsum() - 1)[paths.rows[kept]], int(which.sum()))


def polygons_of(rings: Vertices, which: Ints, each: Ints | None = None) -> Shapes:
    """Polygons made of the rings at `which`: one ring each, or as many as `each` says."""
    counts = rings.counts[which]
    at = spread(rings.offsets[which], counts)
    offsets = offsets_of(counts), np.arange(len(which) + 1) if each is None else offsets_of(each)
    xy = np.column_stack([rings.x[at], rings.y[at]])
    polygons: Shapes = shapely.from_ragged_array(GeometryType.POLYGON, xy, offsets)
    return polygons


def shapes_of(paths: Vertices) -> Shapes:
    """A shapely geometry for each row of the paths, which must be all lines, all shells or lone points."""
    if not paths.row_count:
        return np.empty(0, object)
    shapes: Shapes
    if paths.kinds[0] == Kind.POINT:
        shapes = shapely.points(paths.x, paths.y)
        return shapes
    if not paths.shells[0]:
        offsets = paths.offsets, np.r_[paths.first_rings, len(paths.rows)]
        xy = np.column_stack([paths.x, paths.y])
        shapes = shapely.from_ragged_array(GeometryType.MULTILINESTRING, xy, offsets)
        return shapes
    parts = polygons_of(paths, np.arange(len(paths.rows)))
    shapes, several = parts[paths.first_rings], np.bincount(paths.rows)[paths.rows] > 1
    if several.any():
        shapely.multipolygons(parts[several], indices=paths.rows[several], out=shapes)
    return shapes


def anticlockwise(rings: Vertices) -> Bools:
    areas, (west, south, east, north) = rings.ring_areas, rings.ring_bounds
    result = areas > 0
    # Where rounding could have changed the sign of the area, GEOS decides.
    error = 1e-15 * (rings.counts * (east - west + north - south)) ** 2
    unsure = np.flatnonzero(~(np.abs(areas) > error) & (rings.counts > 3))
    result[unsure] = shapely.is_ccw(shapely.get_exterior_ring(polygons_of(rings, unsure)))
    return result


def hold(shapes: Shapes, shape_of: Ints, x: Floats, y: Floats) -> Bools:
    """Whether each point is in or on its shape, whose position `shape_of` gives."""
    asked = np.bincount(shape_of, minlength=len(shapes))
    # Unprepared, a polygon walks all its rings for each point.
    shapely.prepare(shapes[asked > _FEW_POINTS])
    targets, turned = shapes[shape_of], np.zeros(len(x), dtype=bool)
    # Prepared, it tries the edges that are level with the point, which along a long border are nearly all.
    # A copy with x and y swapped answers for the points that have fewer edges above and below them.
    for shape in np.flatnonzero(asked * shapely.get_num_coordinates(shapes) > _MOST_EDGE_TESTS).tolist():
        points, xy = np.flatnonzero(shape_of == shape), shapely.get_coordinates(shapes[shape])
        lows, highs = (np.sort(pick(xy[:-1], xy[1:]).T) for pick in (np.minimum, np.maximum))
        upright, level = (
            lows[axis].searchsorted(at[points], "right") - highs[axis].searchsorted(at[points])
            for axis, at in enumerate((x, y))
        )
        points = points[upright < level]
        shapely.prepare(swapped := shapely.transform(shapes[shape], np.fliplr))
        targets[points], turned[points] = swapped, True
    holds: Bools = shapely.intersects_xy(targets, np.where(turned, y, x), np.where(turned, x, y))
    return holds


def holding(rings: Vertices, which: Bools, x: Floats, y: Floats) -> tuple[Ints, Ints]:
    """The pairs of a ring in `which` and a point that lies in or on it, as positions."""
    candidates = np.flatnonzero(which)
    point, ring = boxes.BoxIndex(rings.ring_bounds.T[candidates]).meeting(boxes.around(x, y))
    distinct, shape_of = np.unique(candidates[ring], return_inverse=True)
    holds = hold(polygons_of(rings, distinct), shape_of, x[point], y[point])
    return candidates[ring[holds]], point[holds]


def assembled(rings: Vertices, shells: Bools, holes: Ints, x: Floats, y: Floats) -> tuple[Shapes, Ints]:
    """A polygon for each shell, and the positions in `holes` of those whose point lies in some shell.

    Each of those belongs to the smallest such shell.
    """
    around, hole = holding(rings, shells, x, y)
    order = np.lexsort((rings.ring_areas[around], hole))
    smallest = order[np.diff(hole[order], prepend=-1) > 0]
    members = np.r_[np.flatnonzero(shells), holes[hole[smallest]]]
    parts = (shells.cumsum() - 1)[np.r_[np.flatnonzero(shells), around[smallest]]]
    return polygons_of(rings, members[parts.argsort(kind="stable")], np.bincount(parts)), hole[smallest]


def next_in_group(groups: Ints) -> Ints:
    """For each position, the next one in its run of equal values. The last wraps to the first."""
    lasts = np.flatnonzero(np.diff(groups, append=groups[-1:] + 1))
    following = np.arange(1, len(groups) + 1)
    following[lasts] = lasts - np.diff(lasts, prepend=-1) + 1
    return following


def cycles(successors: Ints) -> tuple[Ints, Ints]:
    """The number of each element's cycle in a permutation, and all the elements in order around those."""
    # Elements that follow on in order are treated as one.
    lasts = np.flatnonzero(successors != np.arange(1, len(successors) + 1))
    counts = np.diff(lasts, prepend=-1)
    firsts, run_at = lasts - counts + 1, np.empty_like(successors)
    run_at[firsts] = np.arange(len(firsts))
    following = run_at[successors[lasts]]

    # The lowest run within reach, and how far ahead it is. The reach doubles in each round.
    lowest, reach = np.arange(len(following)) << 32, 1
    while ((further := lowest[following] + reach) < lowest).any():
        lowest, following, reach = np.minimum(lowest, further), following[following], 2 * reach
    ahead = lowest & 0xFFFFFFFF
    cycle_of = ((ahead == 0).cumsum() - 1)[lowest >> 32]
    around = np.empty_like(ahead)
    around[np.bincount(cycle_of).cumsum()[cycle_of] - 1 - ahead] = np.arange(len(ahead))
    return cycle_of.repeat(counts), spread(firsts[around], counts[around])

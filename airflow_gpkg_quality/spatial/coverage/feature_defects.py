"""Defects that show in one feature alone. NULL, empty and unreadable rows have none."""

import numpy as np
import shapely
from shapely import GeometryType

from airflow_gpkg_quality.geopackage.geometry import Geometries, Kind, Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.spatial.boxes import ROUNDING, measurable
from airflow_gpkg_quality.spatial.coverage.defects import Defects
from airflow_gpkg_quality.spatial.edges import moves_on, rings_at
from airflow_gpkg_quality.spatial.parts import parts_of
from airflow_gpkg_quality.spatial.paths import line_paths, shapes_of, take_paths
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.self_crossings import first_crossings, may_cross_so_often, mended
from airflow_gpkg_quality.spatial.widths import RELATIVE_SLACK, narrower_than, surely_holds

# The search for the crossings of one feature stops at this many.
MOST_CROSSINGS = 1000
_NODED_AT_ONCE = 50


def self_intersections(geometries: Geometries, *_unused: object) -> Defects:
    """A defect for each polygon or line that crosses or touches itself. Its size counts the crossings."""
    vertices, usable = geometries.vertices, measurable(geometries)
    usable[vertices.rows[np.isnan(vertices.ring_bounds).any(axis=0)]] = False
    invalid = np.array([row for row in geometries.invalid if usable[row]], np.int64)
    polygons, polygon_of = parts_of(geometries.shapes_at(invalid), GeometryType.POLYGON)
    rings, ring_of = shapely.get_rings(polygons, return_index=True)
    ring_rows = invalid[polygon_of[ring_of]]
    # GEOS names only the first fault that it meets, and that may be another.
    named = [row for row in invalid.tolist() if "self-intersection" in geometries.invalid[row][0].lower()]
    crossed = np.isin(ring_rows, [*named, *ring_rows[~shapely.is_simple(rings)]])

    bent = np.unique(
        vertices.rows[(vertices.kinds == Kind.LINE) & (vertices.counts > 2) & ~_head_one_way(vertices)]
    )
    bent = bent[usable[bent]]
    lines, line_of = parts_of(geometries.shapes_at(bent), GeometryType.LINESTRING)
    tangled = ~shapely.is_simple(lines)

    rows = np.concatenate([ring_rows[crossed], bent[line_of[tangled]]])
    order = rows.argsort(kind="stable")
    rows, index = np.unique(rows[order], return_inverse=True)
    if not len(rows):
        return _at_points(rows, np.empty((0, 2)))
    linework = shapely.multilinestrings(
        np.concatenate([rings[crossed], lines[tangled]])[order], indices=index
    )
    listed = [np.empty((0, 3))]
    for at in may_cross_so_often(linework, MOST_CROSSINGS):
        if (locations := first_crossings(shapely.get_parts(linework[at]), MOST_CROSSINGS)) is not None:
            listed.append(np.c_[np.full(len(locations), at), locations])
            linework[at] = None
    for start in range(0, len(rows), _NODED_AT_ONCE):
        noded = shapely.union_all(linework[start : start + _NODED_AT_ONCE, None], axis=1)
        pieces, piece_of = parts_of(noded, GeometryType.LINESTRING)
        xy, index = shapely.get_coordinates(pieces, return_index=True)
        ends = (np.diff(index, prepend=-1) != 0) | (np.diff(index, append=-1) != 0)
        nodes, degrees = np.unique(np.c_[start + piece_of[index], xy][ends], axis=0, return_counts=True)
        listed.append(nodes[degrees > 2])
    nodes = np.concatenate(listed)
    # Linework that only runs back over itself has no junction.
    without = np.setdiff1d(np.arange(len(rows)), nodes[:, 0]).astype(np.int64)
    fallback = shapely.get_coordinates(shapely.get_point(shapely.get_geometry(linework[without], 0), 1))
    nodes = np.concatenate([nodes, np.c_[without, fallback]])
    nodes = nodes[nodes[:, 0].argsort(kind="stable")]
    return _at_points(rows[nodes[:, 0].astype(np.int64)], nodes[:, 1:])._replace(most=MOST_CROSSINGS)


def _head_one_way(vertices: Vertices) -> Bools:
    """Which paths advance towards their end with every edge. Such a line cannot meet itself."""
    firsts, lasts = vertices.offsets[:-1], vertices.offsets[1:] - 1
    if not (vertices.kinds == Kind.LINE).any():
        return np.zeros(len(firsts), dtype=bool)
    with np.errstate(all="ignore"):
        along_x, along_y = (
            np.diff(axis, append=0) * (axis[lasts] - axis[firsts]).repeat(vertices.counts)
            for axis in (vertices.x, vertices.y)
        )
        advances = along_x + along_y > ROUNDING * np.abs(along_x)
    advances[lasts] = True
    return np.logical_and.reduceat(advances, firsts)


def _may_be_narrow(geometries: Geometries, metres: float, scale: MetricScale) -> Bools:
    """Which rows may have a narrow part. Areas and perimeters prove that the others have none."""
    vertices = geometries.vertices
    suspect = np.zeros(len(geometries), dtype=bool)
    if not (metres and vertices.shells.any()):
        return suspect
    first_rings = np.flatnonzero(vertices.kinds != Kind.HOLE)
    rows, holes = vertices.rows[first_rings], np.diff(first_rings, append=len(vertices.rows)) - 1
    sizes = np.abs(vertices.ring_areas)
    with np.errstate(all="ignore"):
        areas = np.add.reduceat(np.where(vertices.shells, sizes, -sizes), first_rings)
        perimeters = np.add.reduceat(vertices.ring_lengths, first_rings)
        wide = surely_holds(areas, perimeters, holes, scale.reach(metres / 2, *geometries.centres[rows].T))
    suspect[rows[vertices.shells[first_rings] & ~wide]] = True
    suspect[list(geometries.invalid)] = True
    return suspect


def slivers(geometries: Geometries, metres: float, scale: MetricScale) -> Defects:
    """A defect for each polygon part that is narrower than `metres`. Its size is its area."""
    rows = np.flatnonzero(_may_be_narrow(geometries, metres, scale) & measurable(geometries))
    parts, part_of = parts_of(geometries.shapes_at(rows), GeometryType.POLYGON)
    rows, areas = rows[part_of], parts.copy()
    invalid = np.isin(rows, list(geometries.invalid))
    areas[invalid] = mended(parts[invalid])
    narrow = narrower_than(areas, metres, scale)
    locations = np.where(shapely.is_empty(areas), shapely.envelope(parts), areas)[narrow]
    return Defects.of_rows(locations, scale.areas(areas[narrow]), rows[narrow])


def short_lines(geometries: Geometries, metres: float, scale: MetricScale) -> Defects:
    """A defect for each line that is no longer than `metres`. Its size is its length."""
    vertices, lines = geometries.vertices, line_paths(geometries)
    x, y = vertices.x[vertices.offsets[lines]], vertices.y[vertices.offsets[lines]]
    lines = lines[vertices.ring_lengths[lines] <= scale.reach(metres, x, y)]
    shapes = shapes_of(take_paths(vertices, lines, np.arange(len(lines)), len(lines)))
    lengths = shapely.length(scale.in_metres(shapes))
    short = lengths <= metres * (1 + RELATIVE_SLACK)
    return Defects.of_rows(shapely.centroid(shapes[short]), lengths[short], vertices.rows[lines[short]])


def duplicate_vertices(geometries: Geometries, *_unused: object) -> Defects:
    """A defect for each feature with the same x and y twice in a row, or twice among its points."""
    vertices = geometries.vertices
    stays = ~moves_on(vertices)
    stays[vertices.offsets[1:] - 1] = False
    repeats = np.flatnonzero(stays)
    if len(vertices.rows) > len(vertices.first_rings):
        points = np.flatnonzero(vertices.kinds == Kind.POINT)
        at = vertices.offsets[points]
        _, first = np.unique(np.c_[vertices.rows[points], vertices.x[at], vertices.y[at]], True, axis=0)
        repeats = np.union1d(repeats, np.delete(at, first))
    rows = vertices.rows[rings_at(vertices, repeats)]
    usable = measurable(geometries)[rows]
    return _at_points(rows[usable], np.c_[vertices.x[repeats], vertices.y[repeats]][usable])


def _at_points(rows: Ints, xy: Floats) -> Defects:
    """One defect for each distinct row, which must ascend."""
    rows, index, counts = np.unique(rows, return_inverse=True, return_counts=True)
    locations = shapely.multipoints(xy, indices=index) if len(rows) else np.empty(0, object)
    return Defects.of_rows(locations, counts.astype(np.float64), rows)

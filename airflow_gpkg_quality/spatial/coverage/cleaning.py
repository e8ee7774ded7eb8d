"""Remove the overlaps and the narrow gaps between polygons, and make their shared edges match."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely
from shapely import GeometryType

from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.spatial.boxes import rounding
from airflow_gpkg_quality.spatial.edges import unshared_edges
from airflow_gpkg_quality.spatial.parts import parts_of
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.widths import narrower_than

# Vertices this close, or within a tenth of the tolerance if that is less, become one.
# It is more than the topology rules' default tolerance, so that what is left does not look mismatched.
_SNAP_M = 0.02
# How many times the rounding of a coordinate a cut across a gap may miss the edge that it ends on.
_CUT_ERROR = 100


class Cleaned(NamedTuple):
    polygons: Shapes
    # Which overlapped, did not match a neighbour, or took a gap. Snapping may have changed others too.
    faulty: Bools
    gaps_left: int


def clean(polygons: Shapes, metres: float, scale: MetricScale) -> Cleaned:
    """Make valid polygons a coverage, and close the gaps that are narrower than `metres`.

    Every overlap goes to one polygon however wide it is, so the caller must check how far each has moved.
    """
    snap_m = min(_SNAP_M, metres / 10)
    snap = snap_m / scale.at_shapes(polygons).most.max()
    coverage = shapely.coverage_clean(polygons, snapping_distance=snap)
    tree = shapely.STRtree(coverage)
    gaps = _gaps(coverage, tree)
    narrow = gaps[narrower_than(gaps, metres, scale)] if len(gaps) else gaps
    gains: defaultdict[int, list[shapely.Geometry]] = defaultdict(list)
    for gap, xx, xy, yy in zip(narrow, *scale.at_shapes(narrow), strict=True):
        around = partial(_buffer, np.array([[xx, 0], [xy, yy]]), metres - 2 * snap_m)
        for owner, piece in _shared_out(gap, coverage, tree.query(gap, "intersects"), around):
            gains[owner].append(piece)
    for owner, pieces in gains.items():
        coverage[owner] = shapely.union_all([coverage[owner], *pieces])
    if gains:
        # A cut across a gap ends on a neighbour's edge, which needs that vertex too.
        coverage = shapely.coverage_clean(coverage, gap_width=snap, snapping_distance=snap)
    faulty = ~shapely.is_empty(shapely.coverage_invalid_edges(polygons, gap_width=snap))
    faulty[list(gains)] = True
    return Cleaned(coverage, faulty, len(gaps) - len(narrow))


def _gaps(coverage: Shapes, tree: shapely.STRtree) -> Shapes:
    """Find the spaces that a clean coverage encloses."""
    edges = unshared_edges(Geometries.from_shapes(coverage).vertices)
    lines = shapely.linestrings(np.column_stack(edges[:4]).reshape(-1, 2, 2))
    faces: Shapes = shapely.get_parts(shapely.polygonize(lines))
    return np.delete(faces, tree.query(shapely.point_on_surface(faces), "intersects")[0])


def _buffer(to_metres: Floats, metres: float, lines: shapely.Geometry, cap: str) -> shapely.Geometry:
    """Buffer lines by metres on the ground, which in degrees are not the same in each direction."""
    grown = shapely.transform(lines, lambda xy: xy @ to_metres).buffer(metres, cap_style=cap)
    return shapely.transform(grown, lambda xy: xy @ np.linalg.inv(to_metres))


def _shared_out(
    gap: shapely.Polygon, coverage: Shapes, neighbours: Ints, around: Callable[..., shapely.Geometry]
) -> Iterator[tuple[int, shapely.Geometry]]:
    """Divide a gap among its neighbours, longest border first. Each takes the stretch that it faces.

    GEOS would give it all to one, so that a crack along a street became a tentacle of one parcel.
    """
    borders = shapely.intersection(shapely.boundary(coverage[neighbours]), gap.boundary)
    order = np.argsort(-shapely.length(borders), kind="stable")
    order = order[shapely.length(borders[order]) > 0]
    noise = _CUT_ERROR * rounding(np.array([gap.bounds]))[0]
    left = [gap]
    # First the whole gap, if one neighbour is near all of it. Last what lies round a corner from them all.
    for whole_only, cap in ((True, "round"), (False, "flat"), (False, "round")):
        for owner, border in zip(neighbours[order].tolist(), borders[order], strict=True):
            border = shapely.line_merge(border)
            faced, near = around(border, cap), around(border, "round")
            beside, untaken = border.buffer(noise), []
            for piece in left:
                if shapely.intersection(piece.boundary, beside).length < 8 * noise:
                    untaken.append(piece)
                elif near.covers(piece):
                    yield owner, piece
                elif whole_only:
                    untaken.append(piece)
                else:
                    untaken += _polygons(piece.difference(faced))
                    for part in _polygons(piece.intersection(faced)):
                        if shapely.intersection(part.boundary, beside).length < 8 * noise:
                            untaken.append(part)
                        else:
                            yield owner, part
            if not (left := untaken):
                return


def _polygons(shape: shapely.Geometry) -> list[shapely.Polygon]:
    return list(parts_of(np.array([shape]), GeometryType.POLYGON)[0])

"""Find where lines and rings cross themselves, and mend polygons unless they cross too often."""

import numpy as np
import shapely

from airflow_gpkg_quality.errors import CannotJudge
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Shapes
from airflow_gpkg_quality.spatial.edges import edges_of
from airflow_gpkg_quality.spatial.parts import polygons_only

MOST_MENDED_CROSSINGS = 20_000
_EDGES_AT_ONCE = 16


def first_crossings(lines: Shapes, most: int) -> Floats | None:
    """The x and y of `most` crossings among the lines or rings, or None if there are not so many."""
    edges = edges_of(lines)
    starts, ends = edges.x0 + 1j * edges.y0, edges.x1 + 1j * edges.y1
    bounds = shapely.box(*edges.boxes.T)
    tree, found, count = shapely.STRtree(bounds), [], 0
    for start in range(0, len(bounds), _EDGES_AT_ONCE):
        ours, theirs = tree.query(bounds[start : start + _EDGES_AT_ONCE])
        later = theirs > ours + start + 1
        if not later.any():
            continue
        ours, theirs = ours[later] + start, theirs[later]
        a, b, c, d = starts[ours], ends[ours], starts[theirs], ends[theirs]
        before, after = _left_of(c, d, a), _left_of(c, d, b)
        cross = (before * after < 0) & (_left_of(a, b, c) * _left_of(a, b, d) < 0)
        found.append(a[cross] + (b - a)[cross] * before[cross] / (before - after)[cross])
        if (count := count + len(found[-1])) >= most:
            found = [np.unique(np.concatenate(found))]
            if (count := len(found[0])) >= most:
                return np.column_stack([found[0].real, found[0].imag])[:most]
    return None


def _left_of(start: Floats, end: Floats, point: Floats) -> Floats:
    """A number that is positive for a point left of the line. Points are complex numbers here."""
    run, to_point = end - start, point - start
    return run.real * to_point.imag - run.imag * to_point.real


def may_cross_so_often(shapes: Shapes, most: int) -> list[int]:
    """The positions of the shapes that have enough edges to cross `most` times."""
    return [int(at) for at in np.flatnonzero(shapely.get_num_coordinates(shapes) > np.sqrt(2 * most))]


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

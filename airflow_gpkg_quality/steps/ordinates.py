"""Give the result of an overlay the Z and M of the polygons that it was made from.

GEOS works in plan. Left to itself it gives a new vertex an average height, and keeps one of two heights
that share a place. So the steps overlay in plan, and read each Z and M off the original.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry import wkb
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.spatial.parts import clean_parts

# Two values of Z, and two of M, that are this close are the same.
TOLERANCE = np.array([0.01, 1e-6])
# As a share of the coordinates: how far off its edge rounding may put the place where an overlay cuts it.
_ROUNDING = 1e-13
# Stands for NaN where values are compared, so that unknown agrees with unknown alone.
_UNKNOWN = 1e300
# Shapes share a search tree, and any number of them may lie on top of each other.
_SHAPES_AT_ONCE = 64


def has_ordinates(shapes: Shapes) -> Bools:
    return np.asarray(shapely.has_z(shapes) | shapely.has_m(shapes))


def coordinates(shapes: Shapes) -> tuple[Floats, Ints]:
    """X, y, Z and M of each vertex, NaN where it has none, and the position of its shape."""
    points, owners = shapely.get_coordinates(shapes, include_z=True, include_m=True, return_index=True)
    return points, owners


def is_uniform(shapes: Shapes) -> bool:
    """Whether all the vertices have one Z and one M."""
    values = _comparable(coordinates(shapes)[0][:, 2:])
    return bool((values == values[:1]).all())


def build(kind: int, runs: list[Floats], like: shapely.Geometry) -> shapely.Geometry:
    """A point, line or polygon from rows of x, y, Z and M, with those of Z and M that `like` has."""
    z, m = bool(shapely.has_z(like)), bool(shapely.has_m(like))
    # Through WKB, since shapely's constructors take no M.
    pieces = [struct.pack("<BI", 1, kind + 1000 * z + 2000 * m)]
    if kind == wkb.POLYGON:
        pieces.append(struct.pack("<I", len(runs)))
    for run in runs:
        if kind != wkb.POINT:
            pieces.append(struct.pack("<I", len(run)))
        pieces.append(run[:, [True, True, z, m]].astype("<f8").tobytes())
    return shapely.from_wkb(b"".join(pieces))


@np.errstate(all="ignore")  # A Z or an M may be infinite.
def carry_over(originals: Shapes, results: Shapes) -> tuple[Shapes, Bools]:
    """The polygons of each result with its original's Z and M, and for both whether they could not be kept.

    They are kept if each vertex of the result has one value on the original, and each vertex of the original
    that the result still covers has its own value there. Z is also lost with a ridge or a valley between two
    polygons that have merged. A result without polygons stays as it is.
    """
    results, lost = results.copy(), np.zeros((len(results), 2), dtype=bool)
    chosen = np.flatnonzero(has_ordinates(originals) & (shapely.get_dimensions(results) == 2))
    for start in range(0, len(chosen), _SHAPES_AT_ONCE):
        rows = chosen[start : start + _SHAPES_AT_ONCE]
        before, after = _Surfaces(originals[rows]), _Surfaces(results[rows])
        values, doubtful, found = before.at(after.points[:, :2], after.owner)
        np.logical_or.at(lost, rows[after.owner], doubtful | ~found[:, None])
        after.points[:, 2:] = values
        values, doubtful, found = after.at(before.points[:, :2], before.owner)
        moved = doubtful | (np.abs(_comparable(values) - _comparable(before.points[:, 2:])) > TOLERANCE)
        np.logical_or.at(lost, rows[before.owner], moved & found[:, None])
        lost[rows[_lost_ridges(before, after)], 0] = True
        for at, polygons in after.rebuilt(originals[rows]):
            single = results[rows[at]].geom_type == "Polygon"
            results[rows[at]] = polygons[0] if single else shapely.multipolygons(polygons)
    return results, lost


@np.errstate(all="ignore")
def from_nearest_edge(originals: Shapes, results: Shapes) -> tuple[Shapes, Bools]:
    """Give each vertex of the results the Z and M of the nearest place on its original's outline.

    This suits polygons whose outline has moved a little. The second array says, for Z and for M, which
    results could not get them because that place has two values.
    """
    results, lost = results.copy(), np.zeros((len(results), 2), dtype=bool)
    for row in np.flatnonzero(has_ordinates(originals)):
        before, after = _Surfaces(originals[[row]]), _Surfaces(results[[row]])
        outline = shapely.boundary(shapely.force_2d(originals[row]))
        shapely.prepare(outline)
        ways = shapely.shortest_line(outline, shapely.points(after.points[:, :2]))
        after.points[:, 2:], doubtful, found = before.at(shapely.get_coordinates(ways)[::2], after.owner)
        lost[row] = (doubtful | ~found[:, None]).any(axis=0)
        for _, polygons in after.rebuilt(originals[[row]]):
            single = results[row].geom_type == "Polygon"
            results[row] = polygons[0] if single else shapely.multipolygons(polygons)
    return results, lost


def _lost_ridges(before: _Surfaces, after: _Surfaces) -> Ints:
    """The positions of the shapes with an old edge that now runs through a polygon that is not a plane.

    Both ends of such an edge may be on the new outline, so the vertices alone do not show the loss.
    """
    several = np.flatnonzero(np.bincount(before.polygon_owner) > 1)
    merged = np.isin(after.polygon_owner, several)
    if not merged.any():
        return several[:0]
    inside = shapely.get_coordinates(shapely.point_on_surface(after.polygons[merged]))
    bent = after.at(inside, after.polygon_owner[merged])[1][:, 0]
    suspects = np.unique(after.polygon_owner[merged][bent])
    if not len(suspects):
        return suspects
    # Once noded, each edge is inside the result for all of its length, or for none.
    outlines = shapely.boundary(shapely.force_2d(before.polygons))
    noded = [shapely.union_all(outlines[before.polygon_owner == suspect]) for suspect in suspects]
    lines, line_owner = clean_parts(np.array(noded))
    xy, line = shapely.get_coordinates(lines, return_index=True)
    starts = np.flatnonzero(line[1:] == line[:-1])
    owners = suspects[line_owner[line[starts]]]
    doubtful = after.at((xy[starts] + xy[starts + 1]) / 2, owners)[1]
    return np.unique(owners[doubtful[:, 0]])


def _comparable(values: Floats) -> Floats:
    return np.nan_to_num(values, nan=_UNKNOWN, posinf=_UNKNOWN, neginf=-_UNKNOWN)


class _Surfaces:
    """The polygons of some shapes, as surfaces on which Z and M can be looked up."""

    def __init__(self, shapes: Shapes) -> None:
        parts, owners = clean_parts(shapes)
        polygonal = shapely.get_dimensions(parts) == 2
        self.polygons, self.polygon_owner = parts[polygonal], owners[polygonal]
        rings, self.ring_polygon = shapely.get_rings(self.polygons, return_index=True)
        self.points, self.ring = coordinates(rings)
        self.polygon = self.ring_polygon[self.ring]
        self.owner = self.polygon_owner[self.polygon]

    def at(self, xy: Floats, owners: Ints) -> tuple[Floats, Bools, Bools]:
        """Z and M at places on the given shapes, whether each is in doubt, and whether the place is on it."""
        place, found_values = self._on_edges(xy, owners)
        doubtful = np.zeros((len(xy), 2), dtype=bool)
        inner = np.setdiff1d(np.arange(len(xy)), place)
        for chosen, values, unknown in self._inside(xy[inner], owners[inner]):
            place, found_values = np.r_[place, inner[chosen]], np.r_[found_values, values]
            doubtful[inner[chosen]] |= unknown
        values, found = np.full((len(xy), 2), np.nan), np.zeros(len(xy), dtype=bool)
        distinct, first = np.unique(place, return_index=True)
        values[distinct], found[distinct] = found_values[first], True
        np.logical_or.at(
            doubtful, place, np.abs(_comparable(found_values) - _comparable(values[place])) > TOLERANCE
        )
        return values, doubtful, found

    def _on_edges(self, xy: Floats, owners: Ints) -> tuple[Ints, Floats]:
        """A place and its values, for each edge that it lies on. Those at a stored vertex come first."""
        begins = np.flatnonzero(self.ring[1:] == self.ring[:-1])
        reach = _ROUNDING * np.abs(self.points[:, :2]).max(initial=0)
        edges = shapely.linestrings(np.stack([self.points[begins, :2], self.points[begins + 1, :2]], axis=1))
        place, edge = shapely.STRtree(edges).query(shapely.box(*(xy - reach).T, *(xy + reach).T))
        own = owners[place] == self.owner[begins[edge]]
        place, a, b = place[own], self.points[begins[edge[own]]], self.points[begins[edge[own]] + 1]
        step, offset = (b - a)[:, :2], xy[place] - a[:, :2]
        length = (step * step).sum(axis=1)
        share = np.clip((offset * step).sum(axis=1) / np.where(length > 0, length, 1), 0, 1)[:, None]
        values = np.where(share == 0, a, np.where(share == 1, b, a + share * (b - a)))[:, 2:]
        near = np.flatnonzero(np.hypot(*(offset - share * step).T) <= reach)
        near = near[np.argsort(share[near, 0] % 1 > 0, kind="stable")]
        return place[near], values[near]

    def _inside(self, xy: Floats, owners: Ints) -> Iterator[tuple[Ints, Floats, Bools]]:
        """By polygon: the places in it, their values, and whether those are unknown.

        Inside a polygon Z is known only if the polygon is a plane, and M only if it never changes.
        """
        polygon, place = shapely.STRtree(shapely.points(xy)).query(self.polygons, "intersects")
        own = owners[place] == self.polygon_owner[polygon]
        distinct, starts = np.unique(polygon[own], return_index=True)
        for one, places in zip(distinct.tolist(), np.split(place[own], starts[1:]), strict=False):
            points = self.points[slice(*np.searchsorted(self.polygon, [one, one + 1]))]
            values = np.tile(points[0, 2:], (len(places), 1))
            spans = np.ptp(_comparable(points[:, 2:]), axis=0)
            unknown = spans > TOLERANCE
            if 0 < spans[0] < _UNKNOWN / 2:
                offsets, middle = points[:, :3] - points[:, :3].mean(axis=0), points[:, :3].mean(axis=0)
                slope = np.linalg.lstsq(offsets[:, :2], offsets[:, 2], rcond=None)[0]
                values[:, 0] = middle[2] + (xy[places] - middle[:2]) @ slope
                unknown[0] = np.abs(offsets[:, :2] @ slope - offsets[:, 2]).max() > TOLERANCE[0]
            yield places, values, unknown

    def rebuilt(self, like: Shapes) -> Iterator[tuple[int, list[shapely.Geometry]]]:
        """Each shape's position, and its polygons made anew from `points`."""
        rings: dict[int, list[Floats]] = {}
        runs = np.split(self.points, np.searchsorted(self.ring, np.arange(1, len(self.ring_polygon))))
        for polygon, run in zip(self.ring_polygon.tolist(), runs, strict=False):
            rings.setdefault(polygon, []).append(run)
        shapes: dict[int, list[shapely.Geometry]] = {}
        for polygon, owner in enumerate(self.polygon_owner.tolist()):
            shapes.setdefault(owner, []).append(build(wkb.POLYGON, rings[polygon], like[owner]))
        yield from shapes.items()

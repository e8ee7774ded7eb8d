"""Tell which defects a step made, by where they lie. Ids are no help: a dissolve destroys them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyproj
import shapely

from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.spatial.reprojection import move_vertices
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.widths import narrower_than

# Defects this close are in one place.
SAME_PLACE_M = 0.01
# A defect that has stayed in its place may swell by this factor before it counts as grown.
SWELLING = 1.25
# Tools differ by about this much in the datum shifts that they choose.
REPROJECTION_M = 2.0
# Nudged edges that meet at a shallow angle move their crossing much further. This share may stray so.
_STRAY_SHARE = 0.1
# A defect that has moved, and whose nearest old one is another's, looks this many times.
_TRIES = 5
_ROUNDING = 1e-11


@dataclass(frozen=True)
class Changes:
    """What a step did to a rule's defects. `new` and `grown` are positions among those after it."""

    new: list[int]
    grown: list[int]
    gone: int
    # How many more there are only because old defects were cut into pieces.
    pieces: int


def changes(
    before: Sequence[bytes],
    after: Sequence[bytes],
    crs_before: Crs,
    crs_after: Crs,
    nudge_m: float = 0,
    harmless_m: float = 0,
) -> Changes:
    """Compare the places, as WKB, of one rule's findings. The step may move an edge by `nudge_m`.

    An area that is narrower than `harmless_m` is no finding alone, and so no growth of another.
    """
    left = Counter(before)
    changed = []
    for position, place in enumerate(after):
        if left[place]:
            left[place] -= 1
        else:
            changed.append(position)
    left = +left
    if not (left and changed):
        return Changes(changed, [], left.total(), 0)
    # Piled-up polygons give many findings with one place, which is compared once.
    old, copies = shapely.from_wkb(list(left)), np.array(list(left.values()))
    if crs_before.proj and crs_after.proj and not crs_before.same_as(crs_after):
        old, nudge_m = _reprojected(old, crs_before.proj, crs_after.proj), max(nudge_m, REPROJECTION_M)
    new = shapely.from_wkb([after[position] for position in changed])
    found = _Comparison(
        _valid(old), copies, _valid(new), MetricScale(crs_after.proj), nudge_m, harmless_m
    ).changes()
    positions = np.array(changed)
    return Changes(positions[found.new].tolist(), positions[found.grown].tolist(), found.gone, found.pieces)


def _reprojected(shapes: Shapes, source: pyproj.CRS, target: pyproj.CRS) -> Shapes:
    moved = move_vertices(shapes, source.to_2d(), target.to_2d())
    xy, rows = shapely.get_coordinates(moved, return_index=True)
    moved[rows[~np.isfinite(xy).all(axis=1)]] = shapely.Point()
    return moved


def _valid(shapes: Shapes) -> Shapes:
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid])
    return shapes


def _sizes(shapes: Shapes) -> Floats:
    """The area, length or number of points of each shape, according to its dimension."""
    dimensions = shapely.get_dimensions(shapes)
    others = np.where(dimensions == 1, shapely.length(shapes), shapely.get_num_coordinates(shapes))
    sizes: Floats = np.where(dimensions == 2, shapely.area(shapes), others)
    return sizes


class _Comparison:
    def __init__(
        self, old: Shapes, copies: Ints, new: Shapes, scale: MetricScale, nudge_m: float, harmless_m: float
    ) -> None:
        self.scale, self.harmless_m = scale, harmless_m
        self.old, self.copies, self.new, self.nudged = old, copies, new, nudge_m > SAME_PLACE_M
        self.old_sizes, self.new_sizes = _sizes(old), _sizes(new)
        self.old_bounds, self.new_bounds = shapely.bounds(old), shapely.bounds(new)
        units_in_a_metre = 1 / scale.at_shapes(new).least
        self.touch = (
            _ROUNDING * np.abs(self.new_bounds).max(axis=1) + scale.known * SAME_PLACE_M * units_in_a_metre
        )
        self.reach = self.touch + nudge_m * units_in_a_metre

    def changes(self) -> Changes:
        after, before = self._in_the_same_place()
        after, before = np.hstack([[after, before], self._moved(after, before)])
        unlikeness = self._unlikeness(after, before)
        order = np.lexsort((unlikeness, after))
        after, before, unlikeness = after[order], before[order], unlikeness[order]
        # The most similar old defect comes first. Defects that have it in common share its size.
        linked, first = np.unique(after, return_index=True)
        inherited = np.bincount(after, (self.old_sizes * self.copies)[before], len(self.new))[linked]
        most_similar = before[first]
        allowed = np.zeros(len(self.old))
        np.maximum.at(allowed, most_similar, inherited * SWELLING)
        is_new, is_grown = np.ones(len(self.new), bool), np.zeros(len(self.new), bool)
        is_new[linked] = False
        is_grown[linked], sizes = self._spread(linked, np.split(before, first)[1:], inherited)
        matches_left = self.copies.copy()
        for one in np.argsort(unlikeness[first], kind="stable").tolist():
            newer, older = linked[one], most_similar[one]
            allowed[older] -= sizes[one]
            matches_left[older] -= 1
            if allowed[older] < 0 or is_grown[newer]:
                is_grown[newer] = matches_left[older] >= 0
                is_new[newer] = not is_grown[newer]
        survivors = int(self.copies[np.unique(before)].sum())
        return Changes(
            np.flatnonzero(is_new).tolist(),
            np.flatnonzero(is_grown).tolist(),
            gone=int(self.copies.sum()) - survivors,
            pieces=max(0, int((~is_new).sum()) - survivors),
        )

    def _unlikeness(self, after: Ints, before: Ints) -> Floats:
        apart: Floats = np.abs(self.new_bounds[after] - self.old_bounds[before]).sum(axis=1)
        return apart

    def _in_the_same_place(self) -> Ints:
        """Pairs of a new defect and an old one that it lies on, in two rows. To touch is not enough."""
        pairs: Ints = shapely.STRtree(self.old).query(self.new, "dwithin", self.touch)
        new, old = self.new[pairs[0]], self.old[pairs[1]]
        areas = np.flatnonzero((shapely.get_dimensions(new) == 2) & (shapely.get_dimensions(old) == 2))
        apart = ~shapely.relate_pattern(new[areas], old[areas], "2********")
        return np.delete(pairs, areas[apart], axis=1)

    def _moved(self, after: Ints, before: Ints) -> Ints:
        """Pairs, one to one, of a defect that has appeared with the nearest that has vanished."""
        appeared = np.setdiff1d(np.arange(len(self.new)), after)
        free, chosen = self.copies.copy(), {}
        free[before] = 0
        for _ in range(_TRIES):
            vanished = np.flatnonzero(free)
            if not (len(appeared) and len(vanished)):
                break
            tree = shapely.STRtree(self.old[vanished])
            rows, nearest = tree.query_nearest(
                self.new[appeared], self.reach.max() or None, all_matches=False
            )
            appeared, nearest = appeared[rows], vanished[nearest]
            in_reach = shapely.covers(
                shapely.buffer(self.old[nearest], self.reach[appeared]), self.new[appeared]
            )
            pairs = np.array([appeared[in_reach], nearest[in_reach]])
            for newer, older in pairs.T[self._unlikeness(*pairs).argsort(kind="stable")].tolist():
                if free[older]:
                    chosen[newer] = older
                    free[older] -= 1
            appeared = np.setdiff1d(pairs[0], list(chosen)).astype(np.int64)
        return np.array([list(chosen), list(chosen.values())], np.int64)

    def _spread(self, after: Ints, before: list[Ints], inherited: Floats) -> tuple[Bools, Floats]:
        """Which defects have spread beyond the old ones that they match, and the size that counts."""
        new, sizes = self.new[after], self.new_sizes[after]
        old = np.empty(len(after), object)
        old[:] = [
            self.old[some[0]] if len(some) == 1 else shapely.union_all(self.old[some]) for some in before
        ]
        rows = np.flatnonzero(~shapely.covers(old, new))
        # A dissolve joins an old overlap to the harmless, narrow ones along the same border.
        gained = shapely.difference(new[rows], old[rows])
        harmless = self._is_harmless(gained)
        sizes[rows[harmless]] -= _sizes(gained[harmless])
        rows = rows[~harmless]
        outside = shapely.difference(new[rows], shapely.buffer(old[rows], self.reach[after[rows]]))
        strayed = _sizes(outside)
        excused = (
            self.nudged & (sizes[rows] <= inherited[rows] * 1.001) & (strayed <= sizes[rows] * _STRAY_SHARE)
        )
        spread = np.zeros(len(after), bool)
        spread[rows] = (strayed > 0) & ~excused & ~self._is_harmless(outside)
        return spread, sizes

    def _is_harmless(self, areas: Shapes) -> Bools:
        harmless = np.zeros(len(areas), bool)
        if self.harmless_m:
            rows = np.flatnonzero(shapely.area(areas) > 0)
            harmless[rows] = narrower_than(areas[rows], self.harmless_m, self.scale)
        return harmless

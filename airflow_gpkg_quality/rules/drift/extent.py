"""The box around a layer's features."""

from __future__ import annotations

import math
from collections.abc import Iterator

import shapely

from airflow_gpkg_quality.contract.drift import Band, IdentityLimit
from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.manifest import Extent
from airflow_gpkg_quality.rules.base import NotApplicable, Tally
from airflow_gpkg_quality.rules.drift.bands import band_in_words, percent, reference
from airflow_gpkg_quality.rules.drift.base import HANDFUL, SMALL_LAYER, PlaceDriftRule, Versions
from airflow_gpkg_quality.rules.drift.distance import LayerScale
from airflow_gpkg_quality.rules.drift.grid import Grid
from airflow_gpkg_quality.rules.drift.settings import is_stated, setting_of

EXTENT_BAND = 0.1
_EDGES = ("west", "south", "east", "north")
# A feature this many times the layer's width away is a wrong coordinate, however few there are.
_ASTRAY = 10
# Opposite edges that moved alike, to within this share of the distance, were moved together.
_RIGID = 0.01


def _leap(before: Extent, now: Extent, scale: LayerScale) -> str:
    west, south, east, north = before
    if shapely.box(south, west, north, east).intersects(shapely.box(*now)):
        return "the whole layer is somewhere else: x and y look swapped"
    dx, dy = ((now[axis] + now[axis + 2] - before[axis] - before[axis + 2]) / 2 for axis in (0, 1))
    return f"the whole extent moved {scale.describe(dx, dy)}"


def _count_outside(versions: Versions, box: Extent, *, delivered: bool) -> int:
    """Count the features of the delivery, or else of the published layer, that lie outside a box."""
    if changes := versions.changes:
        x, y = (changes.new if delivered else changes.old).centres()
        return int(((x < box[0]) | (y < box[1]) | (x > box[2]) | (y > box[3])).sum())
    grid = versions.profiles("grid")[0 if delivered else 1]
    return Grid.from_json(grid).count_outside(box) if grid else 0


class ExtentDrift(PlaceDriftRule[Band]):
    """No edge of the layer's extent has moved far, and the layer has not moved as a whole."""

    id = "drift.extent"
    narrowest_band = 0.1
    setting_kind = Band

    @property
    def expectation(self) -> str:
        return f"The extent is {band_in_words(self.setting, EXTENT_BAND)}"

    def compare_places(self, versions: Versions) -> Tally:
        versions.profiles("grid")
        now, last = versions.now.extent, versions.before.extent
        if last is None:
            raise NotApplicable("the published layer has no feature with a place")
        if now is None:
            return Tally(1, [Finding("no feature has a geometry any more")], absolute=True)
        extents = [layer.extent for layer in versions.published if layer.extent]
        west, south, east, north = (reference(self.setting, edge) for edge in zip(*extents, strict=True))
        before, scale = (west, south, east, north), LayerScale(self.target.layer.crs, last)
        width = max(east - west, north - south)
        if not 0 < width < math.inf:
            raise NotApplicable("the published layer is a single point, and has no width to compare with")
        outward = [(new - old) * sign for new, old, sign in zip(now, before, (-1, -1, 1, 1), strict=True)]
        for side in (0, 2):
            # A feature just across the antimeridian is next door, and not at the far end of the world.
            outward[side] = min(outward[side], max(0, scale.full_turn - (east - west) - outward[side]))
        shares = [max(-1e12, min(1e12, move / width)) for move in outward]
        findings = list(self._translation(versions, last, now, scale))
        findings = findings or list(self._edges(versions, shares, before, now))
        if findings and min(shares) < -1:  # The layer has left its old extent, so its edges say little.
            findings = [Finding(_leap(last, now, scale))]
        place = shapely.to_wkb(
            shapely.multilinestrings([shapely.box(*box).exterior for box in (before, now)])
        )
        message = (
            None if findings else f"the edges moved by at most {percent(max(map(abs, shares)))} of the width"
        )
        details = {"grew": round(max(0, *shares), 6), "shrank": round(max(0, -min(shares)), 6)}
        findings = [finding._replace(place=place) for finding in findings]
        return Tally(len(_EDGES), findings, message=message, details={**details}, absolute=True)

    def _translation(
        self, versions: Versions, before: Extent, now: Extent, scale: LayerScale
    ) -> Iterator[Finding]:
        """Find an extent that moved as one, unless its features show it to be a window that slides."""
        if "ids" in versions.now.profile and "ids" in versions.before.profile:
            return
        if (changes := versions.changes) and len(changes.reshaped) < changes.paired / 2:
            return
        moves = [new - old for new, old in zip(now, before, strict=True)]
        distance = scale.length(moves[0], moves[1])
        rigid = scale.length(moves[2] - moves[0], moves[3] - moves[1]) <= _RIGID * distance
        moved_m = setting_of(self.target, "identity", IdentityLimit).moved_m
        watched = self.setting.sides(EXTENT_BAND) != (math.inf, math.inf)
        if rigid and watched and distance > scale.least_move(moved_m):
            yield Finding(f"the whole extent moved {scale.describe(moves[0], moves[1])}")

    def _edges(
        self, versions: Versions, shares: list[float], before: Extent, now: Extent
    ) -> Iterator[Finding]:
        fall, rise = self.setting.sides(EXTENT_BAND)
        count = versions.before.count
        for edge, share in zip(_EDGES, shares, strict=True):
            if -fall <= share <= rise:
                continue
            limit = rise if share > 0 else fall
            rows = _count_outside(versions, before if share > 0 else now, delivered=share > 0)
            stated = is_stated("extent", self.setting, rising=share > 0)
            astray = (share > _ASTRAY and count >= SMALL_LAYER) or share < -1
            many = rows > max(2 * HANDFUL, count / 100)
            # An edge hangs on one outlying feature, which may come or go on any day.
            if stated or astray or many or (share > 1 and count >= SMALL_LAYER):
                message = (
                    f"the {edge} edge moved {'out' if share > 0 else 'in'} by {percent(abs(share))} of the "
                    f"layer's width; the band allows {percent(limit)}"
                )
                yield Finding(message, severity=None if stated or astray or many else Severity.WARNING)

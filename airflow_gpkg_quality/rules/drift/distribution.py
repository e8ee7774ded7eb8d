"""Where features were lost, beyond what chance would take."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import shapely
from pydantic import JsonValue

from airflow_gpkg_quality.comparison.changes import LayerChanges, spread_over
from airflow_gpkg_quality.contract.drift import Limit
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.manifest import Extent
from airflow_gpkg_quality.rules.base import NotApplicable, Tally
from airflow_gpkg_quality.rules.drift.bands import percent
from airflow_gpkg_quality.rules.drift.base import HANDFUL, PlaceDriftRule, Versions
from airflow_gpkg_quality.rules.drift.grid import Grid, features_between
from airflow_gpkg_quality.rules.drift.losses import local_losses

LOST_SHARE = 0.03
_PLACES_NAMED, _PLACES_DRAWN = 3, 20
_CELLS_ACROSS = 24


def _features(changes: LayerChanges) -> tuple[Floats, Floats, Ints]:
    """Return the published features and the new ones, as `local_losses` takes them."""
    old, new = changes.old.centres(), changes.new.centres(changes.added)
    change = np.append(np.zeros(changes.old.count, np.int64), np.ones(len(changes.added), np.int64))
    change[changes.removed] = -1
    return np.append(old[0], new[0]), np.append(old[1], new[1]), change


class Distribution(PlaceDriftRule[Limit]):
    """No part of the map has lost its features while the rest kept theirs."""

    id = "drift.distribution"
    finds_losses = True
    setting_kind = Limit

    @property
    def expectation(self) -> str:
        return (
            f"At most {percent(self.setting.share(LOST_SHARE))} of the features are lost from single places"
        )

    def compare_places(self, versions: Versions) -> Tally:
        stored = versions.profiles("grid")
        if not all(stored) or versions.before.extent is None:
            raise NotApplicable("one of the two files has no feature with a place in this layer")
        changes, total = versions.changes, versions.before.count
        allowed = max(2 * HANDFUL, self.setting.share(LOST_SHARE) * total)
        if changes is not None and len(changes.removed) <= allowed:
            message = f"only {len(changes.removed):,} of {total:,} features were lost"
            return Tally(1, message=message, details={"lost": 0, "before": total, "change": 0})
        x, y, change = (
            features_between(*map(Grid.from_json, stored[::-1])) if changes is None else _features(changes)
        )
        hit, lost = local_losses(x, y, change)
        # In a grid, a feature that stepped into the next cell looks lost too.
        lost = lost if changes else min(lost, max(0, -int(change.sum())))
        share = round(lost / total, 6)
        details: dict[str, JsonValue] = {"lost": lost, "before": total, "change": -share}
        versions.keep_share("lost from places", share)
        message = f"{lost:,} of {total:,} features were lost from single places"
        if lost <= allowed:
            return Tally(1, message=message, details=details)
        if self.setting.value is True and versions.habits.is_usual("lost from places", share):
            return Tally(1, message=f"{message}, as is usual for this layer", details=details)
        regions = sorted(_regions(x, y, np.flatnonzero(hit)), key=len, reverse=True)
        findings = [
            self._finding(x, y, change, rows, versions.before.extent) for rows in regions[:_PLACES_DRAWN]
        ]
        more = f"; and {len(regions) - _PLACES_NAMED} more places" if len(regions) > _PLACES_NAMED else ""
        message = "; ".join(finding.message for finding in findings[:_PLACES_NAMED]) + more
        return Tally(len(findings), findings, message=message, details=details, absolute=True)

    def _finding(self, x: Floats, y: Floats, change: Ints, rows: Ints, extent: Extent) -> Finding:
        outline = spread_over(rows, 20_000)
        place = shapely.multipoints(np.column_stack([x[outline], y[outline]])).convex_hull
        place = place.buffer(place.length / 1000 or 1e-6, quad_segs=1)
        shapely.prepare(place)
        had = len(rows) + np.count_nonzero(shapely.contains_xy(place, x[change == 0], y[change == 0]))
        middle = float(x[rows].mean()), float(y[rows].mean())
        message = (
            f"{self.target.layer.name} lost {len(rows) / had:.0%} of its features in the "
            f"{compass(middle, extent)} ({len(rows):,} of {had:,} there)"
        )
        return Finding(message, at=middle, place=shapely.to_wkb(place), size=float(len(rows)))


def compass(point: tuple[float, float], extent: Extent) -> str:
    def third(axis: int, *names: str) -> str:
        low, high = extent[axis], extent[axis + 2]
        return names[min(2, max(0, int(3 * (point[axis] - low) / (high - low))))] if high > low else ""

    return "-".join(filter(None, (third(1, "south", "", "north"), third(0, "west", "", "east")))) or "middle"


def _regions(x: Floats, y: Floats, rows: Ints) -> Iterator[Ints]:
    """Yield the rows in groups, whose cells in a coarse grid have at most one cell between them."""
    x, y = x[rows] - x[rows].min(), y[rows] - y[rows].min()
    side = max(x.max(), y.max()) / min(_CELLS_ACROSS, math.sqrt(len(rows))) or 1
    cells = (x // side).astype(np.int64) * 100 + (y // side).astype(np.int64)
    left, around = set(np.unique(cells).tolist()), [100 * a + b for a in range(-2, 3) for b in range(-2, 3)]
    while left:
        region = [left.pop()]
        for cell in region:
            near = left.intersection(cell + step for step in around)
            left -= near
            region += near
        yield rows[np.isin(cells, region)]

"""Where features were lost, beyond what chance would take."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator

import numpy as np
import shapely

from airflow_gpkg_quality.contract.drift import Limit
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.manifest import Extent
from airflow_gpkg_quality.rules.base import NotApplicable, Tally
from airflow_gpkg_quality.rules.drift.bands import percent
from airflow_gpkg_quality.rules.drift.base import HANDFUL, PlaceDriftRule, Versions
from airflow_gpkg_quality.rules.drift.grid import Grid, cell_bounds

Cell = tuple[int, int]
Counts = dict[Cell, int]

LOST_SHARE = 0.03
# A cell is hit when it loses this much more than the layer as a whole, by this many standard deviations.
_CELL_LOSS, _CELL_DEVIATIONS = 0.2, 2
_REGION_DEVIATIONS, _AROUND_DEVIATIONS = 6, 3.5
# Noise is 1 when all features are drawn anew, and 0.1 when a fifth are taken at random.
_LEAST_NOISE = 0.1
_MEDIAN_OF_CHI_SQUARED = 0.455
# With fewer features, a lost strip takes too few from each cell to show there, so whole strips are tried.
_SPARSE_LAYER = 3000
_DIRECTIONS = ((1, 0), (0, 1), (1, 1), (1, -1))
_STRIP_SURPRISE = 14.0
_PLACES_NAMED = 3


class Distribution(PlaceDriftRule[Limit]):
    """No part of the map has lost its features while the rest kept theirs."""

    id = "drift.distribution"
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
        grids = [Grid.from_json(one) for one in stored]
        level = max(grid.level for grid in grids)
        now, before = (grid.cells(level) for grid in grids)
        regions = lost_regions(before, now)
        total = sum(before.values())
        lost = sum(_loss(region, before, now) for region in regions)
        details = {"lost": lost, "before": total, "change": round(-lost / total, 6)}
        if lost <= self.setting.share(LOST_SHARE) * total:
            message = f"{lost:,} of {total:,} features were lost from single places"
            return Tally(1, message=message, details={**details})
        findings = [self._finding(region, before, now, level, versions.before.extent) for region in regions]
        more = f"; and {len(findings) - _PLACES_NAMED} more places" if len(findings) > _PLACES_NAMED else ""
        message = "; ".join(finding.message for finding in findings[:_PLACES_NAMED]) + more
        return Tally(len(findings), findings, message=message, details={**details}, absolute=True)

    def _finding(
        self, region: list[Cell], before: Counts, now: Counts, level: int, extent: Extent
    ) -> Finding:
        had = np.array([before[cell] for cell in region])
        lost = had - [now.get(cell, 0) for cell in region]
        x, y = np.array(region).T
        west, south, east, north = cell_bounds(x, y, level)
        middle = (
            float(np.average(west + east, weights=lost)) / 2,
            float(np.average(south + north, weights=lost)) / 2,
        )
        message = (
            f"{self.target.layer.name} lost {lost.sum() / had.sum():.0%} of its features in the "
            f"{compass(middle, extent)} ({lost.sum():,} of {had.sum():,} there)"
        )
        place = shapely.union_all(shapely.box(west, south, east, north)).simplify(0)
        return Finding(message, at=middle, place=shapely.to_wkb(place), size=float(lost.sum()))


def compass(point: tuple[float, float], extent: Extent) -> str:
    def third(axis: int, *names: str) -> str:
        low, high = extent[axis], extent[axis + 2]
        return names[min(2, max(0, int(3 * (point[axis] - low) / (high - low))))] if high > low else ""

    return "-".join(filter(None, (third(1, "south", "", "north"), third(0, "west", "", "east")))) or "middle"


def lost_regions(before: Counts, now: Counts) -> list[list[Cell]]:
    """Groups of neighbouring cells that lost more than chance explains, worst first."""
    kept = min(1.0, sum(now.values()) / sum(before.values()))
    noise = _noise(before, now)

    def shortfall(cells: list[Cell]) -> tuple[float, float, float]:
        """What the cells lack, as rows, as a share and in standard deviations."""
        expected, found = kept * sum(map(before.__getitem__, cells)), sum(now.get(cell, 0) for cell in cells)
        lack = expected - found
        return lack, lack / expected, lack / math.sqrt(noise * (expected + found))

    hit = set()
    for cell in before:
        _, share, deviations = shortfall([cell])
        if share >= _CELL_LOSS and deviations >= _CELL_DEVIATIONS:
            hit.add(cell)
    regions = []
    for (rows, _, deviations), region in sorted(
        ((shortfall(one), one) for one in _connected(hit)), reverse=True
    ):
        # Cells picked for being low by chance look significant alone, but not with their neighbours.
        around = [cell for cell in {near for cell in region for near in _around(cell, 1)} if cell in before]
        if (
            rows > 2 * HANDFUL
            and deviations >= _REGION_DEVIATIONS
            and shortfall(around)[2] >= _AROUND_DEVIATIONS
        ):
            regions.append(region)
    strip = _lost_strip(before, now) if kept < 1 and sum(before.values()) < _SPARSE_LAYER else []
    found = [cell for region in regions for cell in region]
    return [strip] if _loss(strip, before, now) > 1.5 * _loss(found, before, now) else regions


def _loss(cells: list[Cell], before: Counts, now: Counts) -> int:
    return sum(before[cell] - now.get(cell, 0) for cell in cells)


def _lost_strip(before: Counts, now: Counts) -> list[Cell]:
    """The losing cells of a straight strip that holds more of the losses than chance would put in any."""
    cells = list(before | now)
    had, has = (np.array([counts.get(cell, 0) for cell in cells]) for counts in (before, now))
    losses = np.maximum(had - has, 0).sum()
    best, strip = _STRIP_SURPRISE, []
    for direction in _DIRECTIONS:
        # The cells lie in parallel lines, and a strip runs from one that lost features to another.
        lines = np.unique((np.array(cells) - cells[0]) @ direction, return_inverse=True)[1]
        held, lost = (np.append(0, np.bincount(lines, weights).cumsum()) for weights in (had, had - has))
        losing = np.flatnonzero(np.diff(lost) > 0)
        first, last = (losing[ends] for ends in np.triu_indices(len(losing)))
        # Features that only stepped into the next line are not lost.
        wider = lost.take(last + 2, mode="clip") - lost.take(first - 1, mode="clip")
        rows, among = np.minimum(lost[last + 1] - lost[first], wider), held[last + 1] - held[first]
        for at in np.flatnonzero(rows > np.maximum(2 * HANDFUL, (_CELL_LOSS + losses / held[-1]) * among)):
            if (surprise := losses * _divergence(rows[at] / losses, among[at] / held[-1])) > best:
                inside = np.flatnonzero((lines >= first[at]) & (lines <= last[at]) & (had > has))
                best, strip = surprise, sorted(cells[one] for one in inside)
    return strip


def _divergence(found: float, expected: float) -> float:
    """Of n random draws, a share as high as `found` comes up at most once in exp(n times this)."""
    return sum(a * math.log(a / b) for a, b in ((found, expected), (1 - found, 1 - expected)) if a)


def _around(cell: Cell, reach: int) -> Iterator[Cell]:
    steps = range(-reach, reach + 1)
    return ((cell[0] + dx, cell[1] + dy) for dx in steps for dy in steps)


def _noise(before: Counts, now: Counts) -> float:
    """How much the counts vary from one file to the next, judged where there still are features."""
    pairs = [(count, now[cell]) for cell, count in before.items() if cell in now]
    if not pairs:
        return _LEAST_NOISE
    ratio = min(1.0, statistics.median(new / old for old, new in pairs))
    typical = statistics.median((new - ratio * old) ** 2 / (new + ratio * old) for old, new in pairs)
    # Small whole counts are often equal by chance, but features drawn anew also turn up in new cells.
    arrivals = sum(cell not in before for cell in now) / len(now)
    thinning = (1 - sum(new for _, new in pairs) / sum(old for old, _ in pairs)) / 2
    return min(1.0, max(_LEAST_NOISE, typical / _MEDIAN_OF_CHI_SQUARED, 2 * arrivals, thinning))


def _connected(cells: set[Cell]) -> Iterator[list[Cell]]:
    """Cells with up to one cell between them are neighbours, since a sparse layer leaves some empty."""
    while cells:
        region = [cells.pop()]
        for cell in region:
            near = cells.intersection(_around(cell, 2))
            cells -= near
            region += near
        yield sorted(region)

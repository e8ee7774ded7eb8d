"""Pair waivers with findings, one to one."""

from __future__ import annotations

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import shapely

from airflow_gpkg_quality.contract.waivers import ANY, WaivedFinding
from airflow_gpkg_quality.engine.waivers.fingerprints import Fingerprint, as_text, id_key, ids_of
from airflow_gpkg_quality.engine.waivers.outlines import keeps_within
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Shapes
from airflow_gpkg_quality.spatial.scale import MetricScale

# Two positions this close are one, so that a waiver's coordinates can be rounded.
SAME_POSITION_M = 0.01
SIZE_DIGITS, POSITION_DIGITS = 9, 12
# So that a size can be copied from a finding's message, which rounds it.
_SIZE_SLACK = 1e-6
# How far a re-export may move an edge, which changes the size of a long, thin defect.
_NOISE_M = 1e-8
_CHUNK = 10_000
# Of the findings that a waiver names and that no other has taken. Only a pile of rows on one spot has more.
_MOST_TRIED = 100


@dataclass
class Pairing:
    # The position of each covered finding, with that of the subject that covers it.
    covered: dict[int, int] = field(default_factory=dict)
    # The subjects that name a finding and do not cover it, each with why not.
    outgrown: dict[int, str] = field(default_factory=dict)


def rounded_position(coordinates: Iterable[float]) -> tuple[float, ...]:
    return tuple(float(f"{value:.{POSITION_DIGITS}g}") for value in coordinates)


def rounded_size(size: float) -> float:
    return float(f"{size:.{SIZE_DIGITS}g}")


def geometries_of(found: Sequence[Finding | Fingerprint]) -> Shapes:
    """Give each finding's own geometry, or else its point, or else None."""
    shapes: Shapes = shapely.from_wkb([one.place for one in found])
    points = [row for row, one in enumerate(found) if one.at and one.place is None]
    if points:
        shapes[points] = shapely.points([found[row].at for row in points])
    return shapes


class Matcher:
    """Pairs a rule's findings with those that are waived, in time that grows with their sum."""

    def __init__(self, subjects: Sequence[WaivedFinding], crs: Crs) -> None:
        self.subjects = subjects
        self.ids = [id_key(subject.ids) for subject in subjects]
        corners = [(one.at or one.within or (0, 0))[:2] for one in subjects]
        x, y = np.array(corners, np.float64).T
        self.points: Shapes = shapely.points(x, y)
        self.slack: Floats = np.maximum(np.abs(x), np.abs(y)) * 10.0 ** (2 - POSITION_DIGITS)
        self.in_metres = np.zeros(len(subjects))
        if any(one.at or one.within for one in subjects) and (scale := MetricScale(crs.proj)).known:
            self.in_metres += scale.at(x, y).least
            self.slack += SAME_POSITION_M / self.in_metres
        # Which of a shape's faults is named may turn on its last digits, so its sums name it too.
        self.by_sums = [one for one, subject in enumerate(subjects) if subject.sums and not subject.ids]

    def pair(
        self, findings: Iterable[Finding], describe: Callable[[list[Finding]], list[Fingerprint]]
    ) -> Pairing:
        """Pair them. `describe` makes fingerprints, only for the findings that some waiver may name."""
        named = dict(self._candidates(findings))
        if not named:
            return Pairing()
        fingerprints = describe([*named.values()])
        places, pairing = geometries_of(fingerprints), Pairing()
        bounds = shapely.bounds(places).tolist()
        # An exact match takes its finding before any looser waiver can.
        for candidates in (
            self._exact_matches(fingerprints),
            self._same_id_or_position(fingerprints, places),
            self._same_sums(fingerprints),
        ):
            used = set(pairing.covered.values())
            for subject in self._by_size():
                if subject in used:
                    continue
                for row in islice(_untaken(candidates(subject), pairing.covered), _MOST_TRIED):
                    if not self._names(subject, fingerprints[row], places[row]):
                        continue
                    if objection := self._objection(subject, fingerprints[row], bounds[row]):
                        pairing.outgrown.setdefault(subject, objection)
                    else:
                        pairing.covered[row] = subject
                        pairing.outgrown.pop(subject, None)
                        break
        positions = [*named]
        return Pairing(
            {positions[row]: subject for row, subject in pairing.covered.items()}, pairing.outgrown
        )

    def _by_size(self) -> list[int]:
        """Order the waived findings tightest first, to leave a loose one for the finding that needs it."""
        subjects = self.subjects
        return sorted(
            range(len(subjects)), key=lambda one: (_is_loose(subjects[one]), subjects[one].size or 0)
        )

    def _candidates(self, findings: Iterable[Finding]) -> Iterator[tuple[int, Finding]]:
        named = set(self.ids) - {()}
        placed = [one for one, subject in enumerate(self.subjects) if subject.at and not subject.ids]
        nameless = any(not (subject.at or subject.ids) for subject in self.subjects)
        x, y = shapely.get_coordinates(self.points[placed]).T
        slack = self.slack[placed]
        spots = np.unique(np.c_[x - slack, y - slack, x + slack, y + slack], axis=0)
        tree, remaining = shapely.STRtree(shapely.box(*spots.T)), enumerate(findings)
        while chunk := list(islice(remaining, _CHUNK)):
            near = set(tree.query(geometries_of([one for _, one in chunk]))[0].tolist()) if placed else set()
            for row, (position, finding) in enumerate(chunk):
                ids = ids_of(finding)
                if row in near or ids in named or (nameless and not finding.at) or self.by_sums:
                    yield position, finding

    def _exact_matches(self, fingerprints: list[Fingerprint]) -> Callable[[int], list[int]]:
        def key(one: WaivedFinding | Fingerprint, ids: tuple[str, ...]) -> Hashable:
            name = rounded_position(one.at) if one.at and (one.size is not None or not ids) else ids
            return name, one.row, one.size and rounded_size(one.size), one.value, one.shape, one.found

        rows = _grouped(key(seen, seen.ids) for seen in fingerprints)
        return lambda subject: rows.get(key(self.subjects[subject], self.ids[subject]), [])

    def _same_id_or_position(
        self, fingerprints: list[Fingerprint], places: Shapes
    ) -> Callable[[int], list[int]]:
        by_ids = _grouped(seen.ids for seen in fingerprints)
        by_row = _grouped(None if seen.at else seen.row or "" for seen in fingerprints)
        # A feature's middle names its finding too, and need not lie in the part that offends.
        spots = np.r_[places, geometries_of([seen._replace(place=None) for seen in fingerprints])]
        tree, by_place = shapely.STRtree(spots), {}

        def candidates(position: int) -> list[int]:
            subject, point = self.subjects[position], self.points[position]
            if subject.ids:
                return by_ids.get(self.ids[position], [])
            if subject.at is None:
                return by_row.get(subject.row or "", [])
            if subject.at not in by_place:
                near = tree.query(point, "dwithin", self.slack[position])
                near = near[np.argsort(-shapely.distance(point, spots[near]))]
                by_place[subject.at] = (near % len(fingerprints)).tolist()
            found: list[int] = by_place[subject.at]
            return found

        return candidates

    def _same_sums(self, fingerprints: list[Fingerprint]) -> Callable[[int], list[int]]:
        ranked = sorted((seen.sums.values[0], row) for row, seen in enumerate(fingerprints) if seen.sums)
        reach = max((seen.sums.tolerance for seen in fingerprints if seen.sums), default=0)

        def candidates(position: int) -> list[int]:
            if not (sums := self.subjects[position].sums):
                return []
            start, end = (bisect(ranked, (sums[0] + side, 0)) for side in (-reach, reach))
            return [row for _, row in ranked[start : min(end, start + _MOST_TRIED)]]

        return candidates

    def _names(self, position: int, seen: Fingerprint, place: Any) -> bool:
        subject = self.subjects[position]
        if (subject.ids and self.ids[position] != seen.ids) or subject.row not in (None, seen.row):
            return False
        if subject.at is None or _has_same_sums(subject, seen):
            return True
        slack = self.slack[position]
        if seen.at and math.dist(subject.at, seen.at) <= slack:
            return True
        return seen.place is not None and bool(shapely.dwithin(place, self.points[position], slack))

    def _objection(self, position: int, seen: Fingerprint, bounds: list[float]) -> str | None:
        """Say why a waiver does not cover a finding that it names, or return None if it does."""
        subject, slack = self.subjects[position], self.slack[position]
        if seen.size is not None:
            size = rounded_size(seen.size)
            if subject.size is None:
                return f"it needs size: {size!r}, so that growth can be seen"
            length = shapely.from_wkb(seen.place).length if seen.place and size > subject.size else 0
            if size > subject.size * (1 + _SIZE_SLACK) + _NOISE_M * length * self.in_metres[position]:
                return f"it has grown from size {subject.size!r} to {size!r}"
        if (box := subject.within) and not (
            min(bounds[0] - box[0], bounds[1] - box[1], box[2] - bounds[2], box[3] - bounds[3]) >= -slack
        ):
            return "it has spread beyond the box that within gives"
        if subject.outline and not keeps_within(seen.place, subject.outline, slack):
            return "it has spread beyond its outline"
        if subject.unshown not in (None, ANY, seen.unshown) and subject.found != ANY:
            return "something has changed that its message leaves out"
        for key in ("value", "shape", "found"):
            accepted, now = getattr(subject, key), getattr(seen, key)
            if key == "shape" and _has_same_sums(subject, seen):
                continue
            if accepted is None and now is not None:
                return f"it needs {key}: {now!r}, so that a change can be seen"
            if accepted not in (ANY, now) and (now is None or as_text(accepted) != now):
                return f"its {key} has changed from {accepted!r} to {'nothing' if now is None else repr(now)}"
        return None


def _has_same_sums(subject: WaivedFinding, seen: Fingerprint) -> bool:
    return bool(subject.sums and seen.sums and seen.sums.match(subject.sums))


def _is_loose(subject: WaivedFinding) -> bool:
    return ANY in (subject.value, subject.shape, subject.found)


def _grouped(keys: Iterable[Hashable]) -> dict[Hashable, list[int]]:
    groups = defaultdict(list)
    for row, key in enumerate(keys):
        groups[key].append(row)
    return groups


def _untaken(rows: list[int], taken: dict[int, int]) -> Iterator[int]:
    """Give the rows not yet taken, last first. Taken ones are dropped, to keep later walks short."""
    while rows and rows[-1] in taken:
        rows.pop()
    return (row for row in reversed(rows) if row not in taken)

"""Relations between polygons and the points that lie properly inside them, clear of their outlines."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.rules.base import Tally
from airflow_gpkg_quality.rules.layer import between
from airflow_gpkg_quality.rules.relations.other_shapes import with_valid_polygons
from airflow_gpkg_quality.rules.relations.relation import Relation, chosen_paths, passed_over
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.areas import Areas
from airflow_gpkg_quality.spatial.coverage.arcs import with_arcs_followed

T = TypeVar("T")


class _Containment(Relation[T]):
    def _offenders(self, counts: Ints) -> Ints:
        low, high = self.setting.count or (1, None)
        return np.flatnonzero((counts < (low or 0)) | (counts > (np.inf if high is None else high)))

    def _in_words(self, count: int) -> str:
        found = f"{count or 'none'} of {self.rows.layer.name}"
        return f"{found}, and not {between(*self.setting.count)}" if self.setting.count else found


class Inside(_Containment[Areas]):
    """Each point lies properly inside a polygon of the other layer, or inside as many as `count` says."""

    looks_at = "points"

    def fetch(self) -> Areas:
        geometries = self.their_geometries()
        self.their_paths(geometries, "polygons")
        areas = Areas(with_valid_polygons(geometries), self.scale)
        areas.index.built()
        return areas

    def measure(self, batch: Batch) -> Tally:
        points, areas = chosen_paths(batch.geometries, self.setting.part, self.looks_at), self.fetched
        ours, theirs = areas.index.meeting(boxes.around(points.x, points.y))
        if comparable := self.comparable(batch.fids, self.our_keys(batch)):
            ours, theirs = np.array([ours, theirs])[:, comparable(points.rows[ours], theirs)]
        held = areas.properly_hold(theirs, points.x[ours], points.y[ours], self.metres)
        counts = np.bincount(ours[held], minlength=len(points.x))
        offenders = self._offenders(counts)
        rows, firsts = np.unique(points.rows[offenders], return_index=True)
        messages = (
            f"it lies properly inside {self._in_words(one)}" for one in counts[offenders[firsts]].tolist()
        )
        details = passed_over(batch.geometries, points)
        return Tally(len(points.first_rings), batch.findings(rows, messages), details=details)


class Contains(_Containment[tuple[Vertices, boxes.BoxIndex]]):
    """Each polygon properly contains a point of the other layer, or as many as `count` says."""

    looks_at = "polygons"

    def fetch(self) -> tuple[Vertices, boxes.BoxIndex]:
        points = self.their_paths(self.their_geometries(), "points")
        return points, boxes.BoxIndex(boxes.around(points.x, points.y)).built()

    def measure(self, batch: Batch) -> Tally:
        geometries, (points, index) = with_arcs_followed(batch.geometries, self.scale), self.fetched
        rings, areas = (
            chosen_paths(geometries, None, self.looks_at),
            Areas(with_valid_polygons(geometries), self.scale),
        )
        ours, theirs = index.meeting(areas.index.boxes)
        if comparable := self.comparable(batch.fids, self.our_keys(batch)):
            ours, theirs = np.array([ours, theirs])[:, comparable(ours, points.rows[theirs])]
        held = areas.properly_hold(ours, points.x[theirs], points.y[theirs], self.metres)
        rows = rings.rows[rings.first_rings]
        counts = np.bincount(ours[held], minlength=len(batch))[rows]
        offenders = self._offenders(counts)
        messages = (f"it properly contains {self._in_words(one)}" for one in counts[offenders].tolist())
        return Tally(
            len(rows), batch.findings(rows[offenders], messages), details=passed_over(geometries, rings)
        )

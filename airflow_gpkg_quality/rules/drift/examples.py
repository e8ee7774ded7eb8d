"""Findings that show single features of a comparison, with their ids and their old and new values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from airflow_gpkg_quality.comparison.changes import LayerChanges, spread_over
from airflow_gpkg_quality.comparison.fingerprints import Fingerprints
from airflow_gpkg_quality.comparison.rows import LayerRows
from airflow_gpkg_quality.findings import BusinessId, Finding, Severity, show
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.results import ChangedColumn, ChangedFeature, ChangedValue, ChangeSummary

Point = tuple[float, float]
# What a report keeps of a layer's changes.
_PLACES, _COLUMNS_WITH_EXAMPLES, _EXAMPLES = 300, 20, 3


@dataclass(frozen=True)
class Examples:
    changes: LayerChanges
    # Reads the published layer. Without it, a finding has no old value, and a lost feature no id or shape.
    published: LayerRows | None

    def of_rows(self, rows: Ints, messages: list[str], severity: Severity | None) -> list[Finding]:
        """Return a finding for each of those rows of the delivery."""
        fids = self.changes.new.fids[rows]
        ids, places = self._ids(self.changes.rows, fids), _places(self.changes.new, rows)
        facts = zip(messages, fids.tolist(), ids, places, strict=True)
        return [Finding(message, fid, id_, at, severity=severity) for message, fid, id_, at in facts]

    def of_edits(self, column: str, pairs: Ints, severity: Severity | None) -> list[Finding]:
        """Return a finding for each pair, with the column's old and new value."""
        old, new = self._values(column, pairs)
        was = [f" was {show(value)} and" for value in old] if old else [""] * len(new)
        messages = [f"{column}{before} is now {show(value)}" for before, value in zip(was, new, strict=True)]
        return self.of_rows(self.changes.new_rows[pairs], messages, severity)

    def of_reshaped(self, pairs: Ints, severity: Severity | None) -> list[Finding]:
        """Return a finding for each pair, with its old and new place."""
        changes, rows = self.changes, self.changes.new_rows[pairs]
        before, after = _places(changes.old, changes.old_rows[pairs]), _places(changes.new, rows)
        messages = [
            "its geometry changed" if old == new else f"it was at {old} and is now at {new}"
            for old, new in zip(map(_in_words, before), map(_in_words, after), strict=True)
        ]
        return self.of_rows(rows, messages, severity)

    def of_lost(self, rows: Ints, severity: Severity | None, column: str | None = None) -> list[Finding]:
        """Return a finding at its old place for each of those published rows, with its value in `column`."""
        changes, published, fids = self.changes, self.published, self.changes.old.fids[rows]
        notes = [""] * len(rows)
        if column and published:
            notes = [f"; its {column} was {show(one)}" for one in published.cells([column], fids)[0]]
        shapes = published.shapes(fids) if published and changes.has_places else {}
        facts = zip(fids.tolist(), self._ids(published, fids), self._old_places(rows), notes, strict=True)
        findings = []
        for fid, id_, at, note in facts:
            name = (
                f"the published feature with fid {fid}" if id_ is None else f"{changes.key_name} {show(id_)}"
            )
            findings.append(
                Finding(f"{name} is gone{note}", None, id_, at, shapes.get(fid), severity=severity)
            )
        return findings

    def summary(self, edited: int, moved: Ints, columns: dict[str, tuple[int, Ints]]) -> ChangeSummary:
        """Return what a report shows. `columns` has the count and some pairs of each column that changed."""
        changes = self.changes
        came, went, moves = (spread_over(rows, _PLACES) for rows in (changes.added, changes.removed, moved))
        old_ids = self._ids(self.published, changes.old.fids[went])
        ranked = sorted(columns.items(), key=lambda item: -item[1][0])
        return ChangeSummary(
            matched_by=changes.key_name,
            before=changes.old.count,
            after=changes.new.count,
            came=len(changes.added),
            went=len(changes.removed),
            changed=edited,
            reshaped=len(changes.reshaped),
            moved=len(moved),
            came_at=self._features(came, [None] * len(came)),
            went_at=tuple(
                ChangedFeature(id=id_, was_at=at)
                for id_, at in zip(old_ids, self._old_places(went), strict=True)
            ),
            moved_at=self._features(changes.new_rows[moves], self._old_places(changes.old_rows[moves])),
            columns=tuple(
                ChangedColumn(
                    name=name,
                    changed=count,
                    share=count / changes.paired,
                    examples=self._edits(name, spread_over(pairs, _EXAMPLES))
                    if rank < _COLUMNS_WITH_EXAMPLES
                    else (),
                )
                for rank, (name, (count, pairs)) in enumerate(ranked)
            ),
        )

    def _features(self, rows: Ints, old_places: list[Point | None]) -> tuple[ChangedFeature, ...]:
        found = zip(self.of_rows(rows, [""] * len(rows), None), old_places, strict=True)
        return tuple(
            ChangedFeature(fid=one.fid, id=one.id, at=one.at, was_at=was_at) for one, was_at in found
        )

    def _edits(self, column: str, pairs: Ints) -> tuple[ChangedValue, ...]:
        old, new = self._values(column, pairs)
        features = self.of_rows(self.changes.new_rows[pairs], [""] * len(pairs), None)
        return tuple(
            ChangedValue(fid=one.fid, id=one.id, old=show(old[at]) if old else None, new=show(new[at]))
            for at, one in enumerate(features)
        )

    def _values(self, column: str, pairs: Ints) -> tuple[list[Any] | None, list[Any]]:
        changes, published = self.changes, self.published
        old = published.cells([column], changes.old.fids[changes.old_rows[pairs]])[0] if published else None
        return old, changes.rows.cells([column], changes.new.fids[changes.new_rows[pairs]])[0]

    def _ids(self, rows: LayerRows | None, fids: Ints) -> list[BusinessId]:
        changes = self.changes
        is_fid = not changes.id_columns and any(map(changes.new.is_fid, changes.key))
        return rows.ids(changes.key, fids) if rows and not is_fid else [None] * len(fids)

    def _old_places(self, rows: Ints) -> list[Point | None]:
        """Return places in the published layer, unless a map of the delivery cannot show them."""
        return _places(self.changes.old, rows) if self.changes.has_places else [None] * len(rows)


def _places(layer: Fingerprints, rows: Ints) -> list[Point | None]:
    if not (layer.has_geometry and len(rows)):
        return [None] * len(rows)
    points = np.column_stack(layer.centres(rows))
    known = (np.isfinite(points[:, 0]) & np.isfinite(points[:, 1])).tolist()
    return [(x, y) if is_known else None for (x, y), is_known in zip(points.tolist(), known, strict=True)]


def _in_words(place: Point | None) -> str:
    return "no place" if place is None else f"({place[0]:.8g}, {place[1]:.8g})"

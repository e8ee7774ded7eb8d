"""The R-tree against the coordinates, both ways."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from airflow_gpkg_quality.contract.setting import Options
from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.identifiers import fold, quote
from airflow_gpkg_quality.geopackage.rtree import Boxes, BrokenIndexError, Entries, read_entries
from airflow_gpkg_quality.geopackage.schema import Schema
from airflow_gpkg_quality.rules.base import Aggregator, NotApplicable, Scan, Tally, Target, WaivedBy
from airflow_gpkg_quality.rules.geometry.base import GeometryRule, PackedFids, chord_slack, show_box
from airflow_gpkg_quality.rules.geometry.index_triggers import mishandled_edits

_COLUMNS = ["id", "minx", "maxx", "miny", "maxy"]
# GeoPackage 1.4 replaced update1 with update6 and update7, and update3 with update5.
_TRIGGERS = {
    **{name: (name,) for name in ("insert", "update2", "update4", "delete")},
    "update1": ("update6", "update7"),
    "update3": ("update5",),
}
_SUMMARIES = {
    "missing": "{:,} of {:,} geometries are missing from the spatial index",
    "misplaced": "{:,} of {:,} geometries are in the wrong place in the spatial index",
    "bulging": "{:,} of {:,} geometries have an arc that bulges out of its box in the spatial index",
    "surplus": "{:,} of the spatial index's entries have no geometry",
}
_NO_ROW = "the index has an entry, but no row has a geometry under this fid"


class _Rows(NamedTuple):
    """The rows of a batch that are neither NULL nor EMPTY."""

    fids: PackedFids
    # Four rows in the R-tree's order and precision. NaN where an entry can be neither asked for nor refused.
    boxes: Boxes


def _as_boxes(bounds: Floats) -> Boxes:
    with np.errstate(all="ignore"):
        boxes = bounds.T[[0, 2, 1, 3]].astype(np.float32)
    boxes[:, ~np.isfinite(boxes).all(axis=0)] = np.nan
    return boxes


def index_boxes(geometries: Geometries) -> Boxes:
    """What an R-tree's box must contain: four rows of min x, max x, min y and max y, NaN if unknown."""
    if not geometries.curved.any():
        return _as_boxes(geometries.bounds)
    with np.errstate(all="ignore"):
        return _as_boxes(geometries.bounds + chord_slack(geometries)[:, None] * [1, 1, -1, -1])


def _look_up(entries: Entries, fids: Ints, boxes: Boxes) -> tuple[Ints, Bools, Bools]:
    """The positions of the entries that the rows have; which rows lack one; which lie outside theirs."""
    needed = ~np.isnan(boxes[0])
    if not len(entries.ids) or not len(fids):
        return np.empty(0, np.int64), needed, np.zeros_like(needed)
    positions = (np.arange(len(fids)) + entries.ids.searchsorted(fids[0])).clip(max=len(entries.ids) - 1)
    found = entries.ids[positions] == fids
    if not found.all():  # The first guess is that the rows have the next entries in turn.
        positions = entries.ids.searchsorted(fids).clip(max=len(entries.ids) - 1)
        found = entries.ids[positions] == fids
    held = entries.boxes_at(positions).T
    holds = (held[0] <= boxes[0]) & (held[1] >= boxes[1]) & (held[2] <= boxes[2]) & (held[3] >= boxes[3])
    return positions[found], needed & ~found, needed & found & ~holds


class SpatialIndex(GeometryRule, Aggregator[_Rows, Tally]):
    """The R-tree is sound, has its triggers, and finds every feature where its coordinates are."""

    id = "geometry.spatial_index"
    about_storage = True
    waived_by = WaivedBy.VALUE
    expectation = "The spatial index finds every feature"
    offence = "are not found through the spatial index"

    def __init__(self, target: Target, options: Options | None = None) -> None:
        super().__init__(target, options)
        self.aggregators = (self,) if target.layer.rtree and not target.layer.is_view else ()
        self.prefetch = self._entries

    def _entries(self, scan: Scan) -> Entries:
        index = str(self.target.layer.rtree)
        return read_entries(scan.connection, index, nodes_only=self.target.scope == "sampled")

    def measure(self, batch: Batch) -> _Rows:
        geometries = batch.geometries
        fids, boxes = batch.fids, index_boxes(geometries)
        if (blank := geometries.null | geometries.empty).any():
            fids, boxes = fids[~blank], boxes[:, ~blank]
        return _Rows(PackedFids(fids), boxes)

    def evaluate(self, scan: Scan) -> Tally:
        if self.aggregators:
            return scan.merged(self)
        if self.target.layer.is_view:
            raise NotApplicable("a view needs no spatial index")
        if self._is_registered(scan):
            return _failed("gpkg_extensions lists a spatial index for the layer, but its table is missing")
        return _failed("the layer has no spatial index", Severity.ERROR if self.stated else Severity.WARNING)

    def _is_registered(self, scan: Scan) -> bool:
        # All columns, since a registry that lacks some is for file.conformance to report.
        names = {fold(self.target.layer.name), fold(self.declared.name), "gpkg_rtree_index"}
        rows = (row.values() for row in Schema(scan.connection).optional_rows("gpkg_extensions"))
        return any(names <= {fold(str(cell)) for cell in row} for row in rows if "gpkg_rtree_index" in row)

    def merge(self, partials: list[_Rows], scan: Scan) -> Tally:
        index = self.target.layer.rtree
        assert index is not None
        sampled = self.target.scope == "sampled"
        try:
            entries = scan.prefetched.get(self) or self._entries(scan)
        except BrokenIndexError as error:
            return _failed(f"the spatial index {index!r} is broken: {error}")
        columns = [fold(row[1]) for row in scan.connection.execute(f"PRAGMA table_info({quote(index)})")]
        if columns != _COLUMNS:
            return _failed(f"the spatial index has the columns {columns}, not {_COLUMNS}")

        used = np.zeros(len(entries.ids), dtype=bool)
        offenders = []
        for packed, boxes in partials:
            fids = packed.unpack()
            positions, missing, misplaced = _look_up(entries, fids, boxes)
            used[positions] = True
            offenders.append(fids[missing | misplaced])
        # Only a scan of every row shows that an entry has none.
        surplus = entries.ids[~used] if self.target.scope == "full" else entries.ids[:0]
        orphans = (Finding(_NO_ROW, int(fid), severity=Severity.WARNING) for fid in surplus)
        rows = sum(boxes.shape[1] for _, boxes in partials)
        counts = dict.fromkeys(_SUMMARIES, 0) | {"surplus": len(surplus)}
        tally = Tally(rows + len(surplus), orphans, absolute=bool(entries.damage))
        wanted = np.concatenate([*offenders, np.empty(0, np.int64)])
        for batch in self.target.batches(fids=wanted, where=[self.options.where]):
            for kind, findings in _not_found(batch, entries).items():
                counts[kind] += len(findings)
                tally.findings.extend(findings)
        others = list(self._other_faults(index, entries))
        tally.findings.extend(others)
        tally.details.update(counts, **({"structure": "nodes only"} if sampled else {}))
        summaries = [_SUMMARIES[kind].format(count, rows) for kind, count in counts.items() if count]
        tally.message = "; ".join([*summaries, *(finding.message for finding in others)]) or None
        return tally

    def _other_faults(self, index: str, entries: Entries) -> Iterator[Finding]:
        if entries.damage:
            yield Finding(f"the index fails SQLite's rtreecheck(): {entries.damage[0]}")
        triggers = self.target.package.catalogue.triggers
        lacking = [
            name
            for name, successors in _TRIGGERS.items()
            if fold(f"{index}_{name}") not in triggers
            and not all(fold(f"{index}_{successor}") in triggers for successor in successors)
        ]
        if lacking:
            message = (
                f"edits will not reach the index, which lacks these triggers: {', '.join(sorted(lacking))}"
            )
            yield Finding(message, severity=Severity.WARNING)
        elif mishandled := mishandled_edits(self.target.layer, triggers):
            message = f"the index's triggers have the right names, but mishandle {', '.join(mishandled)}"
            yield Finding(message, severity=Severity.WARNING)


def _not_found(batch: Batch, entries: Entries) -> dict[str, list[Finding]]:
    geometries = batch.geometries
    _, missing, misplaced = _look_up(entries, batch.fids, index_boxes(geometries))
    # Some writers box an arc by its three points. Only a query that meets nothing but the bulge misses it.
    _, _, astray = _look_up(entries, batch.fids, _as_boxes(geometries.stored_bounds))

    def describe(offends: Bools, severity: Severity | None) -> list[Finding]:
        rows = np.flatnonzero(offends)
        held = entries.boxes_at(entries.ids.searchsorted(batch.fids[rows]))[:, [0, 2, 1, 3]]
        messages = (
            f"the index has it at {show_box(box)}, but it lies at {show_box(bounds)}"
            for box, bounds in zip(held.tolist(), geometries.bounds[rows].tolist(), strict=True)
        )
        return batch.findings(rows, messages, severity)

    return {
        "missing": batch.findings(np.flatnonzero(missing), "the index has no entry for it"),
        "misplaced": describe(misplaced & astray, None),
        "bulging": describe(misplaced & ~astray, Severity.WARNING),
    }


def _failed(message: str, severity: Severity | None = None) -> Tally:
    return Tally(1, [Finding(message, severity=severity)], message=message, absolute=True)

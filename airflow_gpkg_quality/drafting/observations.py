"""What a file holds, measured without judging it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.catalogue import Column, Layer
from airflow_gpkg_quality.geopackage.geometry import TYPE_NAMES, Geometries, Kind
from airflow_gpkg_quality.geopackage.geometry.mixing import hash_columns
from airflow_gpkg_quality.geopackage.values import Values

_MOST_CODES = 30
_MOST_TEXTS = 200
_CENTRES_A_BATCH = 200


@dataclass
class ColumnFacts:
    """Counts and extremes of one column's values, which can be merged across batches and files."""

    column: Column
    rows: int = 0
    nulls: int = 0
    # The extremes of the numbers, or of the instants in a date column.
    lowest: Any = None
    highest: Any = None
    total: float = 0
    # How many values those leave out: infinite, or not of the column's type.
    unusable: int = 0
    # How often each value occurs, while there are few.
    codes: Counter[object] | None = field(default_factory=Counter)
    # Hashes of the values, while they may yet turn out to be unique or nearly so.
    hashes: list[NDArray[np.int64]] | None = field(default_factory=list)
    # How many values repeat an earlier one, if few do.
    repeats: int | None = None
    has_fractions: bool = False
    # Some of the text values, from all through the layer, while there are hashes.
    texts: list[str] = field(default_factory=list)

    def observe(self, values: Values) -> None:
        present, kind = values.present, self.column.type
        self.rows += len(values.stored)
        self.nulls += len(values.stored) - len(present)
        if kind in ("date", "datetime"):
            self._extend_range(instants := [instant for instant in values.instants if instant])
            self.unusable += len(present) - len(instants)
        elif kind in ("integer", "real"):
            numbers = present
            if not (values.kinds <= {int, float} and math.isfinite(sum(present))):
                numbers = [value for value in present if type(value) in (int, float) and math.isfinite(value)]
            self._extend_range(numbers)
            self.total += sum(numbers)
            self.unusable += len(present) - len(numbers)
            self.has_fractions |= float in values.kinds and any(number % 1 for number in numbers)
        if kind not in ("integer", "real", "text", "boolean") or self.has_fractions:
            self.codes = self.hashes = None
        elif self.codes is not None or self.hashes is not None:
            self._count_values(present)

    def _count_values(self, present: Sequence[Any]) -> None:
        few = len(set(present[:_MOST_TEXTS])) <= _MOST_CODES
        if few and len(counts := Counter(present)) < 0.95 * len(present):
            self._add_codes(counts)
            self.hashes = None
        else:
            hashes = np.sort(np.fromiter(map(hash, present), np.int64, len(present)))
            repeats = np.count_nonzero(hashes[1:] == hashes[:-1])
            self._add_codes(Counter(present) if len(present) - repeats <= _MOST_CODES else None)
            self._add_hashes([hashes] if repeats <= 0.05 * len(present) else None)
            self._add_texts([value for value in _spread(present) if type(value) is str])

    def merge(self, other: ColumnFacts) -> None:
        self.rows, self.nulls = self.rows + other.rows, self.nulls + other.nulls
        self.total, self.unusable = self.total + other.total, self.unusable + other.unusable
        self._extend_range([end for end in (other.lowest, other.highest) if end is not None])
        self._add_codes(other.codes)
        self._add_hashes(other.hashes)
        self._add_texts(other.texts)
        self.has_fractions |= other.has_fractions

    def count_repeats(self) -> None:
        if self.hashes:
            ordered = np.sort(np.concatenate(self.hashes))
            self.repeats = int((ordered[1:] == ordered[:-1]).sum())
        self.hashes = None

    def _extend_range(self, values: Any) -> None:
        if values:
            known = [] if self.lowest is None else [self.lowest, self.highest]
            self.lowest, self.highest = min([min(values), *known]), max([max(values), *known])

    def _add_codes(self, codes: Counter[object] | None) -> None:
        merged = None if self.codes is None or codes is None else self.codes + codes
        self.codes = merged if merged is not None and len(merged) <= _MOST_CODES else None

    def _add_hashes(self, hashes: list[NDArray[np.int64]] | None) -> None:
        self.hashes = None if self.hashes is None or hashes is None else self.hashes + hashes

    def _add_texts(self, texts: list[str]) -> None:
        self.texts = _spread(self.texts + texts)


def _spread(values: Sequence[Any]) -> list[Any]:
    return list(values[:: 1 + len(values) // _MOST_TEXTS])


@dataclass
class GeometryFacts:
    """Types, sizes and extent of a layer's geometries, which can be merged across batches and files."""

    absent: int = 0
    vertices: int = 0
    area: float = 0
    types: Counter[str] = field(default_factory=Counter)
    dimensions: Counter[str] = field(default_factory=Counter)
    boxes: list[NDArray[np.float64]] = field(default_factory=list)
    centres: list[NDArray[np.float64]] = field(default_factory=list)
    # Hashes of polygon vertices and line ends, thinned by value so that neighbours keep the same ones.
    corners: list[NDArray[np.uint64]] = field(default_factory=list)

    def observe(self, geometries: Geometries, thinning: int) -> None:
        rows = np.flatnonzero(geometries.present)
        self.absent += len(geometries) - len(rows)
        for code, count in zip(*np.unique(geometries.types[rows], return_counts=True), strict=True):
            self.types[TYPE_NAMES[code]] += int(count)
        counts = np.bincount(geometries.has_z[rows] + 2 * geometries.has_m[rows], minlength=4)
        self.dimensions += Counter(dict(zip(("XY", "XYZ", "XYM", "XYZM"), counts.tolist(), strict=True)))
        rows = np.flatnonzero(np.isfinite(geometries.bounds).all(axis=1))
        if not len(rows):
            return
        bounds, vertices = geometries.bounds[rows], geometries.vertices
        self.boxes.append(np.concatenate([bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)]))
        self.centres.append(geometries.centres[rows[:: -(-len(rows) // _CENTRES_A_BATCH)]])
        self.vertices += len(vertices.x)
        self.area += float(geometries.areas[rows].sum())
        starts, ends = vertices.offsets[:-1], vertices.offsets[1:] - 1
        is_line, filled = vertices.kinds == Kind.LINE, vertices.counts > 0
        is_corner = np.repeat(~is_line, vertices.counts)
        is_corner[starts[filled]] = True
        is_corner[ends[filled]] = is_line[filled]  # A ring's last vertex only repeats its first.
        mixed = hash_columns(vertices.x, vertices.y)
        self.corners.append(mixed[is_corner & (mixed <= np.uint64((2**64 - 1) // thinning))])

    def merge(self, other: GeometryFacts) -> None:
        self.absent, self.vertices = self.absent + other.absent, self.vertices + other.vertices
        self.types, self.dimensions = self.types + other.types, self.dimensions + other.dimensions
        self.boxes, self.centres = self.boxes + other.boxes, self.centres + other.centres
        self.corners, self.area = self.corners + other.corners, self.area + other.area

    @property
    def extent(self) -> list[float] | None:
        boxes = np.array(self.boxes)
        return (
            [*boxes[:, :2].min(axis=0).tolist(), *boxes[:, 2:].max(axis=0).tolist()] if self.boxes else None
        )

    @property
    def shared_corners(self) -> float:
        """The share of corners that another feature has too."""
        _, counts = np.unique(np.concatenate([np.empty(0, np.uint64), *self.corners]), return_counts=True)
        return float(counts[counts > 1].sum() / max(counts.sum(), 1))


class LayerFacts:
    """What was observed of one layer's rows, columns and geometries."""

    def __init__(self, layer: Layer) -> None:
        self.layer, self.rows, self.file_bytes = layer, 0, 0
        columns = () if layer.is_tiles else layer.columns
        self.columns = {c.name: ColumnFacts(c) for c in columns if c.name != layer.fid_column}
        self.geometry = GeometryFacts()

    @classmethod
    def of(cls, batch: Batch, thinning: int) -> LayerFacts:
        facts = cls(batch.layer)
        facts.rows = len(batch)
        for name, column in facts.columns.items():
            column.observe(batch.values(name))
        if batch.layer.geometry:
            facts.geometry.observe(batch.geometries, thinning)
        return facts

    def merge(self, other: LayerFacts) -> None:
        self.rows += other.rows
        self.geometry.merge(other.geometry)
        for name, facts in self.columns.items():
            facts.merge(other.columns[name])

    def as_json(self) -> dict[str, Any]:
        geometry, layer = self.geometry, self.layer
        described: dict[str, Any] = {"data_type": layer.data_type, "rows": self.rows}
        if layer.geometry:
            described |= {
                "crs": str(layer.crs),
                "declared_type": layer.geometry.type_name,
                "stored_types": dict(geometry.types),
                "dimensions": dict(geometry.dimensions),
                "without_geometry": geometry.absent,
                "vertices": geometry.vertices,
                "extent": geometry.extent,
            }
        return described | {"columns": {name: _column_json(facts) for name, facts in self.columns.items()}}


def _column_json(facts: ColumnFacts) -> dict[str, Any]:
    described: dict[str, Any] = {"type": facts.column.declared, "nulls": facts.nulls}
    for name, end in (("min", facts.lowest), ("max", facts.highest)):
        if end is not None:
            described[name] = end.isoformat() if isinstance(end, datetime) else end
    if facts.repeats is not None:
        described["distinct"] = facts.rows - facts.nulls - facts.repeats
    elif facts.codes:
        described["values"] = {str(value): count for value, count in facts.codes.most_common()}
    return described

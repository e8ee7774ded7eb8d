"""A few business ids with their places. It stands in for fingerprints where a manifest is all there is."""

from __future__ import annotations

import zlib
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry.mixing import splitmix
from airflow_gpkg_quality.geopackage.values import Values
from airflow_gpkg_quality.rules.base import Aggregator, NotApplicable, Scan
from airflow_gpkg_quality.rules.drift.packing import pack, unpack

SAMPLED_IDS = 64
_ENTRY = np.dtype([("hash", "<u8"), ("x", "<f8"), ("y", "<f8"), ("width", "<f4"), ("height", "<f4")])
Sample = NDArray[np.void]


def _number(value: object) -> int:
    if isinstance(value, int | float) and abs(value) < 2**63 and value == int(value):
        return int(value)
    return zlib.crc32(value if isinstance(value, bytes) else str(value).encode(errors="replace"))


def _numbers(values: Values) -> NDArray[np.int64]:
    """Return `_number` of each, with quick ways for the usual columns."""
    ids = values.present
    if values.kinds == {int}:
        return values.integers
    if values.kinds == {str}:
        with suppress(UnicodeEncodeError):
            return np.fromiter(map(zlib.crc32, map(str.encode, ids)), np.int64, len(ids))
    return np.fromiter(map(_number, ids), np.int64, len(ids))


def _lowest(entries: Sample) -> Sample:
    """Return the lowest hashes, once each. An id that repeats keeps its westernmost place."""
    entries = entries[np.lexsort([entries[name] for name in reversed(_ENTRY.names or ())])]
    return entries[np.unique(entries["hash"], return_index=True)[1][:SAMPLED_IDS]]


def _rows_of_lowest(hashes: NDArray[np.uint64]) -> NDArray[np.intp]:
    # Unless ids repeat, the lowest are all in a small part of the range, and only that need be sorted.
    for bound in (2**65 * SAMPLED_IDS // max(len(hashes), 1), 2**64):
        lowest = sorted(set(hashes[hashes <= min(bound, 2**64 - 1)].tolist()))[:SAMPLED_IDS]
        if len(lowest) == SAMPLED_IDS:
            break
    return np.flatnonzero(hashes <= max(lowest, default=0))


class IdAggregator(Aggregator[Sample, JsonValue]):
    """The ids with the lowest hashes: a fair sample, and one that the order of the rows cannot change."""

    def __init__(self, column: str) -> None:
        self.column = column

    def measure(self, batch: Batch) -> Sample:
        values = batch.id_values
        hashes = splitmix(_numbers(values))
        chosen = _rows_of_lowest(hashes)
        bounds = batch.geometries.bounds[values.rows[chosen]] if batch.layer.geometry else np.nan
        bounds = np.broadcast_to(bounds, (len(chosen), 4))
        entries = np.empty(len(chosen), _ENTRY)
        entries["hash"], (entries["x"], entries["y"]) = hashes[chosen], bounds[:, :2].T
        with np.errstate(all="ignore"):
            entries["width"], entries["height"] = (bounds[:, 2:] - bounds[:, :2]).T
        return _lowest(entries) if len(entries) > SAMPLED_IDS else entries

    def merge(self, partials: list[Sample], scan: Scan) -> JsonValue:
        return {
            "column": self.column,
            "sample": pack(_lowest(np.concatenate([np.empty(0, _ENTRY), *partials]))),
        }


def comparable_samples(stored_now: Any, stored_before: Any) -> tuple[Sample, Sample]:
    """Return the two samples as far as both reach, since a full one ends at its highest hash."""
    if stored_now["column"].casefold() != stored_before["column"].casefold():
        raise NotApplicable(f"the published file's ids were taken from {stored_before['column']}")
    now, before = (unpack(one["sample"], _ENTRY) for one in (stored_now, stored_before))
    reach = min((one["hash"][-1] for one in (now, before) if len(one) == SAMPLED_IDS), default=2**64 - 1)
    return now[now["hash"] <= reach], before[before["hash"] <= reach]

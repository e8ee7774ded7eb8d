"""A small sample of business ids with their places, which is much the same in every delivery."""

from __future__ import annotations

import statistics
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from airflow_gpkg_quality.contract.drift import IdentityLimit
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.rules.base import Aggregator, NotApplicable, Scan, Tally, Target
from airflow_gpkg_quality.rules.drift.bands import percent
from airflow_gpkg_quality.rules.drift.base import HANDFUL, LayerDriftRule, Versions
from airflow_gpkg_quality.rules.drift.distance import Ruler
from airflow_gpkg_quality.rules.drift.packing import pack, scramble, unpack

SAMPLED_IDS = 64
CHANGED_SHARE = 0.3
_ENTRY = np.dtype([("hash", "<u8"), ("x", "<f8"), ("y", "<f8"), ("width", "<f4"), ("height", "<f4")])
# Moves this close to the typical one, as a share of it, are one shift.
_ALIKE = 0.1
Sample = NDArray[np.void]


def _number(value: object) -> int:
    if isinstance(value, int | float) and abs(value) < 2**63 and value == int(value):
        return int(value)
    return zlib.crc32(value if isinstance(value, bytes) else str(value).encode(errors="replace"))


def _numbers(ids: Sequence[Any], kinds: set[type]) -> NDArray[np.int64]:
    """`_number` of each, with quick ways for the usual columns."""
    if kinds == {int}:
        return np.frombuffer(struct.pack(f"{len(ids)}q", *ids), np.int64)
    if kinds == {str}:
        with suppress(UnicodeEncodeError):
            return np.fromiter(map(zlib.crc32, map(str.encode, ids)), np.int64, len(ids))
    return np.fromiter(map(_number, ids), np.int64, len(ids))


def _lowest(entries: Sample) -> Sample:
    """The lowest hashes, once each. An id that repeats is kept with its westernmost place."""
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
        values = batch.values(self.column)
        hashes = scramble(_numbers(values.present, values.kinds))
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


def _shift(before: Sample, now: Sample, start: str, size: str) -> list[float]:
    """How far both sides of each box moved together. A reshaped feature, whose sides part, has not moved."""
    with np.errstate(all="ignore"):
        near = now[start] - before[start]
        far = near + (now[size] - before[size])
        together = np.where(near * far > 0, np.where(np.abs(near) < np.abs(far), near, far), 0.0)
    return list(np.nan_to_num(together, posinf=0, neginf=0).tolist())


class Identity(LayerDriftRule[IdentityLimit]):
    """The business ids are still those of the published file, and their features are where they were."""

    id = "drift.identity"
    setting_kind = IdentityLimit

    @classmethod
    def applies(cls, target: Target) -> bool:
        return target.id_column is not None

    @property
    def expectation(self) -> str:
        return f"At most {percent(self.setting.share(CHANGED_SHARE))} of the ids are replaced or have moved"

    def compare_layer(self, versions: Versions) -> Tally:
        stored = versions.profiles("ids")
        if stored[0]["column"].casefold() != stored[1]["column"].casefold():
            raise NotApplicable(f"the published file's ids were taken from {stored[1]['column']}")
        now, before = (unpack(one["sample"], _ENTRY) for one in stored)
        # A full sample ends at its highest hash, and says nothing of the ids beyond.
        reach = min((one["hash"][-1] for one in (now, before) if len(one) == SAMPLED_IDS), default=None)
        if reach is not None:
            now, before = now[now["hash"] <= reach], before[before["hash"] <= reach]
        # Ids that went while their rows stayed.
        kept = min(1, versions.now.count / max(1, versions.before.count))
        if self._is_too_many(lacking := round(kept * len(before)) - len(now), len(before)):
            fault = (
                f"{lacking} of {len(before)} sampled ids are gone while rows remain: ids are NULL or repeated"
            )
            return Tally(2, [Finding(fault)], details={"sampled": len(before)}, absolute=True)
        if not len(before) or not len(now):
            raise NotApplicable("the two files have too few ids to compare")
        _, old, new = np.intersect1d(before["hash"], now["hash"], return_indices=True)
        # Ids that only went, or only came, are a matter for the feature count.
        compared = min(len(before), len(now))
        replaced = compared - len(old)
        findings = []
        if self._is_too_many(replaced, compared):
            findings.append(
                Finding(f"{replaced} of {compared} sampled ids were replaced by others, as if dealt out anew")
            )
        details: dict[str, JsonValue] = {"sampled": compared, "replaced": replaced}
        message = f"{replaced} of {compared} sampled ids were replaced"
        if versions.before.extent and versions.same_crs:
            ruler = Ruler(self.target.layer.crs, versions.before.extent)
            shifts = (_shift(before[old], now[new], *axis) for axis in (("x", "width"), ("y", "height")))
            least = ruler.least_move(self.setting.moved_m)
            moves = [move for move in zip(*shifts, strict=True) if ruler.length(*move) > least]
            findings += self._moved(moves, len(old), ruler)
            details["moved"] = len(moves)
            message += f", and {len(moves)} moved"
        elif versions.before.extent:
            message += "; their places were not compared, since the CRS changed"
        return Tally(2, findings, message=None if findings else message, details=details, absolute=True)

    def _is_too_many(self, count: int, among: int) -> bool:
        return count > max(HANDFUL, self.setting.share(CHANGED_SHARE) * among)

    def _moved(self, moves: list[tuple[float, float]], among: int, ruler: Ruler) -> Iterator[Finding]:
        if not moves:
            return
        dx, dy = map(statistics.median, zip(*moves, strict=True))
        alike = sum(ruler.length(x - dx, y - dy) <= _ALIKE * ruler.length(dx, dy) for x, y in moves)
        if self._is_too_many(alike, among) or alike == among > 2:
            yield Finding(f"{alike} of {among} sampled features moved together, {ruler.describe(dx, dy)}")
        elif self._is_too_many(len(moves), among):
            typical = ruler.in_words(statistics.median(ruler.length(*move) for move in moves))
            yield Finding(
                f"{len(moves)} of {among} sampled ids now name a feature somewhere else, typically {typical} "
                "away, as if the ids were dealt out anew"
            )

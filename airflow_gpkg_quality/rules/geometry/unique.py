"""No two rows have the same geometry."""

from collections.abc import Iterator

import numpy as np

from airflow_gpkg_quality.contract.setting import Options
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Hashes, Ints
from airflow_gpkg_quality.rules.base import Aggregator, Sample, Scan, Tally, Target, WaivedBy
from airflow_gpkg_quality.rules.geometry.base import GeometryRule, PackedFids

_Partial = tuple[PackedFids, Hashes]


def repeated(geometries: Geometries) -> Bools:
    """Every member of each group of equal geometries. Rows without vertices are in no group."""
    return geometries.present & np.isin(geometries.hashes, _repeats([geometries.hashes[geometries.present]]))


def _repeats(batches: list[Hashes]) -> Hashes:
    """The hashes that occur more than once, in ascending order."""
    hashes = np.concatenate([*batches, np.empty(0, np.uint64)])
    hashes.sort()
    again = hashes[1:] == hashes[:-1]
    again[1:] &= ~again[:-1]
    repeats: Hashes = hashes[1:][again]
    return repeats


def _groups(repeats: Hashes, hashes: Hashes) -> tuple[Ints, Ints]:
    """The positions of the hashes that are among the repeats, and which repeat each of those is."""
    groups = repeats.searchsorted(hashes).clip(max=len(repeats) - 1)
    members = np.flatnonzero(repeats[groups] == hashes)
    return members, groups[members]


class Unique(GeometryRule, Aggregator[_Partial, Tally]):
    """No two rows have the same type and vertices, in order. A warning, unless the contract asks for it."""

    id = "geometry.unique"
    waived_by = WaivedBy.SHAPE
    expectation = "No two rows have the same geometry"
    offence = "are repeated"
    shown_by_sample = Sample.ONLY_REFUTES

    def __init__(self, target: Target, options: Options | None = None) -> None:
        super().__init__(target, options)
        self.default_severity = self.warning_unless_stated
        self.where = self.options.where
        self.aggregators = (self,)

    def measure(self, batch: Batch) -> _Partial:
        present = batch.geometries.present
        return PackedFids(batch.fids[present]), batch.geometries.hashes[present]

    def merge(self, partials: list[_Partial], scan: Scan) -> Tally:
        batches = [hashes for _, hashes in partials]
        repeats = _repeats(batches)
        return Tally(sum(map(len, batches)), self._findings(partials, repeats, scan) if len(repeats) else ())

    def _findings(self, partials: list[_Partial], repeats: Hashes, scan: Scan) -> Iterator[Finding]:
        # Each member names the lowest fid of its group, and that one names the highest.
        limits = np.iinfo(np.int64)
        lowest, highest = np.full(len(repeats), limits.max), np.full(len(repeats), limits.min)
        offenders = []
        for packed, hashes in partials:
            members, groups = _groups(repeats, hashes)
            offenders.append(packed.unpack()[members])
            np.minimum.at(lowest, groups, offenders[-1])
            np.maximum.at(highest, groups, offenders[-1])
        wanted = np.concatenate([*offenders, np.empty(0, np.int64)])
        for batch in self.target.batches(fids=wanted, where=[self.options.where]):
            rows, groups = _groups(repeats, batch.geometries.hashes)
            others = np.where(batch.fids[rows] == lowest[groups], highest[groups], lowest[groups])
            yield from batch.findings(rows, map("the same geometry as fid {}".format, others.tolist()))

    def evaluate(self, scan: Scan) -> Tally:
        return scan.merged(self)

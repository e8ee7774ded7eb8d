"""No two rows have the same geometry."""

from collections.abc import Iterator

import numpy as np

from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Hashes
from airflow_gpkg_quality.rules.base import AggregatingRule, Sample, Scan, Tally, WaivedBy
from airflow_gpkg_quality.rules.geometry.base import GeometryRule, PackedFids
from airflow_gpkg_quality.rules.repeats import Repeats

_Partial = tuple[PackedFids, Hashes]


def repeated(geometries: Geometries) -> Bools:
    """Every member of each group of equal geometries. Rows without vertices are in no group."""
    rows, found = np.flatnonzero(geometries.present), np.zeros(len(geometries), dtype=bool)
    hashes = geometries.hashes[rows]
    found[rows[Repeats([hashes]).among(hashes)[0]]] = True
    return found


class Unique(GeometryRule, AggregatingRule[_Partial]):
    """No two rows have the same type and vertices, in order. A warning, unless the contract asks for it."""

    id = "geometry.unique"
    waived_by = WaivedBy.SHAPE
    expectation = "No two rows have the same geometry"
    offence = "are repeated"
    shown_by_sample = Sample.ONLY_REFUTES
    default_severity, error_if_stated = Severity.WARNING, True

    def measure(self, batch: Batch) -> _Partial:
        present = batch.geometries.present
        return PackedFids(batch.fids[present]), batch.geometries.hashes[present]

    def merge(self, partials: list[_Partial], scan: Scan) -> Tally:
        batches = [hashes for _, hashes in partials]
        repeats = Repeats(batches)
        return Tally(sum(map(len, batches)), self._findings(partials, repeats, scan) if len(repeats) else ())

    def _findings(self, partials: list[_Partial], repeats: Repeats, scan: Scan) -> Iterator[Finding]:
        # Each member names the lowest fid of its group, and that one names the highest.
        limits = np.iinfo(np.int64)
        lowest, highest = np.full(len(repeats), limits.max), np.full(len(repeats), limits.min)
        offenders = []
        for packed, hashes in partials:
            members, groups = repeats.among(hashes)
            offenders.append(packed.unpack()[members])
            np.minimum.at(lowest, groups, offenders[-1])
            np.maximum.at(highest, groups, offenders[-1])
        wanted = np.concatenate([*offenders, np.empty(0, np.int64)])
        for batch in self.target.batches(fids=wanted, where=[self.options.where]):
            rows, groups = repeats.among(batch.geometries.hashes)
            others = np.where(batch.fids[rows] == lowest[groups], highest[groups], lowest[groups])
            yield from batch.findings(rows, map("the same geometry as fid {}".format, others.tolist()))

"""What each blob's header claims, against its WKB and its layer."""

import numpy as np

from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints
from airflow_gpkg_quality.rules.base import RowRule, Tally, WaivedBy
from airflow_gpkg_quality.rules.geometry.base import GeometryRule, chord_slack, show_box

# As a share of the largest coordinate. Some writers pass the envelope through single precision.
_ROUNDING = 2.0**-23


def wrong_envelopes(geometries: Geometries) -> tuple[Bools, Bools]:
    """Rows whose envelope leaves out a stored vertex, and other rows whose envelope does not fit.

    Rows without an envelope, or without finite bounds, are neither.
    """
    envelopes, bounds = geometries.headers.envelopes, geometries.bounds
    doubtful = geometries.headers.has_envelope & geometries.present & (envelopes != bounds).any(axis=1)
    if not doubtful.any():
        return doubtful, doubtful
    with np.errstate(all="ignore"):
        doubtful &= np.isfinite(bounds).all(axis=1)
        rounding = _ROUNDING * np.abs(bounds).max(axis=1, keepdims=True)
        holds = ((envelopes - geometries.stored_bounds) * [-1, -1, 1, 1] >= -rounding).all(axis=1)
        fits = (np.abs(envelopes - bounds) <= 4 * rounding + chord_slack(geometries)[:, None]).all(axis=1)
        return doubtful & ~holds, doubtful & holds & ~fits


class Header(GeometryRule, RowRule):
    """Each blob's header is true: its `srs_id`, its empty flag and its envelope."""

    id = "geometry.header"
    about_storage = True
    waived_by = WaivedBy.VALUE
    expectation = "Every blob's header agrees with its geometry and its layer"
    offence = "have a wrong header"

    def measure(self, batch: Batch) -> Tally:
        geometries = batch.geometries
        headers = geometries.headers
        too_small, loose = wrong_envelopes(geometries)
        hidden, unflagged = headers.empty_flags & geometries.present, ~headers.empty_flags & geometries.empty
        findings = [
            *batch.findings(np.flatnonzero(hidden), "the header says EMPTY, but the geometry is not"),
            *self._envelopes(batch, np.flatnonzero(too_small), "leaves out some of", None),
            *self._srs_ids(batch),
            *self._envelopes(batch, np.flatnonzero(loose), "does not fit", Severity.WARNING),
            *batch.findings(
                np.flatnonzero(unflagged), "the geometry is EMPTY, but the header says not", Severity.WARNING
            ),
        ]
        # A row counts once, for its gravest fault.
        findings.sort(key=lambda finding: finding.severity is None)
        by_row = {finding.fid: finding for finding in findings}
        return Tally(int(np.count_nonzero(geometries.readable)), by_row.values())

    @staticmethod
    def _envelopes(batch: Batch, rows: Ints, fault: str, severity: Severity | None) -> list[Finding]:
        claimed, true = batch.geometries.headers.envelopes[rows], batch.geometries.bounds[rows]
        messages = (
            f"the header's envelope {show_box(envelope)} {fault} the geometry, at {show_box(bounds)}"
            for envelope, bounds in zip(claimed.tolist(), true.tolist(), strict=True)
        )
        return batch.findings(rows, messages, severity)

    def _srs_ids(self, batch: Batch) -> list[Finding]:
        expected, srs_ids = self.declared.srs_id, batch.geometries.headers.srs_ids
        if not isinstance(expected, int):
            return []
        differs = batch.geometries.readable & (srs_ids != expected)
        findings = []
        for srs_id in set(srs_ids[differs].tolist()):
            # Readers go by the layer. That misleads them only if the blob names another, real CRS.
            crs = self.target.package.catalogue.crs_by_id.get(srs_id)
            harmless = srs_id in (0, -1) or (crs and (crs.proj is None or crs.same_as(self.target.layer.crs)))
            findings += batch.findings(
                np.flatnonzero(differs & (srs_ids == srs_id)),
                f"the header has srs_id {srs_id}, but the layer has {expected}",
                Severity.WARNING if harmless else None,
            )
        return findings

"""Each row has a geometry, which decodes and is valid."""

import math

import numpy as np

from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.rules.base import RowRule, Scan, Tally, WaivedBy
from airflow_gpkg_quality.rules.geometry.base import GeometryRule


class Readable(GeometryRule, RowRule):
    """Every geometry that is not NULL decodes: it has its header, all its bytes, and closed rings."""

    id = "geometry.readable"
    waived_by = WaivedBy.SHAPE
    expectation = "Every geometry can be decoded"
    offence = "cannot be decoded"

    def measure(self, batch: Batch) -> Tally:
        geometries = batch.geometries
        problems = geometries.problems
        return Tally(
            int(np.count_nonzero(~geometries.null)), batch.findings(list(problems), problems.values())
        )


class Present(GeometryRule, RowRule):
    """No geometry is NULL or EMPTY. A warning, unless the contract asks for it."""

    id = "geometry.present"
    waived_by = WaivedBy.FEATURE
    expectation = "Every row has a geometry that is not empty"
    offence = "have a NULL or EMPTY geometry"
    unit = "rows"
    default_severity, error_if_stated = Severity.WARNING, True

    def measure(self, batch: Batch) -> Tally:
        null, empty = np.flatnonzero(batch.geometries.null), np.flatnonzero(batch.geometries.empty)
        findings = batch.findings(null, "the geometry is NULL") + batch.findings(
            empty, "the geometry is EMPTY"
        )
        return Tally(len(batch), findings, details={"null": len(null), "empty": len(empty)})


class Valid(GeometryRule, RowRule):
    """Every geometry is valid by the Simple Features rules, or sound in 3D. Curves are linearised."""

    id = "geometry.valid"
    about_one_geometry = True
    waived_by = WaivedBy.SHAPE
    expectation = "Every geometry is valid"
    offence = "are invalid"

    def measure(self, batch: Batch) -> Tally:
        geometries = batch.geometries
        rows = list(geometries.faults)
        findings = [
            Finding(f"{reason} at ({x:.12g}, {y:.12g})", fid, id_, (x, y))
            if math.isfinite(x + y)
            else Finding(reason, fid, id_)
            for (reason, x, y), fid, id_ in zip(
                geometries.faults.values(), batch.fids[rows].tolist(), batch.ids(rows), strict=True
            )
        ]
        judged = geometries.present & ~geometries.faceted
        curved = int(np.count_nonzero(geometries.curved & judged))
        return Tally(
            int(np.count_nonzero(judged)), findings, details={"linearised": curved} if curved else None
        )

    def evaluate(self, scan: Scan) -> Tally:
        tally = scan.merged(self)
        if curved := tally.details.get("linearised"):
            tally.message = (
                f"{len(tally.findings):,} of {tally.checked:,} geometries are invalid; "
                f"{curved:,} with curves were linearised to be judged"
            )
        return tally

"""Empty parts inside geometries that are not empty."""

import numpy as np

from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.types import geometry_type
from airflow_gpkg_quality.rules.base import RowRule, Tally, Target, WaivedBy
from airflow_gpkg_quality.rules.geometry.base import GeometryRule


class Parts(GeometryRule, RowRule):
    """No part or hole of a geometry is empty. A warning, unless the contract asks for it."""

    id = "geometry.parts"
    waived_by = WaivedBy.VALUE
    expectation = "No geometry has an empty part"
    offence = "have an empty part, which some readers drop and others fail on"
    default_severity, error_if_stated = Severity.WARNING, True

    @classmethod
    def runs_by_default(cls, target: Target) -> bool:
        # A multipart in a layer of points or lines is already a finding of `geometry.type`.
        declared = target.layer.geometry
        return declared is not None and geometry_type(declared.type_name) not in ("Point", "LineString")

    def measure(self, batch: Batch) -> Tally:
        geometries = batch.geometries
        findings = batch.findings(
            np.flatnonzero(geometries.has_empty_part), "one of its parts or holes is empty"
        )
        return Tally(int(np.count_nonzero(geometries.present)), findings)

"""A report as OpenLineage facets. They hold counts and names, and no value from any row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attr
from openlineage.client.facet_v2 import DatasetFacet, dataset_version_dataset, schema_dataset
from openlineage.client.facet_v2 import data_quality_assertions_dataset as assertions
from openlineage.client.facet_v2 import data_quality_metrics_input_dataset as metrics

from airflow_gpkg_quality import __version__
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.reports.wording import subject
from airflow_gpkg_quality.results import Record, Report, Status

PRODUCER = f"pkg:pypi/airflow-provider-gpkg-quality@{__version__}"
FACET_KEY = "gpkgQuality_geopackage"
# The `$id` of the schema that lies beside this file.
SCHEMA_ID = "urn:gpkg-quality:facets:1-0-0:GpkgQualityGeopackageDatasetFacet"
_OF_A_BRACKET = ("step", "before", "new", "grown", "gone")


@attr.define
class GpkgQualityGeopackageDatasetFacet(DatasetFacet):
    checkers: dict[str, str]
    scope: str
    contract: str | None
    layers: list[dict[str, Any]]

    @staticmethod
    def _get_schema() -> str:
        return SCHEMA_ID


def describing(report: Report) -> dict[str, Any]:
    """What the file is. Each layer is a field of the schema, with its columns inside it."""
    manifest, field = report.manifest, schema_dataset.SchemaDatasetFacetFields
    layers = [
        {
            "name": name,
            "featureCount": layer.count,
            "crs": layer.crs,
            "geometryType": layer.geometry_type,
            "extent": layer.extent and list(layer.extent),
            "topology": [
                _topology(record)
                for record in report.results
                if (record.level, record.layer) == ("topology", name)
            ],
        }
        for name, layer in manifest.layers.items()
    ]
    facets: dict[str, Any] = {
        FACET_KEY: GpkgQualityGeopackageDatasetFacet(
            dict(manifest.checkers), report.scope, report.contract, layers, producer=PRODUCER
        )
    }
    if manifest.layers:
        fields = [
            field(name, "layer", fields=[field(*column) for column in layer.columns.items()])
            for name, layer in manifest.layers.items()
        ]
        facets["schema"] = schema_dataset.SchemaDatasetFacet(fields, producer=PRODUCER)
    if manifest.sha256:
        facets["version"] = dataset_version_dataset.DatasetVersionDatasetFacet(
            manifest.sha256, producer=PRODUCER
        )
    return facets


def _topology(record: Record) -> dict[str, Any]:
    """What is None is left out of the event, so a rule that did not run has no count."""
    return {
        "rule": record.rule,
        "status": record.status.value,
        "count": record.count,
        "waived": record.waived,
        "toleranceM": record.details.get("tolerance_m"),
    } | {key: record.details.get(key) for key in _OF_A_BRACKET}


def judging(report: Report, records: Sequence[Record]) -> dict[str, Any]:
    """How it fared. A rule that was skipped or inconclusive is neither a success nor a failure."""
    decided = (Status.PASSED, Status.FAILED, Status.ERRORED)
    layers = report.manifest.layers
    nulls = {
        subject(record): metrics.ColumnMetrics(nullCount=record.count + record.waived, count=record.checked)
        for record in report.results
        if record.rule == "column.required"
        and record.count is not None
        and record.scope == "full"
        and not record.where
    }
    return {
        "dataQualityAssertions": assertions.DataQualityAssertionsDatasetFacet(
            [_assertion(record) for record in records if record.status in decided], producer=PRODUCER
        ),
        "dataQualityMetrics": metrics.DataQualityMetricsInputDatasetFacet(
            nulls,
            rowCount=sum(layer.count for layer in layers.values()) if layers else None,
            bytes=report.manifest.bytes,
            fileCount=1,
            producer=PRODUCER,
        ),
    }


def _assertion(record: Record) -> Any:
    return assertions.Assertion(
        record.rule,
        success=record.status is Status.PASSED,
        column=subject(record) or None,
        severity="error" if record.severity is Severity.ERROR else "warn",
        name=record.key,
        description=record.expectation,
        actual=None if record.count is None else str(record.count),
        params={"checked": record.checked, "waived": record.waived, "scope": record.scope},
    )

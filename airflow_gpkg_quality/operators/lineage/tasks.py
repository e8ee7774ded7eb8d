"""Which files each kind of task reads and writes, as far as it has got."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import InputDataset, OutputDataset
from openlineage.client.facet_v2 import output_statistics_output_dataset as statistics

from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.operators.base import given
from airflow_gpkg_quality.operators.gate import GpkgGateBranchOperator
from airflow_gpkg_quality.operators.lineage.facets import PRODUCER, describing, judging
from airflow_gpkg_quality.operators.rollback import GpkgRollbackOperator
from airflow_gpkg_quality.operators.steps import GpkgStepOperator
from airflow_gpkg_quality.results import LEVELS, Report
from airflow_gpkg_quality.storage import locate
from airflow_gpkg_quality.storage.locating import URL


def lineage_of(operator: Any, *, succeeded: bool) -> OperatorLineage[Any, Any]:
    if isinstance(operator, GpkgStepOperator):
        done = operator.result.step
        written = {"outputStatistics": _statistics(done.rows_out)} if done else {}
        return OperatorLineage(
            inputs=[
                InputDataset(*name) for name in _names(operator.source, getattr(operator, "boundary", None))
            ],
            outputs=[OutputDataset(*name, outputFacets=written) for name in _names(done and done.target)],
        )
    if isinstance(operator, GpkgRollbackOperator):
        restored = operator.result.destination if succeeded else None
        return OperatorLineage(outputs=[OutputDataset(*name) for name in _names(restored)])
    if operator.result.report is None or isinstance(operator, GpkgGateBranchOperator):
        return OperatorLineage(
            inputs=[InputDataset(*name) for name in _names(getattr(operator, "path", None))]
        )
    return _of_report(operator.result.report, getattr(operator, "levels", None) or LEVELS)


def _of_report(report: Report, levels: Any) -> OperatorLineage[Any, Any]:
    facets, outcome, manifest = describing(report), report.publication, report.manifest
    verdicts = judging(report, [record for record in report.results if record.level in levels])
    written = {
        "outputStatistics": _statistics(sum(one.count for one in manifest.layers.values()), manifest.bytes)
    }
    published = outcome.destination if outcome and outcome.status == "published" else None
    return OperatorLineage(
        inputs=[InputDataset(*name, facets=facets, inputFacets=verdicts) for name in _names(report.path)],
        outputs=[OutputDataset(*name, facets=facets, outputFacets=written) for name in _names(published)],
    )


def _statistics(rows: int, size: int | None = None) -> Any:
    return statistics.OutputStatisticsOutputDatasetFacet(
        rowCount=rows, size=size, fileCount=1, producer=PRODUCER
    )


def _names(*locations: Any) -> Iterator[tuple[str, str]]:
    """A namespace and a name for each, as other tools name the same file, so without a connection's id."""
    for location in filter(None, locations):
        # An address that cannot be understood has failed the task already.
        with suppress(GpkgQualityError):
            address = locate(given("path", location))
            if address.local_path:
                yield "file", str(address.local_path.absolute())
            elif url := URL.fullmatch(str(address)):
                bucket, _, key = url["key"].partition("/")
                yield f"{url['scheme']}://{bucket}", key

"""Which files each kind of task reads and writes, as far as it has got."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import InputDataset, OutputDataset
from openlineage.client.facet_v2 import output_statistics_output_dataset as statistics

from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.operators.arguments import given
from airflow_gpkg_quality.operators.lineage.facets import PRODUCER, describing, judging
from airflow_gpkg_quality.results import LEVELS, Report
from airflow_gpkg_quality.storage import locate
from airflow_gpkg_quality.storage.locating import URL

if TYPE_CHECKING:
    from airflow_gpkg_quality.steps.result import StepResult


def step_lineage(sources: Iterable[Any], done: StepResult | None) -> OperatorLineage[Any, Any]:
    written = {"outputStatistics": _statistics(done.rows_out)} if done else {}
    return OperatorLineage(
        inputs=[InputDataset(*name) for name in _names(*sources)],
        outputs=[OutputDataset(*name, outputFacets=written) for name in _names(done and done.target)],
    )


def rollback_lineage(restored: str | None) -> OperatorLineage[Any, Any]:
    return OperatorLineage(outputs=[OutputDataset(*name) for name in _names(restored)])


def check_lineage(path: Any, report: Report | None = None, levels: Any = None) -> OperatorLineage[Any, Any]:
    """Name the file that a task judges and, once there is a report, the verdicts and what was published."""
    if report is None:
        return OperatorLineage(inputs=[InputDataset(*name) for name in _names(path)])
    facets, outcome, manifest = describing(report), report.publication, report.manifest
    verdicts = judging(report, [record for record in report.results if record.level in (levels or LEVELS)])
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

"""One operator for each level of rules."""

from __future__ import annotations

from typing import Any, ClassVar

from airflow.sdk import Context

from airflow_gpkg_quality.operators.judging import GpkgJudgingOperator


class GpkgLevelOperator(GpkgJudgingOperator):
    """With `path`, it scans the file and fails if the level does.

    With `scan`, as in a gate, it reports the level's results and leaves the decision to the branch.
    """

    levels: ClassVar[tuple[str]]
    vetoes_publication = True

    def perform(self, context: Context) -> dict[str, Any]:
        from airflow_gpkg_quality.reports.text import log_records
        from airflow_gpkg_quality.reports.wording import old_warnings

        run, (level,) = self.open_run(context), self.levels
        report = run.scan.report
        if self.scan:
            records = [one for one in report.results if one.level == level]
            log_records(self.log, records, level.title(), old_warnings(report))
            return run.summary(report, level)
        run.show(self, context, report)
        return run.summary(run.end(self, context, report))


class GpkgFileCheckOperator(GpkgLevelOperator):
    """The file is whole, follows the standard and has its layers."""

    levels = ("file",)


class GpkgLayerCheckOperator(GpkgLevelOperator):
    """Each layer's CRS, geometry type and count."""

    levels = ("layer",)


class GpkgColumnCheckOperator(GpkgLevelOperator):
    """Columns and their values, SQL rules and expectations."""

    levels = ("column",)


class GpkgGeometryCheckOperator(GpkgLevelOperator):
    """Each geometry, and the spatial index."""

    levels = ("geometry",)


class GpkgTopologyCheckOperator(GpkgLevelOperator):
    """How features fit together: in a layer by its class, and between layers by its relations and counts."""

    levels = ("topology",)


class GpkgDriftCheckOperator(GpkgLevelOperator):
    """How the file differs from what is published at `destination`, or from `baseline`."""

    levels = ("drift",)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.scan is None and self.destination is None and self.baseline in (None, False):
            raise ValueError(f"{self.task_id} needs a destination= or a baseline= to compare with")

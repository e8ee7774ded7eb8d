"""The button on a task's page that opens its report."""

from __future__ import annotations

from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

from airflow.sdk import BaseOperatorLink, conf

from airflow_gpkg_quality.errors import GpkgQualityError

PREFIX = "/gpkg-quality"
TITLE = "GeoPackage report"
# The XCom that holds the address of a task's `report.html`.
REPORT_KEY = "gpkg_report"


def base_url() -> str:
    return (conf.get("api", "base_url", fallback=None) or "").rstrip("/")


def run_url(dag_id: str, run_id: str, route: str = "runs") -> str:
    return f"{base_url()}{PREFIX}/dags/{dag_id}/{route}/{run_id}"


def task_query(task_id: str, map_index: int) -> str:
    return "?" + urlencode({"task_id": task_id, "map_index": map_index})


def task_url(dag_id: str, run_id: str, task_id: str, map_index: int, route: str = "runs") -> str:
    return run_url(quote(dag_id), quote(run_id, safe=""), route) + task_query(task_id, map_index)


def report_url(ti: Any) -> str:
    """Where Airflow's UI serves the report of a task instance."""
    return task_url(ti.dag_id, ti.run_id, ti.task_id, -1 if ti.map_index is None else ti.map_index)


def route_of(page: str) -> str | None:
    """Return where Airflow's UI serves the page at an address, or None if no task wrote it."""
    from airflow_gpkg_quality.plugins.receipt import receipt_beside

    with suppress(GpkgQualityError):
        if (receipt := receipt_beside(page)).task_id:
            return task_url(receipt.dag_id, receipt.run_id, receipt.task_id, receipt.map_index)
    return None


class GpkgReportLink(BaseOperatorLink):
    name = TITLE

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        # A later task of a gate writes the report for all of them. Any other task has its own, or none.
        result = operator.result
        return (
            report_url(ti_key) if result.page or (result.report is not None and operator.gate_tasks) else ""
        )

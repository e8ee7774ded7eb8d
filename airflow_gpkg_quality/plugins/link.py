"""The button on a task's page that opens its report."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote, urlencode

from airflow.sdk import BaseOperatorLink, conf

PREFIX = "/gpkg-quality"
TITLE = "GeoPackage report"
# The XCom that holds the address of a task's `report.html`.
REPORT_KEY = "gpkg_report"


def run_url(dag_id: str, run_id: str, route: str = "runs") -> str:
    base = conf.get("api", "base_url", fallback=None) or ""
    return f"{base.rstrip('/')}{PREFIX}/dags/{dag_id}/{route}/{run_id}"


def task_query(task_id: str, map_index: int) -> str:
    return "?" + urlencode({"task_id": task_id, "map_index": map_index})


def task_url(dag_id: str, run_id: str, task_id: str, map_index: int, route: str = "runs") -> str:
    return run_url(quote(dag_id), quote(run_id, safe=""), route) + task_query(task_id, map_index)


def report_url(ti: Any) -> str:
    """Where Airflow's UI serves the report of a task instance."""
    return task_url(ti.dag_id, ti.run_id, ti.task_id, -1 if ti.map_index is None else ti.map_index)


class GpkgReportLink(BaseOperatorLink):
    name = TITLE

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return "" if operator.result.report is None and not operator.result.page else report_url(ti_key)

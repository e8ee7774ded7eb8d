"""The button on a task's page that opens its report."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote, urlencode

from airflow.sdk import BaseOperatorLink, conf

PREFIX = "/gpkg-quality"
TITLE = "GeoPackage report"
# The XCom that holds the address of a task's `report.html`.
REPORT_KEY = "gpkg_report"


def run_url(dag_id: str, run_id: str) -> str:
    base = conf.get("api", "base_url", fallback=None) or ""
    return f"{base.rstrip('/')}{PREFIX}/dags/{dag_id}/runs/{run_id}"


def task_query(task_id: str, map_index: int) -> str:
    return "?" + urlencode({"task_id": task_id, "map_index": map_index})


def report_url(ti: Any) -> str:
    """Where Airflow's UI serves the report of a task instance."""
    map_index = -1 if ti.map_index is None else ti.map_index
    return run_url(quote(ti.dag_id), quote(ti.run_id, safe="")) + task_query(ti.task_id, map_index)


class GpkgReportLink(BaseOperatorLink):
    name = TITLE

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return "" if operator.result.report is None and not operator.result.page else report_url(ti_key)

"""The button on a task's page that opens its report."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote, urlencode

from airflow.sdk import BaseOperatorLink, conf

PREFIX = "/gpkg-quality"
TITLE = "GeoPackage report"


def run_url(dag_id: str, run_id: str) -> str:
    base = conf.get("api", "base_url", fallback=None) or ""
    return f"{base.rstrip('/')}{PREFIX}/dags/{dag_id}/runs/{run_id}"


def task_query(task_id: str, map_index: int) -> str:
    return "?" + urlencode({"task_id": task_id, "map_index": map_index})


class GpkgReportLink(BaseOperatorLink):
    name = TITLE

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        if not (operator.report or operator.report_page):
            return ""
        map_index = -1 if ti_key.map_index is None else ti_key.map_index
        run = run_url(quote(ti_key.dag_id), quote(ti_key.run_id, safe=""))
        return run + task_query(ti_key.task_id, map_index)

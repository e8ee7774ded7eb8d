"""Serve a run's reports to those who may read its XComs. A request names a run and a task, never a file."""

from __future__ import annotations

from functools import partial
from html import escape

import jinja2
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.sdk import ObjectStoragePath
from fastapi import Depends, FastAPI
from fastapi.responses import HTMLResponse, Response, StreamingResponse

from airflow_gpkg_quality.plugins.link import task_query, task_url
from airflow_gpkg_quality.plugins.recorded import reports_of
from airflow_gpkg_quality.reports.html.rendering import asset
from airflow_gpkg_quality.reports.page_data import FINDINGS_FILE
from airflow_gpkg_quality.storage import resolve_urls_with

# A report has scripts, so it gets an origin of its own, in which the viewer's login is of no use.
_REPORT_POLICY = "sandbox allow-scripts allow-downloads; script-src 'unsafe-inline'"
# The list has none, and its links need the login.
_LIST_POLICY = "script-src 'none'; frame-src 'self'"
_EITHER_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
)
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
_FINDINGS_LINK = f'id="findings-file" href="{FINDINGS_FILE}"'.encode()
_MAY_READ = [Depends(requires_access_dag("GET", DagAccessEntity.XCOM))]

app = FastAPI(openapi_url=None)


@app.get("/dags/{dag_id}/runs/{run_id:path}", dependencies=_MAY_READ)
def show_reports(dag_id: str, run_id: str, task_id: str | None = None, map_index: int = -1) -> HTMLResponse:
    resolve_urls_with(ObjectStoragePath)
    reports = reports_of(dag_id, run_id, task_id, map_index)
    if len(reports) > 1:
        return _own_page("list.html", 200, reports=reports, task_query=task_query)
    if reports and (page := reports[0].page()):
        url = partial(task_url, dag_id, run_id, reports[0].task_id, reports[0].map_index)
        link = (
            f'id="findings-file" href="{escape(url("findings"))}" data-in-frame="{escape(url("download"))}"'
        )
        return _response(page.replace(_FINDINGS_LINK, link.encode(), 1), 200, _REPORT_POLICY)
    return _own_page("absent.html", 404, was_recorded=bool(reports))


@app.get("/dags/{dag_id}/findings/{run_id:path}", dependencies=_MAY_READ)
def send_findings(dag_id: str, run_id: str, task_id: str, map_index: int = -1) -> Response:
    resolve_urls_with(ObjectStoragePath)
    reports = reports_of(dag_id, run_id, task_id, map_index)
    if not (len(reports) == 1 and (file := reports[0].findings())):
        return _own_page("absent.html", 404, was_recorded=bool(reports))
    headers = _HEADERS | {"Content-Disposition": f'attachment; filename="{FINDINGS_FILE}"'}
    return StreamingResponse(file.chunks(), headers=headers, media_type="application/geopackage+sqlite3")


@app.get("/dags/{dag_id}/download/{run_id:path}")
def start_download(dag_id: str, run_id: str, task_id: str, map_index: int = -1) -> HTMLResponse:
    """Lead on to `send_findings`. A browser sends no login with a link from a sandboxed frame, so this page,
    which only repeats its own address, needs none.
    """
    url = partial(task_url, dag_id, run_id, task_id, map_index)
    return _own_page("download.html", 200, file=url("findings"), report=url("runs"))


def _own_page(template: str, status: int, **values: object) -> HTMLResponse:
    page = _TEMPLATES.get_template(template).render(style=asset("page.css"), **values)
    return _response(page, status, _LIST_POLICY)


def _response(page: str | bytes, status: int, policy: str) -> HTMLResponse:
    return HTMLResponse(page, status, _HEADERS | {"Content-Security-Policy": f"{policy}; {_EITHER_POLICY}"})

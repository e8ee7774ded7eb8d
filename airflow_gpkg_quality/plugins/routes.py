"""Serve a run's reports to those who may read its XComs. A request names a run and a task, never a file."""

from __future__ import annotations

import re
from collections import Counter
from functools import partial
from html import escape
from typing import Annotated
from urllib.parse import quote, urlencode

import jinja2
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.sdk import ObjectStoragePath
from fastapi import Cookie, Depends, FastAPI, HTTPException, Request
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse

from airflow_gpkg_quality.plugins.link import base_url, run_url, task_query, task_url
from airflow_gpkg_quality.plugins.recorded import TaskReport, reports_of
from airflow_gpkg_quality.reports.html.rendering import asset
from airflow_gpkg_quality.reports.page_data import FINDINGS_FILE
from airflow_gpkg_quality.storage import resolve_urls_with, safe_name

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
# A link from the nightly page to a run's report, with its route beside its path on the disk.
_RUN_LINK = re.compile(rb'<a( class="report")? href="[^"]*" data-route="([^"]*)"')
_OPEN_COOKIE = "gpkg_open_report"
_MAY_READ = [Depends(requires_access_dag("GET", DagAccessEntity.XCOM))]

app = FastAPI(openapi_url=None)


@app.get("/dags/{dag_id}/runs/{run_id:path}", dependencies=_MAY_READ, name="runs")
def show_reports(
    dag_id: str,
    run_id: str,
    task_id: str | None = None,
    map_index: int = -1,
    listed: bool = False,
    last_opened: Annotated[str | None, Cookie(alias=_OPEN_COOKIE)] = None,
) -> HTMLResponse:
    """Show a task's report, or the run's. With `listed`, the task's is open in the list of the run's."""
    resolve_urls_with(ObjectStoragePath)
    reports = reports_of(dag_id, run_id, None if listed else task_id, map_index)
    if len(reports) > 1:
        chosen = _choice(run_id, task_id, map_index) if listed else None
        return _list_page(reports, run_id, chosen, last_opened)
    if reports and (page := reports[0].page()):
        url = partial(task_url, dag_id, run_id, reports[0].task_id, reports[0].map_index)
        link = (
            f'id="findings-file" href="{escape(url("findings"))}" data-in-frame="{escape(url("download"))}"'
        )
        page = page.replace(_FINDINGS_LINK, link.encode(), 1)
        return _response(_RUN_LINK.sub(rb'<a\1 href="\2&amp;framed=true"', page), 200, _REPORT_POLICY)
    return _own_page("absent.html", 404, was_recorded=bool(reports))


def _list_page(
    reports: list[TaskReport], run_id: str, chosen: str | None, last_opened: str | None
) -> HTMLResponse:
    wanted = chosen or last_opened
    shown = next(
        (one for one in reports if _choice(run_id, one.task_id, one.map_index) == wanted), reports[0]
    )
    labels = Counter(one.label for one in reports)
    response = _own_page(
        "list.html",
        200,
        reports=reports,
        shown=shown,
        was_chosen=bool(chosen),
        shared_labels={label for label, count in labels.items() if count > 1},
        task_query=task_query,
    )
    if chosen:
        # A reload of Airflow's UI resets its frame's address. With no path, the cookie holds for this DAG.
        response.set_cookie(_OPEN_COOKIE, chosen, path=None, httponly=True)
    return response


def _choice(run_id: str, task_id: str | None, map_index: int) -> str:
    return safe_name(f"{run_id} {task_id} {map_index}")


@app.get("/dags/{dag_id}/findings/{run_id:path}", dependencies=_MAY_READ, name="findings")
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


@app.exception_handler(HTTPException)
async def refuse(request: Request, error: HTTPException) -> Response:
    """Send a browser with no login to Airflow's, and from there back. Other clients get the plain error."""
    if error.status_code not in (401, 403) or "text/html" not in request.headers.get("accept", ""):
        return await http_exception_handler(request, error)
    dag_id, run_id = (quote(request.path_params[name], safe="") for name in ("dag_id", "run_id"))
    query = urlencode({name: value for name, value in request.query_params.items() if name != "framed"})
    url = run_url(dag_id, run_id, request.scope["route"].name) + (f"?{query}" if query else "")
    login = f"{base_url()}/api/v2/auth/login?{urlencode({'next': url})}"
    if error.status_code == 403:
        return _own_page("forbidden.html", 403, login=login)
    if "framed" in request.query_params:
        # A link in a sandboxed frame came without the login. The same link from a page of ours will have it.
        return _own_page("onward.html", 200, url=url)
    return RedirectResponse(login, 303, _HEADERS)


def _own_page(template: str, status: int, **values: object) -> HTMLResponse:
    page = _TEMPLATES.get_template(template).render(style=asset("page.css"), **values)
    return _response(page, status, _LIST_POLICY)


def _response(page: str | bytes, status: int, policy: str) -> HTMLResponse:
    return HTMLResponse(page, status, _HEADERS | {"Content-Security-Policy": f"{policy}; {_EITHER_POLICY}"})

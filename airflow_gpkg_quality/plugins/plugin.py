"""What Airflow loads through the `airflow.plugins` entry point."""

from __future__ import annotations

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from airflow_gpkg_quality.plugins.link import PREFIX, TITLE, run_url


async def reports_app(scope: Any, receive: Any, send: Any) -> None:
    from airflow_gpkg_quality.plugins.routes import app

    await app(scope, receive, send)


_RUN = run_url("{DAG_ID}", "{RUN_ID}")


class GpkgQualityPlugin(AirflowPlugin):
    name = "gpkg_quality"
    fastapi_apps = [{"name": TITLE, "app": reports_app, "url_prefix": PREFIX}]
    external_views = [{"name": TITLE, "destination": "dag_run", "url_route": "gpkg-report", "href": _RUN}]

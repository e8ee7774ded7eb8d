"""The page of a rollback: which file consumers have now, and who decided it."""

from __future__ import annotations

from airflow_gpkg_quality.publication import Published
from airflow_gpkg_quality.reports.html.rendering import render


def render_rollback(dataset: str, destination: str, restored: Published) -> bytes:
    return render("rollback.html", dataset=dataset, destination=destination, restored=restored).encode()

"""Write the parts of a report that need only its records: the HTML page and the JUnit file."""

from __future__ import annotations

from airflow_gpkg_quality.reports.html.run_page import render_run_page
from airflow_gpkg_quality.reports.junit import render_junit
from airflow_gpkg_quality.reports.map.data import MAP_FILE, MapData
from airflow_gpkg_quality.results import Report
from airflow_gpkg_quality.storage import Address, Location, NotFoundError

PAGE_FILE = "report.html"
JUNIT_FILE = "junit.xml"


def write_pages(
    report: Report, folder: Address, history: Location | None = None, *, drawn: MapData | None = None
) -> Address:
    """Write `report.html` and `junit.xml`, and return the page's address.

    The map is the one that `write_evidence` left in the folder. The history need not hold this run yet.
    """
    (folder / JUNIT_FILE).write_bytes(render_junit(report))
    page = render_run_page(report, drawn or _stored_map(folder / MAP_FILE), history)
    (folder / PAGE_FILE).write_bytes(page.encode())
    return folder / PAGE_FILE


def _stored_map(address: Address) -> MapData:
    try:
        return MapData.from_json(address.read_bytes(), str(address))
    except NotFoundError:
        return MapData()

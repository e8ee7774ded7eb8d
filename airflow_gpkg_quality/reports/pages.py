"""Write the parts of a report that need only its records: the HTML page and the JUnit file."""

from __future__ import annotations

from airflow_gpkg_quality.reports.html.run_page import render_run_page
from airflow_gpkg_quality.reports.junit import render_junit
from airflow_gpkg_quality.reports.page_data import PAGE_DATA_FILE, PageData
from airflow_gpkg_quality.results import Report
from airflow_gpkg_quality.storage import Address, Location, NotFoundError

PAGE_FILE = "report.html"
JUNIT_FILE = "junit.xml"


def write_pages(
    report: Report, folder: Address, history: Location | None = None, *, data: PageData | None = None
) -> Address:
    """Write `report.html` and `junit.xml`, and return the page's address.

    The data is by default what `write_evidence` left in the folder.
    The history need not hold this run yet.
    """
    (folder / JUNIT_FILE).write_bytes(render_junit(report))
    page = render_run_page(report, data or _stored_data(folder / PAGE_DATA_FILE), history, folder / PAGE_FILE)
    (folder / PAGE_FILE).write_bytes(page.encode())
    return folder / PAGE_FILE


def _stored_data(address: Address) -> PageData:
    try:
        return PageData.from_json(address.read_bytes(), str(address))
    except NotFoundError:
        return PageData()

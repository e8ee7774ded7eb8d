"""`--report DIR`: the whole report in one step."""

from __future__ import annotations

from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.reports.evidence import write_findings_and_gather
from airflow_gpkg_quality.reports.page_data import FINDINGS_FILE, PageData
from airflow_gpkg_quality.reports.pages import PAGE_FILE, write_pages
from airflow_gpkg_quality.results import Report
from airflow_gpkg_quality.storage import Address, Location, locate


def write_report_directory(
    report: Report, package: Package, folder: Location, history: Location | None = None, workers: int = 1
) -> Address:
    """Write `report.html`, `findings.gpkg` and `junit.xml`, and return the page's address."""
    address = locate(folder)
    data = write_findings_and_gather(report, package, address, workers)
    return write_pages(report, address, history, data=data)


def replace_report_directory(report: Report, folder: Location) -> None:
    """Write the report of a run that read no file, and delete the findings of the report that it replaces."""
    address = locate(folder)
    had_report = (address / PAGE_FILE).exists()
    write_pages(report, address, data=PageData())
    if had_report:
        (address / FINDINGS_FILE).delete()

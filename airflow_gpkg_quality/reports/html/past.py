"""What the history adds to a report: since when, which step, and trends."""

from __future__ import annotations

from dataclasses import dataclass, field

from airflow_gpkg_quality.reports.html.charts import Trend
from airflow_gpkg_quality.results import Report
from airflow_gpkg_quality.storage import Location


@dataclass(frozen=True)
class Past:
    since: dict[str, str] = field(default_factory=dict)
    steps: list[object] = field(default_factory=list)
    trends: list[Trend] = field(default_factory=list)
    note: str = ""


def read_past(report: Report, history: Location | None) -> Past:
    return Past()

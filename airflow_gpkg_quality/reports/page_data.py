"""What the page needs from the checked file. One task stores it, and another puts it into the page."""

from __future__ import annotations

from typing import Literal

from airflow_gpkg_quality.manifest import Stored
from airflow_gpkg_quality.reports.wording import Standing

FINDINGS_FILE = "findings.gpkg"
PAGE_DATA_FILE = "page-data.json"


class GroupCount(Stored):
    """The findings of one record that have one standing, such as its waived ones."""

    key: str
    standing: Standing
    # How many `findings.gpkg` has. After a bracketed step these are fewer than the record counts.
    total: int
    listed: int


class PageData(Stored):
    format: Literal[1] = 1
    # Worst first. None if the findings could not be read, so that the page has only the records' examples.
    groups: list[GroupCount] | None = None
    # Packed: the columns of each group's listed findings, as `listing.columns_of` makes them.
    findings: str = ""
    # Packed: the features that came, went and moved, as `changes.list_changes` describes them.
    changes: str = ""
    # Packed: the list of `map.layers.MapLayer`. It is empty if there is nothing to draw.
    layers: str = ""
    map_note: str = ""

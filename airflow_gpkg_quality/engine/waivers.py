"""Set aside the findings that the contract waives."""

from __future__ import annotations

from datetime import datetime

from airflow_gpkg_quality.contract.model import Contract
from airflow_gpkg_quality.findings import Findings
from airflow_gpkg_quality.results import Record
from airflow_gpkg_quality.rules.base import Rule, Tally


def apply_waivers(rule: Rule, tally: Tally) -> Findings:
    """Take the waived findings out of `tally`, and return them."""
    return Findings()


def waiver_notes(contract: Contract, records: list[Record], now: datetime) -> list[str]:
    """A note for each waiver that has expired or covers nothing."""
    return []

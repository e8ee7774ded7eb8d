from datetime import UTC, datetime, timedelta

import pytest

from airflow_gpkg_quality.history import History
from airflow_gpkg_quality.manifest import ContractStamp, Manifest, Run
from airflow_gpkg_quality.results import Record, Report

START = datetime(2026, 1, 1, tzinfo=UTC)


def _report(hour, count=0, *, dataset="parcels", version=1, manifest=None, **record):
    """A run with a rule that passes and one that has `count` offenders among 1,000, or is gone if None."""
    allowed = round((1 - record.get("mostly", 1)) * 1000)
    facts = {"layer": "parcels", "severity": "error", "checked": 1000, "message": "found"}
    results = [Record(rule="geometry.valid", status="passed", count=0, **facts)]
    if count is not None:
        facts |= {"status": "failed" if count > allowed else "passed", "settings": repr(record.get("mostly"))}
        results.append(Record(rule="topology.gaps", count=count, **facts | record))
    stamp = ContractStamp(name="parcels", version=version, sha256=str(version))
    facts = {"sha256": f"{hour}", "bytes": 1000, "checkers": {"geos": "3.13"}, "contract": stamp}
    made = Manifest(
        run=Run(id=f"run-{hour}"), created_at=START + timedelta(hours=hour), **facts | (manifest or {})
    )
    return Report(path="parcels.gpkg", dataset=dataset, results=results, manifest=made)


@pytest.fixture
def report():
    return _report


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "history")

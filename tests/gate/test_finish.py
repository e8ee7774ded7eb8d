"""The gate's decisions and records, without Airflow."""

from dataclasses import replace
from unittest.mock import patch

import pytest

from airflow_gpkg_quality import publish
from airflow_gpkg_quality.api import make_request
from airflow_gpkg_quality.errors import GpkgQualityError, StorageError
from airflow_gpkg_quality.gate.decision import decide
from airflow_gpkg_quality.gate.finish import GateOptions, finish
from airflow_gpkg_quality.gate.rollback import roll_back
from airflow_gpkg_quality.gate.scan import examine
from airflow_gpkg_quality.history import History
from airflow_gpkg_quality.manifest import Override
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.storage import locate
from tests.builder import build, contract, edit
from tests.gates import outcomes

pytestmark = pytest.mark.usefixtures("unforked")

RULES = contract(feature_count=[10, None])


class Killed(BaseException):
    pass


def kill(*_, **__):
    raise Killed


class Gate:
    def __init__(self, folder):
        self.path, self.out, self.history = folder / "in.gpkg", folder / "parcels.gpkg", folder / "history"
        self.options = GateOptions(self.out, quarantine=folder / "held", history=self.history)
        self.reports = []

    def deliver(self, count):
        self.path.unlink(missing_ok=True)
        return build(self.path, count)

    def scan(self, count=None):
        path = self.deliver(count) if count else self.path
        with examine(locate(path), make_request(RULES, workers=1), destination=Destination(self.out)) as scan:
            return scan.result

    def finish(self, scan, **arguments):
        return finish(scan, self.options, self.reports.append, **arguments)

    def decide(self, override=None):
        return decide(self.scan(), Destination(self.out), override)

    def outcomes(self):
        return outcomes(self.history, "parcels")


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)


def test_a_failed_rule_can_be_overridden_and_a_broken_file_cannot(gate):
    gate.deliver(5)
    assert gate.decide().action == "approvable"
    assert gate.decide(Override(reason="Few")).override.rules == ("layer.feature_count",)
    assert (
        "does not name layer.feature_count" in gate.decide(Override(reason="Few", rules=["drift.*"])).refusal
    )
    edit(gate.path, "DROP TABLE gpkg_geometry_columns")
    assert gate.decide(Override(reason="Few")).action == "block"


def test_a_file_that_an_override_published_needs_no_second_one(gate):
    gate.finish(gate.scan(5), override=Override(reason="Few"))
    assert gate.finish(gate.scan()).publication.status == "unchanged"


def test_a_file_that_was_rolled_back_needs_an_override(gate):
    for count in (100, 101):
        gate.finish(gate.scan(count))
    roll_back(Destination(gate.out))
    assert gate.decide().action == "approvable"
    assert gate.decide(Override(reason="It was sound")).override.rules == ("rollback",)


def test_a_blocked_delivery_is_quarantined_recorded_and_reported(gate):
    report = gate.finish(gate.scan(5), note_if_blocked="Ask the steward.")
    assert (locate(report.publication.quarantine) / "in.gpkg").read_bytes() == gate.path.read_bytes()
    assert "Ask the steward." in report.publication.message
    assert (gate.outcomes(), gate.reports, gate.out.exists()) == (["blocked"], [report], False)


def test_a_quarantine_that_cannot_be_written_does_not_hide_the_verdict(gate):
    gate.options = replace(gate.options, quarantine=gate.path)
    assert "could not be kept in quarantine" in gate.finish(gate.scan(5)).publication.message
    assert gate.outcomes() == ["blocked"]


def test_a_delivery_that_changed_after_its_scan_is_recorded_as_blocked(gate):
    scan = gate.scan(100)
    gate.deliver(5)
    with pytest.raises(GpkgQualityError, match="Nothing was published"):
        gate.finish(scan)
    assert (gate.outcomes(), len(gate.reports), gate.out.exists()) == (["blocked"], 1, False)


def test_a_history_that_cannot_be_written_fails_only_a_run_that_published_nothing(gate):
    gate.history.touch()
    with pytest.raises(StorageError, match=r"Not published.*But then"):
        gate.finish(gate.scan(5))
    assert [record.rule for record in gate.finish(gate.scan(100)).warnings] == ["publication.history"]
    assert len(gate.reports) == 2


@pytest.mark.parametrize(("count", "outcome"), [(None, "unchanged"), (5, "blocked"), (101, "published")])
def test_the_next_run_records_a_run_that_was_killed_after_its_commit(gate, count, outcome):
    killed = gate.scan(100)
    with patch("airflow_gpkg_quality.gate.finish.conclude", kill), pytest.raises(Killed):
        gate.finish(killed)
    assert gate.outcomes() == []
    publish(gate.deliver(count) if count else gate.path, gate.out, RULES, history=gate.history, workers=1)
    assert gate.outcomes() == ["published", outcome]
    first = History(gate.history).read("parcels").runs[0]
    assert (first.run_id, first.rules) == (killed.report.manifest.run.id, len(killed.report.results))
    assert not list(gate.history.glob("pending/*"))


def test_a_run_that_was_killed_before_its_commit_is_not_recorded_as_published(gate):
    gate.finish(gate.scan(100))
    with pytest.raises(Killed):
        gate.finish(gate.scan(101), before_commit=kill)
    gate.finish(gate.scan(5))
    assert gate.outcomes() == ["published", "blocked"]

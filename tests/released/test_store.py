"""What version 0.1.0 stored still opens whole. `write_store.py` made the archive, with that version."""

import hashlib
import json
import tarfile
from pathlib import Path

import pytest

from airflow_gpkg_quality import check, publish
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.gate.rollback import roll_back
from airflow_gpkg_quality.history import History
from airflow_gpkg_quality.plugins.receipt import read_page, read_receipt
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.results import Report
from tests.builder import edit
from tests.released.write_store import parcels

PUBLISHED = "out/parcels.gpkg"


@pytest.fixture(autouse=True)
def facts(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="tar")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("facts.json").read_text())


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def outcome(delivery):
    return publish(delivery, PUBLISHED, "parcels.yaml").publication.status


def test_contracts_keep_their_hashes(facts):
    assert {name: load_contract(name).sha256 for name in facts["hashes"]} == facts["hashes"]


def test_waivers_cover_what_they_covered(facts):
    report = check("faulty.gpkg", "waived.yaml")
    assert report.passed
    assert {record.key: record.waived for record in report.results if record.waived} == facts["waived"]
    assert facts["settings"].items() <= {record.key: record.settings for record in report.results}.items()


def test_a_waiver_still_lapses_when_its_value_changes():
    edit("faulty.gpkg", "UPDATE parcels SET area_m2 = 0.3 WHERE id = 3")
    assert [record.key for record in check("faulty.gpkg", "waived.yaml").blocking] == [
        "column.range parcels.area_m2"
    ]


def test_the_destination_is_intact_and_its_kept_versions_can_be_restored():
    destination = Destination(PUBLISHED)
    assert destination.verify().status == "intact"
    assert destination.current().publication.rollback_reason == "The cut was wrong"
    kept = {version.sha256 for version in destination.versions()}
    assert {sha256(f"parcels_{count}.gpkg") for count in (101, 102, 41)} <= kept
    roll_back(destination, None, "Further back")
    assert sha256(PUBLISHED) == sha256("parcels_101.gpkg")


def test_the_destination_is_a_baseline():
    assert outcome("parcels_102.gpkg") == "unchanged"
    assert outcome("parcels_40.gpkg") == "blocked"
    assert outcome(parcels(Path("next.gpkg"), 103)) == "published"


def test_the_destination_is_compared_feature_by_feature():
    report = publish(parcels(Path("next.gpkg"), 103), PUBLISHED, "parcels.yaml")
    assert (report.changes["parcels"].before, report.changes["parcels"].after) == (102, 103)


def test_the_rollback_still_holds():
    report = publish("parcels_41.gpkg", PUBLISHED, {"layers": {"parcels": {"drift": False}}})
    assert report.publication.status == "blocked"
    assert "rolled back" in report.publication.message


@pytest.mark.parametrize("baseline", ["out/parcels.manifest.json", "report.json"])
def test_a_manifest_or_a_report_alone_is_a_baseline(baseline):
    same = "parcels_41.gpkg" if baseline == "report.json" else "parcels_102.gpkg"
    assert check(same, "parcels.yaml", baseline=baseline).passed
    cut = check(parcels(Path("cut.gpkg"), 10), "parcels.yaml", baseline=baseline)
    assert cut.record("drift.feature_count").blocks


def test_the_report_and_the_receipt_open():
    report = Report.from_json(Path("report.json").read_bytes(), "report.json")
    assert report.publication.override.reason == "A planned cut"
    assert read_page("report.html", read_receipt("report.html", "parcels", "monday")) == b"Published"


def test_the_history_opens_and_takes_new_runs():
    stored = ["published", "published", "published", "blocked", "published"]
    assert [run.outcome for run in History("history").read("parcels").runs] == stored
    publish(parcels(Path("next.gpkg"), 103), PUBLISHED, "parcels.yaml", history="history", dataset="parcels")
    assert [run.outcome for run in History("history").read("parcels").runs] == [*stored, "published"]
    assert main(["history", "changes", "history", "--dataset", "parcels"]) == 0

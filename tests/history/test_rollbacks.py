import getpass

import pyarrow.parquet as pq
import pytest

from airflow_gpkg_quality import publish
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.gate.rollback import roll_back
from airflow_gpkg_quality.history import History, store
from airflow_gpkg_quality.history.changes import changes
from airflow_gpkg_quality.history.rows import ADDED_COLUMNS
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.publication.provenance import rollback_of
from airflow_gpkg_quality.reports.nightly import write_nightly_page
from fixtures.parcels import write_parcels


@pytest.fixture
def deliver(tmp_path):
    def deliver(count):
        path = write_parcels(tmp_path / "in.gpkg", count, total=102)
        return publish(path, tmp_path / "out.gpkg", history=tmp_path / "history", dataset="lots", workers=1)

    return deliver


def test_the_command_records_who_and_why(tmp_path, deliver, capsys):
    good, history = deliver(100), tmp_path / "history"
    deliver(101)
    who = ["--by", "GIS desk", "--reason", "Wrong district", "--history", str(history)]
    assert main(["rollback", str(tmp_path / "out.gpkg"), *who]) == 0
    log = History(history).read("lots")
    last = log.runs[-1]
    assert (last.outcome, last.sha256, last.features) == ("rolled back", good.manifest.sha256, 100)
    assert (last.rollback_by, last.rollback_reason) == ("GIS desk", "Wrong district")
    assert [(one.kind, one.cause) for one in changes(log)][-1] == ("rolled back", "person")
    (state,) = write_nightly_page(history, tmp_path / "page.html").datasets
    assert (state.verdict, state.needs_attention) == ("Rolled back", True)
    assert "by GIS desk: Wrong district" in (tmp_path / "page.html").read_text()


def test_the_next_run_records_a_rollback_that_was_given_no_history(tmp_path, deliver):
    deliver(100)
    deliver(101)
    roll_back(Destination(tmp_path / "out.gpkg"))
    deliver(102)
    deliver(103)
    runs = History(tmp_path / "history").read("lots").runs
    assert [run.outcome for run in runs[1:]] == ["published", "rolled back", "published", "published"]
    assert runs[2].rollback_by == getpass.getuser()


def test_files_without_the_rollback_columns_are_read_and_merged(tmp_path, deliver, monkeypatch):
    monkeypatch.setattr(store, "MERGED_AT", 3)
    deliver(100)
    deliver(101)
    for file in (tmp_path / "history").rglob("*.parquet"):
        pq.write_table(pq.ParquetFile(file).read().drop_columns(list(ADDED_COLUMNS)), file)
    roll_back(Destination(tmp_path / "out.gpkg"), reason="Wrong district")
    deliver(100)
    assert list((tmp_path / "history").rglob("1-*.parquet"))
    runs = History(tmp_path / "history").read("lots").runs
    assert [run.rollback_reason for run in runs] == [None, None, "Wrong district", None]


def test_each_withdrawn_file_leads_to_the_rollback_that_undid_it(tmp_path, deliver):
    hashes = [deliver(count).manifest.sha256 for count in (100, 101, 102)]
    destination = Destination(tmp_path / "out.gpkg")
    for reason in ("first", "second"):
        roll_back(destination, reason=reason)
    found = [rollback_of(destination.address, sha256) for sha256 in hashes]
    assert [one and one.rollback_reason for one in found] == [None, "second", "first"]

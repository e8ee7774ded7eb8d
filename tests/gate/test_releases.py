"""Destinations that differ by a date, or share a dataset's name, are releases of one dataset."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from airflow_gpkg_quality import check, publish
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.gate.releases import Series
from airflow_gpkg_quality.gate.rollback import roll_back
from airflow_gpkg_quality.gate.verdict import dataset_name
from airflow_gpkg_quality.history import History
from airflow_gpkg_quality.manifest import Run
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.publication.releases import dated_releases
from airflow_gpkg_quality.reports.nightly import write_nightly_page
from airflow_gpkg_quality.storage import locate
from tests.builder import build, contract


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parcels(count):
    path = Path(f"{count}.gpkg")
    return path if path.exists() else build(path, count, columns={"id INTEGER": range(count)})


def release(count, destination, terms=None, **options):
    """Publish that many parcels, and return the outcome and the number of parcels in the baseline."""
    report = publish(parcels(count), destination, terms, workers=1, **options)
    return report.publication.status, report.baseline and report.baseline.layers["parcels"].count


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("out/parcels_2027-01-02.gpkg", "parcels"),
        ("out/20270102-parcels.gpkg", "parcels"),
        ("out/parcels_20270102T060000_final.gpkg", "parcels_final"),
        ("parcels/2027-01-02.gpkg", "parcels"),
        ("out/parcels_2027-01.gpkg", "parcels_2027-01"),
        ("out/tile_20271399.gpkg", "tile_20271399"),
        ("out/tile_120270102.gpkg", "tile_120270102"),
    ],
)
def test_a_dataset_is_named_without_its_date(file, name):
    assert dataset_name(locate(file)) == name


@pytest.mark.parametrize(
    "pattern",
    ["p_2027-01-0#.gpkg", "p2027010#.gpkg", "day=2027-01-0#/p.gpkg", "2027010#/a/p_2027-01-0#.gpkg"],
)
def test_the_earlier_releases_come_nearest_first(pattern):
    files = {day: locate(pattern.replace("#", str(day))) for day in range(1, 7)}
    for day in (1, 2, 4, 6):
        files[day].write_bytes(b"")
    locate(pattern.replace("#", "3").replace("p", "roads", 1)).write_bytes(b"")
    assert [file for file in dated_releases(files[5]) if file.exists()] == [files[4], files[2], files[1]]


def test_a_new_release_is_compared_with_the_nearest_earlier_one(store):
    day = f"{store}/2027-01-0{{0}}/parcels_2027-01-0{{0}}.gpkg".format
    assert release(100, day(2)) == ("published", None)
    report = publish(parcels(4), day(3))
    assert report.publication.status == "blocked"
    assert (
        f"earlier release {day(2)}" in report.publication.message
        and "baseline=False" in report.publication.message
    )
    assert release(101, day(6)) == ("published", 100)
    assert release(100, day(4)) == ("published", 100)
    assert release(4, day(1)) == ("published", None)
    assert locate(day(4)).read_bytes() == parcels(100).read_bytes()


def test_a_release_is_its_own_baseline_except_for_a_retry():
    run = Run(id="tuesday")
    release(100, "p_2027-01-01.gpkg")
    assert [release(101, "p_2027-01-02.gpkg", run=run) for _ in range(2)] == [("published", 100)] * 2
    assert release(102, "p_2027-01-02.gpkg") == ("published", 101)


def test_a_release_that_was_deleted_or_never_judged_is_a_baseline():
    release(100, "a/p_2027-01-01.gpkg")
    Path("a/p_2027-01-01.gpkg").unlink()
    locate(parcels(90)).copy_to(locate("b/p_2027-01-01.gpkg"))
    assert [release(4, f"{folder}/p_2027-01-02.gpkg") for folder in "ab"] == [
        ("blocked", 100),
        ("blocked", 90),
    ]


def test_the_drift_rules_learn_from_the_releases_before_the_baseline():
    for day in (1, 2, 3):
        release(100 + day, f"p_2027-01-0{day}.gpkg")
    for day in (3, 4):
        destination = Destination(f"p_2027-01-0{day}.gpkg")
        _, found = Series().baseline(destination, destination.baseline(), None)
        assert [one.layers["parcels"].count for one in found.earlier] == [103, 102, 101]


def test_the_next_release_does_not_undo_a_rollback():
    for count in (100, 101):
        release(count, "p_2027-01-01.gpkg")
    roll_back(Destination("p_2027-01-01.gpkg"))
    assert [release(count, "p_2027-01-02.gpkg") for count in (101, 100)] == [
        ("blocked", 100),
        ("published", 100),
    ]


def test_a_name_makes_releases_of_other_destinations(store):
    assert release(100, f"{store}/p_v9.gpkg", dataset="p") == ("published", None)
    assert release(101, f"{store}/p_v11.gpkg", dataset="p") == ("published", 100)
    assert release(4, f"{store}/p_v10.gpkg", dataset="p") == ("blocked", 100)
    assert release(4, f"{store}/p_v12.gpkg", dataset="q") == ("published", None)


def test_the_history_finds_named_releases_in_other_folders_in_the_order_of_their_runs():
    def in_month(count, name, month):
        run = Run(id=name, at=datetime(2026, month, 1, tzinfo=UTC))
        return release(count, f"{name}/p.gpkg", dataset="p", history="history", run=run)

    assert in_month(100, "spring", 3) == ("published", None)
    assert in_month(101, "autumn", 9) == ("published", 100)
    assert in_month(4, "summer", 6) == ("blocked", 100)
    assert in_month(4, "winter", 12) == ("blocked", 101)


def test_a_partition_has_no_baseline_but_its_own_file():
    release(100, "fires_2027-01-01.gpkg")
    assert main(["publish", str(parcels(40)), "fires_2027-01-02.gpkg", "--no-baseline"]) == 0
    assert release(4, "fires_2027-01-02.gpkg", baseline=False) == ("blocked", 40)


def test_a_baseline_beside_a_destination_replaces_the_published_file():
    release(4, "p.gpkg")
    assert main(["publish", str(parcels(4)), "new.gpkg", "--baseline", str(parcels(100))]) == 1
    assert release(101, "p.gpkg", baseline=check(parcels(100)).manifest) == ("published", 100)
    assert release(101, "p.gpkg", baseline=parcels(100)) == ("unchanged", 100)


def test_dated_files_are_one_dataset_on_the_nightly_page():
    terms = contract(feature_count=[50, None])
    for day, count in ((1, 4), (2, 100)):
        release(count, f"out/parcels_2027-01-0{day}.gpkg", terms, history="h")
        check(build(f"roads_2027010{day}.gpkg", count), terms, history="h")
    assert sorted(History("h").datasets()) == ["parcels", "roads"]
    assert write_nightly_page("h", "page.html").passed

import re

import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.api import make_request, publish
from airflow_gpkg_quality.gate.scan import examine
from airflow_gpkg_quality.history import History
from airflow_gpkg_quality.manifest import Override
from airflow_gpkg_quality.reports.evidence import write_evidence
from airflow_gpkg_quality.reports.pages import write_pages
from airflow_gpkg_quality.results import Report
from airflow_gpkg_quality.storage import locate
from tests.builder import build, contract
from tests.reports.scenes import (
    BOWTIE,
    CONTRACT,
    HOSTILE,
    faulty,
    grid,
    groups_of,
    hostile,
    night,
    tags_of,
    text_of,
)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "report"


@pytest.fixture
def page(folder):
    return folder / "report.html"


@pytest.fixture
def gate(path, tmp_path, folder):
    def run(number, terms=CONTRACT, history=tmp_path / "history", **options):
        out = tmp_path / "out" / "parcels.gpkg"
        return publish(path, out, terms, report_dir=folder, history=history, **night(number), **options)

    return run


def badges(page):
    return set(re.findall(r'<span class="badge (\w+)">\1</span>', page.read_text()))


def test_the_verdict_and_its_cause_come_first_and_then_the_levels_in_order(path, gate, page):
    faulty(path)
    gate(0)
    text = text_of(page)
    assert "Not published parcels.area: 1 of 5 values are not between 1 and 100" in text[:200]
    assert "(Survey limits) column.range parcels.area 1 of 5 (20%), none allowed" in text
    assert re.findall(r"<h2>(\w+)", page.read_text())[:5] == ["File", "Layer", "Column", "Geometry", "Drift"]


def test_the_heading_spells_out_the_other_faults_and_a_card_names_its_layer(path, gate, page):
    build(faulty(path), [BOWTIE], layer="zones")
    gate(0)
    text = text_of(page)
    assert "Also parcels: 1 of 5 geometries are invalid zones: 1 of 1 geometries" in text[:500]
    assert "failed zones: 1 of 1 geometries" in text
    assert "0 of 5 at fault" in text and "exists column.present parcels.area · it exists 0 of 1" not in text


def test_an_override_shows_its_reason_and_person(path, gate, page):
    faulty(path)
    gate(0, override=Override(reason="Known faults", by="duty-steward"))
    assert "Published by override" in text_of(page)
    assert "Known faults (decided by duty-steward)" in text_of(page)
    assert badges(page) == {"overridden", "passed"}


def test_waived_skipped_and_sampled_have_words_of_their_own(path, folder, page):
    waiver = {"rule": "column.range", "column": "area", "id": 0, "value": -1.0, "reason": "Ransom strip"}
    columns = {"area": {"range": [1, 100]}, "absent": {"range": [1, 2]}}
    check(
        grid(path, 10, bad=1), contract(id_column="id", columns=columns, waivers=[waiver]), report_dir=folder
    )
    assert badges(page) == {"failed", "skipped", "waived", "passed"}
    check(grid(path, 10), CONTRACT, sample=10, report_dir=folder)
    assert {"sampled", "inconclusive"} <= badges(page)
    assert "Passed on a sample" in text_of(page)


def test_the_history_gives_since_when_and_a_trend_with_its_threshold(path, gate, page):
    terms = contract(columns={"area": {"range": {"value": [1, 100], "mostly": 0.97}}})
    for number, bad in enumerate([1, 2, 4]):
        grid(path, 10, bad=bad)
        gate(number, terms)
    assert "Since when New in this run" in text_of(page)
    grid(path, 10, bad=5)
    gate(3, terms)
    text = text_of(page)
    assert "Since when Since 3 Mar 2025, 02:00 UTC, 2 runs in a row" in text
    assert "5 of 100 (5%), up to 3% allowed" in text
    assert re.findall(r"UTC: (\d) of 100", text) == ["1", "2", "4", "5"]
    assert "limit 3%" in text


def test_a_trend_is_broken_where_the_rule_changed(path, gate, page):
    grid(path, 10, bad=1)
    for number, top in enumerate([100, 100, 50]):
        gate(number, contract(columns={"area": {"range": [1, top]}}))
    assert re.search(r'class="line" d="M[^ML]+L[^ML]+M[^ML]+"', page.read_text())
    assert "Line broken on 3 Mar" in text_of(page)


def test_a_run_that_is_not_in_the_history_yet_continues_the_streak(path, gate, folder, page, tmp_path):
    for number, bad in enumerate([0, 1]):
        grid(path, 10, bad=bad)
        gate(number)
    write_pages(gate(2, history=None), locate(folder), tmp_path / "history")
    assert "Since 2 Mar 2025, 02:00 UTC, 2 runs in a row" in text_of(page)


def test_without_a_history_the_baseline_says_what_is_new(path, gate, page):
    for number, bad in enumerate([0, 1]):
        grid(path, 10, bad=bad)
        gate(number, history=None)
    assert "New since the baseline of" in text_of(page)


def test_each_step_has_its_counts_and_the_guilty_one_is_named(path, gate, page, tmp_path):
    history = History(tmp_path / "history")
    clean, broken = (check(grid(path, 10, bad=bad), CONTRACT, **night(0)) for bad in (0, 3))
    for step, after in (("clip", clean), ("simplify", broken)):
        history.append(clean, step=step, point="before")
        history.append(after, step=step, point="after")
    gate(0)
    text = text_of(page)
    assert "Which step simplify : 0 before and 3 after" in text
    assert "clip 1 rule 0 0 0 simplify column.range parcels.area 0 3 +3 made worse" in text


def test_a_damaged_history_costs_only_the_trends(path, gate, folder, page, tmp_path):
    faulty(path)
    report = gate(0)
    for part in (tmp_path / "history").rglob("*.parquet"):
        part.write_bytes(b"junk")
    write_pages(report, locate(folder), tmp_path / "history")
    assert "The history could not be read" in text_of(page)


def test_lost_places_are_on_the_map(path, gate, page):
    grid(path, 40)
    gate(0)
    grid(path, 40, keep=lambda column, row: not 8 <= column < 16)
    gate(1)
    lost = {group["rule"]: group["x"] for group in groups_of(page) if group["isLoss"]}
    assert len(lost["drift.lost"]) == 8 * 40
    assert all(450_080 < x < 450_160 for x in (*lost["drift.distribution"], *lost["drift.lost"]))


def test_the_page_can_be_written_later_from_storage_alone(path, folder, page):
    with examine(locate(faulty(path)), make_request(CONTRACT)) as scan:
        write_evidence(scan.result.report, scan.package, locate(folder))
        stored = scan.result.report.model_dump_json()
    path.unlink()
    write_pages(Report.from_json(stored, "report"), locate(folder))
    assert [group["fid"] for group in groups_of(page)] == [["2"], ["5"]]
    (folder / "page-data.json").unlink()
    write_pages(Report.from_json(stored, "report"), locate(folder))
    assert "fid 2 (id 102): area is -1.0" in text_of(page)


def test_markup_from_the_file_and_the_contract_stays_text(path, folder, page):
    check(path, hostile(path), dataset=HOSTILE, report_dir=folder)
    assert "img" not in tags_of(page)
    assert tags_of(page).count("script") == 5
    assert f"({HOSTILE})" in text_of(page)
    assert groups_of(page)[0]["id"][0] == HOSTILE


def test_thousands_of_rules_with_long_messages_stay_under_10_mb(path, folder, page):
    report = check(grid(path, 10, bad=50), CONTRACT)
    long = {"message": '"' * 2000, "expectation": '"' * 2000, "reason": '"' * 2000}
    results = tuple(
        one.model_copy(update={"layer": f"layer_{n}", **long})
        for n in range(1200)
        for one in (report.blocking[0], report.record("geometry.valid"))
    )
    write_pages(report.model_copy(update={"results": results}), locate(folder))
    assert page.stat().st_size < 10_000_000
    assert "more rules left out of this page" in text_of(page)

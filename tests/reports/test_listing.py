import random

import numpy as np
import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.manifest import Run
from airflow_gpkg_quality.reports import listing
from airflow_gpkg_quality.reports.wording import with_separators
from tests.builder import build, contract, square
from tests.reports.scenes import CONTRACT, grid, groups_of, night, text_of


@pytest.fixture
def page(tmp_path):
    def write(path, terms=CONTRACT, folder="report", **options):
        check(path, terms, report_dir=tmp_path / folder, **options)
        return tmp_path / folder / "report.html"

    return write


def new_ids(page):
    return [group["id"][row] for group in groups_of(page) for row in group["newRows"]]


def test_blocking_findings_come_before_warnings_and_waived_ones(path, page, monkeypatch):
    monkeypatch.setattr(listing, "_MOST_FINDINGS", 70)
    waivers = [
        {"rule": "column.range", "column": "area", "id": n, "value": -1.0, "reason": "Old"} for n in range(40)
    ]
    columns = {"area": {"range": [1, 100]}, "id": {"range": {"value": [0, 0], "severity": "warning"}}}
    written = page(grid(path, 10, bad=100), contract(id_column="id", columns=columns, waivers=waivers))
    failed, warning, waived = groups_of(written)
    assert sorted(map(int, failed["id"])) == list(range(40, 100))
    assert [(one["standing"], one["total"], len(one["message"])) for one in (failed, warning, waived)] == [
        ("failed", 60, 60),
        ("warning", 99, 10),
        ("waived", 40, 0),
    ]
    assert (
        "has 70 of the 199 findings, and leaves out 129: 89 of column.range parcels.id; "
        "40 of column.range parcels.area (waived). An id that is absent"
    ) in text_of(written)


def test_past_the_limit_findings_are_thinned_evenly(path, page, monkeypatch):
    monkeypatch.setattr(listing, "_MOST_FINDINGS", 100)
    fids = [*map(int, groups_of(page(grid(path, 30, bad=900)))[0]["fid"])]
    assert fids[:20] == list(range(1, 21))
    assert len(fids) == len(set(fids)) <= 100
    assert max(np.diff([*fids, 900])) <= 12


@pytest.mark.parametrize(("most_bytes", "is_whole"), [(100_000, True), (20_000, False)])
def test_long_messages_are_cut_before_any_finding_is_left_out(path, page, monkeypatch, most_bytes, is_whole):
    monkeypatch.setattr(listing, "_MOST_BYTES", most_bytes)
    chance = random.Random(0)
    build(
        path,
        900,
        columns={f"{name} TEXT": [chance.randbytes(39).hex() for _ in range(900)] for name in "abcd"},
    )
    written = page(path, contract(sql={"all": "SELECT fid, a, b, c, d FROM parcels"}))
    (group,) = groups_of(written)
    assert max(map(len, group["message"])) == 100
    assert (len(group["fid"]) == 900) == is_whole == ("leaves out" not in text_of(written))


def test_new_findings_are_known_by_id_whatever_their_fids(path, page):
    def deliver(ids, areas, number):
        path.unlink(missing_ok=True)
        return page(build(path, len(ids), columns={"id TEXT": ids, "area REAL": areas}), **night(number))

    assert "(not known)" in text_of(deliver(["a", "b", "c"], [-1, 5, 5], 0))
    assert new_ids(deliver(["c", "b", "a"], [-1, 5, -2], 1)) == ["c"]
    assert new_ids(deliver(["c", "b", "a"], [-1, 5, -2], 2)) == []


def test_without_ids_new_findings_are_known_by_position(path, page):
    terms = contract(columns={"area": {"range": [1, 100]}})
    page(build(path, [square(0), square(1)], columns={"area REAL": [-1, 5]}), terms, **night(0))
    path.unlink()
    written = page(build(path, [square(1), square(0)], columns={"area REAL": [-1, -1]}), terms, **night(1))
    assert groups_of(written)[0]["newRows"] == [0]


def test_the_history_leads_to_the_last_full_run_and_past_a_retry(path, page, tmp_path):
    history = {"history": tmp_path / "history"}
    page(grid(path, 10, bad=1), folder="first", **history, **night(0))
    page(grid(path, 10, bad=2), folder="sample", sample=99, **history, **night(1))
    for hour in (0, 1):
        retry = night(2, hour) | {"run": Run(id="last")}
        assert new_ids(page(grid(path, 10, bad=3), folder="last", **history, **retry)) == ["1", "2"]


def test_the_page_of_another_dataset_or_a_damaged_one_says_nothing_of_what_is_new(path, page):
    page(grid(path, 2, bad=1), dataset="roads")
    written = page(path, dataset="parcels")
    assert "(not known)" in text_of(written)
    written.write_text(written.read_text().replace('id="findings-data">', 'id="findings-data">AAAA'))
    assert "(not known)" in text_of(page(path, dataset="parcels"))


@pytest.mark.parametrize(
    ("rule", "message", "shown"),
    [
        ("topology.overlaps", "shares 1234567.5 m² with fid 12345", "shares 1,234,567.5 m² with fid 12345"),
        ("column.range", "people is -1234567.25", "people is -1,234,567.25"),
        ("column.range", "year is 2031", "year is 2031"),
        ("column.allowed", "code is 90210", "code is 90210"),
        ("column.allowed", "name is '10000 m race'", "name is '10000 m race'"),
    ],
)
def test_quantities_get_separators_and_codes_do_not(rule, message, shown):
    assert with_separators(message, rule) == shown

from datetime import timedelta

import pytest
import yaml

from airflow_gpkg_quality import publish
from airflow_gpkg_quality.history.bands import Proposal
from airflow_gpkg_quality.history.changes import changes
from airflow_gpkg_quality.history.coverage import coverage, is_overdue
from airflow_gpkg_quality.history.deltas import step_deltas
from airflow_gpkg_quality.history.growth import growth
from airflow_gpkg_quality.history.trend import failing_since, trends
from airflow_gpkg_quality.reports.history_tables import bands_text, deltas_table, trend_table
from airflow_gpkg_quality.reports.html.past import step_counts
from tests.builder import build, square

GAPS = "topology.gaps parcels"


@pytest.fixture
def logged(history):
    def append(*reports):
        for one in reports:
            history.append(one)
        return history.read("parcels")

    return append


def test_a_series_breaks_where_counts_stop_being_comparable(logged, report):
    fine, coarse = ({"details": {"tolerance_m": metres}, "mostly": 0.99} for metres in (0.01, 0.5))
    newer = {"manifest": {"checkers": {"geos": "3.14"}}, **coarse}
    log = logged(
        *(report(0, 2, **fine), report(1, 4, **fine), report(2, 9, **coarse)),
        *(report(3, 9, **newer), report(4, 1, scope="sampled", **newer)),
    )
    (series,) = trends(log)
    assert [(point.rate, point.threshold) for point in series.points[:2]] == [(0.002, 0.01), (0.004, 0.01)]
    assert [point.break_before for point in series.points] == [
        None,
        None,
        "the tolerance went from 0.01 m to 0.5 m",
        "the checker changed to geos 3.14",
        "the check went from full to sampled",
    ]
    assert [one.rule for one in trends(log, "geometry.*")] == ["geometry.valid"]


@pytest.mark.parametrize(
    ("count", "mostly", "expected"),
    [
        (30, 0.98, [("started failing", "data")]),
        (15, 0.99, [("stricter", "contract"), ("started failing", "contract")]),
        (30, 0.99, [("stricter", "contract"), ("started failing", "data and contract")]),
        (15, 0.9, [("looser", "contract")]),
        (None, 0.9, [("removed", "contract")]),
        (16, 0.98, []),
    ],
)
def test_worse_data_is_told_from_a_stricter_contract(logged, report, count, mostly, expected):
    log = logged(report(0, 15, mostly=0.98), report(1, count, mostly=mostly, version=1 + (mostly != 0.98)))
    assert [(change.kind, change.cause) for change in changes(log)] == expected


def test_step_deltas_come_from_the_stored_counts(history, report):
    history.append(report(0, 3), step="simplify", point="before")
    history.append(report(0, 10), step="simplify", point="after")
    history.append(report(0, 10, details={"tolerance_m": 1.0}), step="repair", point="before")
    history.append(report(0, 0, details={"tolerance_m": 2.0}), step="repair", point="after")
    history.append(report(1, 3), step="simplify", point="before")
    found = [one for one in step_deltas(history.read("parcels")) if one.key == GAPS]
    assert [(one.step, one.before, one.after, one.delta) for one in found] == [
        ("simplify", 3, 10, 7),
        ("repair", 10, 0, None),
    ]
    assert "tolerance" in found[1].note
    assert deltas_table(found).split("\n")[1].split()[-3:] == ["3", "10", "+7"]


def test_coverage_names_what_stopped(logged, report):
    log = logged(report(0), report(1, 5), report(2, None, version=2), report(3, None, version=2))
    stopped, running = coverage(log)
    assert (stopped.key, stopped.ran, stopped.failed, stopped.runs) == (GAPS, 2, 1, 4)
    assert stopped.stopped == "it is not in version 2 of the contract" and running.stopped is None
    last = log.runs[-1].checked_at
    assert [is_overdue(log, last + timedelta(hours=hours)) for hours in (1.5, 3)] == [False, True]


def test_a_missing_delivery_removes_no_rule_and_ends_no_streak(logged, report):
    missing = report(2, None, manifest={"sha256": None, "bytes": 0, "checkers": {}, "contract": None})
    log = logged(report(0), report(1, 5), missing)
    assert not any(one.stopped for one in coverage(log)) and len(growth(log)) == 2
    log = logged(report(3, 6))
    streak = failing_since(log)[GAPS]
    assert (streak.run_id, streak.runs, streak.from_the_start) == ("run-1", 2, False)
    assert [change.kind for change in changes(log)] == ["started failing", "not checked"]


def test_a_vacuum_is_worth_it_when_much_is_free(logged, report):
    sizes = [(100_000, 90_000), (50_000_000, 2_000_000), (60_000_000, 20_000_000)]
    log = logged(
        *(report(at, manifest={"bytes": size, "free_bytes": free}) for at, (size, free) in enumerate(sizes))
    )
    assert [(one.vacuum, one.added_bytes) for one in growth(log)][1:] == [
        (False, 49_900_000),
        (True, 10_000_000),
    ]
    assert not growth(log)[0].vacuum


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ({"count": 2}, {"count": 0, "waived": 2, "version": 2}, "contract"),
        ({"waived": 2}, {"count": 2, "version": 2}, "contract"),
        ({"waived": 2}, {"count": 2, "details": {"waivers_expired": 2}}, "contract"),
        ({"waived": 2}, {"count": 9, "details": {"waivers_expired": 2}}, "data and contract"),
        ({"waived": 2}, {"count": 2, "details": {"waivers_outgrown": 2}}, "data"),
        ({"waived": 2}, {"count": 2, "details": {"waivers_outgrown": 2}, "version": 2}, "data"),
        ({"count": 2}, {"severity": "warning", "settings": "milder", "version": 2}, "data"),
    ],
)
def test_waivers_and_severities_are_not_mistaken_for_the_data(history, report, before, after, cause):
    history.append(report(0, **before))
    history.append(report(1, **after))
    found = changes(history.read("parcels"))
    assert [one.cause for one in found if one.kind in ("started failing", "recovered")] == [cause]


def test_a_rule_that_comes_back_has_not_recovered(history, report):
    for hour, count in enumerate([3, None, 0]):
        history.append(report(hour, count, version=hour))
    assert [one.kind for one in changes(history.read("parcels"))] == ["removed", "added"]


@pytest.mark.parametrize(
    "off",
    [{"details": {"switched_off": True}}, {"message": "not run: the contract switches it off"}],
    ids=["today", "as 0.1.0 stored it"],
)
def test_a_rule_that_is_switched_off_is_removed(logged, report, off):
    log = logged(
        report(0), report(1, version=2, status="skipped", settings="off", **off), report(2, version=3)
    )
    assert [one.detail for one in changes(log)] == ["it is switched off", "it is switched on"]


def test_a_layers_name_starts_no_line_of_the_proposed_bands():
    name = "a\n::group::b"
    text = bands_text([Proposal("parcels", "drift.area", name, 9, 0, 0, 0.05, 0.05, [])])
    assert [*yaml.safe_load(text)["layers"]] == [name]
    assert not [line for line in text.splitlines() if line.strip().startswith("::")]


def test_a_warning_is_called_one_and_a_published_drift_does_not_recover(tmp_path, history):
    added = {"owner TEXT": ["x"] * 3}
    for night, (last, columns) in enumerate([(square(2), {}), (square(0), added), (square(2), added)]):
        path = build(tmp_path / f"{night}.gpkg", [square(0), square(1), last], columns=columns)
        publish(path, tmp_path / "out" / "parcels.gpkg", history=history.address, dataset="parcels")
    log = history.read("parcels")
    assert sorted((one.key, one.kind) for one in changes(log)) == [
        ("drift.schema parcels", "started warning"),
        ("geometry.unique parcels", "recovered"),
        ("geometry.unique parcels", "started warning"),
    ]
    table = trend_table(trends(log))
    assert "warning" in table and "failed" not in table and "drift" not in table


@pytest.mark.parametrize(("margin", "limit"), [(0, "the margin is 0"), (9, "a rise of 6, whose margin is 0")])
def test_a_steps_note_comes_from_the_stored_details(history, report, margin, limit):
    details = {"new": 7, "grown": 2, "gone": 1, "rise": 6, "margin": margin, "rise_margin": 0}
    history.append(report(0, 4), step="simplify", point="before")
    history.append(report(0, 10, details=details), step="simplify", point="after")
    log = history.read("parcels")
    notes = [row.note for row in step_counts(log, log.runs) if row.is_blamed]
    assert notes == [f"7 new, 2 grown, 1 gone; {limit}"]

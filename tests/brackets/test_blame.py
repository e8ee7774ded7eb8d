import pytest
import shapely
from shapely import affinity

from airflow_gpkg_quality.api import make_request
from airflow_gpkg_quality.brackets.blame import Allowance, blame
from airflow_gpkg_quality.brackets.measurement import (
    Measurement,
    measurement_name,
    measuring,
    topology_contract,
)
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.storage import locate
from tests.brackets.test_matching import in_degrees
from tests.builder import build, contract, square

PARTITION = contract(crs="EPSG:27700", **{"class": "partition"})


def cells(*holes):
    """Three rows of squares, with holes in the middle one."""
    spots = [(column, row) for column in range(13) for row in range(3) if row != 1 or column not in holes]
    return [affinity.translate(square(column), 0, 10 * row) for column, row in spots]


@pytest.fixture
def measure(tmp_path):
    def measure(shapes, terms=PARTITION, choice=None, **options):
        path = locate(build(tmp_path / f"{len(list(tmp_path.iterdir()))}.gpkg", list(shapes), **options))
        request = make_request(topology_contract(load_contract(terms), **choice or {}), levels=["topology"])
        with measuring(path, request, "parcels") as (measurement, _):
            return measurement

    return measure


def test_a_falling_count_does_not_hide_new_defects(measure, tmp_path):
    measure(cells(1, 3, 5)).save(stored := locate(tmp_path / "before.json.gz"))
    before, after = Measurement.load(stored), measure(cells(7, 9))
    report = blame("tidy", before, after, Allowance())
    record = report.record("topology.gaps")
    assert before.report.passed
    assert report.blocking == [record]
    assert record.message == "3 before step tidy and 2 gaps after: 2 new, 0 grown, 3 gone; the margin is 0"
    assert [example.at for example in record.examples] == [(450_075, 200_015), (450_095, 200_015)]


def test_only_the_steps_own_findings_are_reported(measure):
    report = blame("tidy", measure(cells(1, 3)), measure(cells(1, 3, 4, 9)), Allowance())
    record = report.record("topology.gaps")
    assert record.count == 3
    assert sorted(one.message for one in report.findings[record.key]) == [
        "grown: borders a gap of 200 m²",
        "new: borders a gap of 100 m²",
    ]


def test_margins(measure):
    before, after = measure(cells(1)), measure(cells(3, 5))

    def passes(*limits):
        return blame("tidy", before, after, Allowance(*limits)).passed

    assert [passes(1), passes(2), passes({"gaps": 2}), passes({"topology.overlaps": 2})] == [
        False,
        True,
        True,
        False,
    ]
    assert [passes(2, 0), passes(2, 1)] == [False, True]


def test_a_rule_that_warns_does_not_block(measure):
    terms = contract(topology={"gaps": "warning"})
    report = blame("tidy", measure(cells(), terms), measure(cells(1), terms), Allowance())
    assert report.passed
    assert [record.rule for record in report.warnings] == ["topology.gaps"]


def test_a_waived_defect_is_neither_blamed_nor_made_new_by_losing_its_waiver(measure):
    lake = {"rule": "topology.gaps", "at": [450_015, 200_015], "size": 100, "reason": "A lake"}
    waived = contract(topology={"gaps": True}, waivers=[lake])
    assert blame("dig", measure(cells(), waived), measure(cells(1), waived), Allowance()).passed
    report = blame("dissolve", measure(cells(1), waived), measure(cells(1)), Allowance())
    assert (report.passed, report.record("topology.gaps").count) == (True, 1)


def test_a_step_may_change_the_crs_whatever_the_contract_says_of_it(measure):
    before = measure(in_degrees(cells(1)), srs_id=4326)
    assert blame("project", before, measure(cells(1)), Allowance()).passed
    assert (
        blame("project", before, measure(cells(3)), Allowance()).record("topology.gaps").details["new"] == 1
    )


def test_a_layer_that_is_lost_blocks_unless_it_was_renamed(measure):
    before = measure(cells(1))
    report = blame("rename", before, measure(cells(1), layer="plots"), Allowance())
    assert "layer_after=" in report.blocking[0].message
    after = measure(cells(1), choice={"layer": "PARCELS", "called": "plots"}, layer="plots")
    assert blame("rename", before, after, Allowance()).record("topology.gaps").details["before"] == 1


def test_what_cannot_be_measured_blocks(measure):
    assert not blame("strip", measure(cells()), measure(cells(), srs_id=-1), Allowance()).passed


def test_a_measurement_is_named_after_the_files_state_and_the_rules(tmp_path):
    path, terms = build(tmp_path / "a.gpkg"), load_contract(PARTITION)
    names = [
        measurement_name(locate(path), topology_contract(terms, tolerance_m=metres)) for metres in (1, 1, 2)
    ]
    build(path, [shapely.Point(0, 0)], layer="more")
    names.append(measurement_name(locate(path), topology_contract(terms, tolerance_m=1)))
    assert [names.index(name) for name in names] == [0, 0, 2, 3]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Allowance(-1), "0 or more"),
        (lambda: Allowance(0.05), "number of findings"),
        (lambda: Allowance({"gpas": 1}), "did you mean 'gaps'"),
        (lambda: Allowance(nudge_m=float("nan")), "nudge_m"),
        (lambda: topology_contract(load_contract(contract())), "no topology rules"),
        (
            lambda: topology_contract(load_contract(PARTITION), "parcels", layer_class="partiton"),
            "did you mean",
        ),
        (lambda: topology_contract(load_contract(PARTITION), tolerance_m=-1), "tolerance_m"),
    ],
)
def test_bad_settings_are_refused(attempt, message):
    with pytest.raises(UsageError, match=message):
        attempt()

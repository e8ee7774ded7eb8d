import sqlite3
from contextlib import closing

import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.errors import ContractError
from airflow_gpkg_quality.publication import Destination
from tests.builder import build, edit

TABLE = {"geometry_type": None}


def outcomes(gate, *counts):
    """The first letter of what became of each delivery: published, blocked or unchanged."""
    return "".join(gate.send(count, **TABLE).publication.status[0] for count in counts)


def test_a_blocked_delivery_is_never_the_baseline(gate):
    assert outcomes(gate, 1600, 800, 810, 1560) == "pbbp"


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        *((100, 90, "p"), (100, 89, "b"), (200, 220, "p"), (200, 221, "b")),
        *(
            (8, 4, "p"),
            (8, 3, "b"),
            (3, 1, "b"),
            (3, 12, "p"),
            (0, 900, "p"),
            (25, 1, "b"),
            (1, 0, "b"),
            (12, 4, "b"),
        ),
    ],
)
def test_the_default_band(gate, before, after, expected):
    assert outcomes(gate, before, after) == f"p{expected}"


def test_a_plain_check_has_no_drift_records_and_a_first_run_has_one(gate):
    path = gate.file(3)
    assert not [record for record in check(path).results if record.level == "drift"]
    (record,) = [record for record in gate.send(path).results if record.level == "drift"]
    assert record.status == "passed" and "first run" in record.message


def test_a_published_file_that_cannot_be_measured_is_no_first_run(gate):
    gate.destination.parent.mkdir()
    gate.destination.write_bytes(b"not a database" * 100)
    assert gate.faults(3) == {"drift.layers": "error"}


def test_a_lost_layer_blocks_a_new_one_warns_and_styles_do_neither(gate):
    gate.send(build(gate.file(3), 1, layer="layer_styles", **TABLE))
    assert gate.faults(build(gate.file(3), 3000, layer="roads")) == {"drift.layers": "warning"}
    report = gate.send(3)
    assert "layer roads is gone; it had 3,000 features" in report.record("drift.layers").message
    assert not report.passed


def test_a_layer_overrides_the_contract(gate):
    gate.contract |= {
        "drift": {"feature_count": "1%"},
        "layers": {"Parcels": {"drift": {"feature_count": 0.3}}},
    }
    assert outcomes(gate, 1000, 750, 500) == "ppb"


def test_a_band_can_be_one_sided(gate):
    gate.contract["drift"] = {"feature_count": {"shrink": "0%", "grow": "any"}}
    assert outcomes(gate, 100, 900, 899) == "ppb"


def test_an_empty_layer_blocks_whatever_the_band(gate):
    gate.contract["drift"] = {"feature_count": {"shrink": "any"}}
    assert outcomes(gate, 100, 2, 0) == "ppb"


def test_the_median_forgives_a_swing_that_the_last_file_would_not(gate):
    gate.contract["drift"] = {"against": "median", "window": 5}
    assert outcomes(gate, 1000, 1001, 1002, 1090, 930, 1150) == "pppppb"


def test_a_slow_slide_is_caught_and_an_override_ends_the_matter(gate):
    assert outcomes(gate, 1000, 950, 902, 857, 814, 774) == "pppppb"
    report = gate.send(774, override="The register is being cleaned", **TABLE)
    assert "has slid by 22.6% over 5 deliveries" in report.record("drift.feature_count").message
    assert outcomes(gate, 770, 760) == "pp"


def test_swings_and_steady_growth_are_no_slide(gate):
    assert set(outcomes(gate, 900, 970, 1040, 1120, 1020, 1090, 990, 1050, 950, 890)) == {"p"}


def test_the_median_starts_again_at_an_override_and_at_a_rollback_to_it(gate):
    gate.contract["drift"] = {"against": "median"}
    assert outcomes(gate, 1000, 1001, 1002, 2000) == "pppb"
    gate.send(2000, override="Bulk import", **TABLE)
    assert outcomes(gate, 2001) == "p"
    Destination(gate.destination).rollback()
    assert outcomes(gate, 2002, 1003) == "pb"


def test_a_rollback_forgets_the_override_that_it_undid(gate):
    gate.contract["drift"] = {"against": "median"}
    outcomes(gate, 1000)
    gate.send(2000, override="A mistake", **TABLE)
    Destination(gate.destination).rollback()
    assert outcomes(gate, 1001, 2001) == "pb"


def test_watching_warns_and_publishes(gate):
    gate.contract["drift"] = "watch"
    gate.send(1000, **TABLE)
    report = gate.send(500, **TABLE)
    assert report.publication.status == "published" and report.record("drift.feature_count").warns
    del gate.contract["drift"]
    assert outcomes(gate, 499, 498, 497) == "ppp"


def test_the_median_starts_again_at_a_jump_that_was_published_while_watching(gate):
    gate.contract["drift"] = {"against": "median", "watch": True}
    outcomes(gate, 1000, 1001, 1002, 2000)
    gate.contract["drift"]["watch"] = False
    assert outcomes(gate, 2001, 1003) == "pb"


def test_drift_can_be_switched_off_and_on_again_for_one_rule(gate):
    gate.contract |= {"drift": False, "layers": {"parcels": {"drift": {"schema": True}}}}
    gate.send(1000, **TABLE)
    report = gate.send(5, **TABLE)
    assert report.passed and report.record("drift.feature_count").status == "skipped"
    assert report.record("drift.schema").status == "passed"


def test_size_follows_the_bytes_in_use(gate):
    def photos(count, size):
        return gate.file(count, columns={"photo BLOB": [bytes(size)] * count}, **TABLE)

    gate.contract["layers"] = {"parcels": {"drift": {"values": False}}}
    gate.send(edit(photos(40, 100_000), "DELETE FROM parcels WHERE fid > 4"), override="Stale count")
    assert gate.faults(photos(4, 100_000)) == {}
    assert gate.faults(photos(9, 100_000)) == {}
    assert gate.faults(photos(9, 10_000)) == {"drift.size": "error"}
    assert gate.faults(photos(30, 100_000)) == {"drift.size": "error", "drift.feature_count": "error"}
    gate.contract["drift"] = {"size": "5%"}
    assert gate.faults(photos(10, 100_000)) == {"drift.size": "error"}


@pytest.mark.parametrize(
    ("drift", "message"),
    [
        ({"feature_count": 10}, "percent sign"),
        ({"feature_count": "-5%"}, "not a share"),
        ({"feature_cuont": "5%"}, "feature_count"),
        ({"area": {"mostly": 0.9}}, "compares totals"),
        ({"against": "mean"}, "median"),
        ("field_survy", "field_survey"),
    ],
)
def test_a_bad_setting_names_its_cause(gate, drift, message):
    gate.contract["drift"] = drift
    with pytest.raises(ContractError, match=message):
        gate.send(3)


def test_another_writers_page_size_is_no_change_in_a_file_of_small_layers(gate):
    path = gate.file(3)
    for number in range(8):
        build(path, 3, layer=f"layer_{number}")
    for page_size in (512, 4096, 512):
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"PRAGMA page_size = {page_size}; VACUUM")
        assert gate.faults(path) == {}

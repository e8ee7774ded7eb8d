import pytest

from tests.builder import edit

TABLE = {"geometry_type": None}


@pytest.mark.parametrize(
    ("before", "after", "severity"),
    [
        (["a INT"], ["A INTEGER"], None),
        (["a VARCHAR(32)"], ["a TEXT"], None),
        (["a INTEGER"], ["a REAL"], "error"),
        (["a DATE"], ["a TEXT"], "error"),
        (["a TEXT"], [], "error"),
        ([], ["a TEXT"], "warning"),
    ],
)
def test_schema(gate, before, after, severity):
    gate.send(3, columns=dict.fromkeys(before, [None] * 3))
    assert gate.faults(3, columns=dict.fromkeys(after, [None] * 3)).get("drift.schema") == severity


def test_a_layer_that_loses_its_geometry_column_blocks(gate):
    gate.send(3)
    assert gate.faults(3, **TABLE) == {"drift.schema": "error"}


def test_a_new_crs_is_one_failure_and_a_new_srs_id_is_none(gate):
    gate.send(30)
    renumbered = gate.file(30, srs_id=3857)
    report = gate.send(renumbered)
    assert "from EPSG:27700 (OSGB36" in report.record("drift.crs").message
    assert [record.rule for record in report.blocking] == ["drift.crs"]
    assert report.record("drift.extent").status == "skipped"
    edit(
        renumbered,
        "UPDATE gpkg_spatial_ref_sys SET organization = 'epsg', organization_coordsys_id = 27700, "
        "definition = 'undefined' WHERE srs_id = 3857",
    )
    assert gate.faults(renumbered) == {}


def owners(rows, nulls):
    return {"columns": {'"the ""owner""" TEXT': [None] * nulls + ["x"] * (rows - nulls)}, **TABLE}


@pytest.mark.parametrize("rows", [100, 21_000])
def test_a_column_that_turns_null_blocks(gate, rows):
    gate.send(rows, **owners(rows, rows // 10))
    assert gate.faults(rows, **owners(rows, rows // 4)) == {}
    report = gate.send(rows, **owners(rows, rows))
    assert 'column the "owner" is NULL in 100% of the rows' in report.record("drift.nulls").message
    assert not report.passed


def test_a_column_that_empties_by_steps_blocks_once_it_is_mostly_null(gate):
    faults = [gate.faults(100, **owners(100, nulls)) for nulls in (0, 20, 40, 60)]
    assert faults == [{}, {}, {}, {"drift.nulls": "error"}]


def test_new_rows_that_are_not_filled_in_yet_have_lost_nothing(gate):
    gate.contract["drift"] = "field survey"
    gate.send(40, **owners(40, 0))
    assert gate.faults(200, **owners(200, 160)) == {}


def test_a_rising_rate_warns_while_mostly_passes_and_a_level_one_does_not(gate):
    required = {"required": {"value": True, "mostly": 0.9}}
    gate.contract["layers"] = {"parcels": {"columns": {'the "owner"': required}}}
    faults = [gate.faults(2000, **owners(2000, nulls)) for nulls in (20, 27, 18, 24, 32, 40, 48, 48)]
    assert faults == [{}] * 6 + [{"drift.violation_rate": "warning"}, {}]


def test_a_new_rule_is_no_rise(gate):
    gate.send(2000, **owners(2000, 100))
    gate.contract["layers"] = {"parcels": {"columns": {'the "owner"': {"required": {"mostly": 0.9}}}}}
    assert gate.faults(2000, **owners(2000, 101)) == {}

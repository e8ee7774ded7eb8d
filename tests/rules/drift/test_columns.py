import pytest
import shapely

from tests.builder import edit, square

TABLE = {"geometry_type": None}


@pytest.mark.parametrize(
    ("before", "after", "severity"),
    [
        (["a INT"], ["A INTEGER"], None),
        (["a VARCHAR(32)"], ["a TEXT"], None),
        (["a INTEGER"], ["a REAL"], "warning"),
        (["a INTEGER"], ["a TEXT"], "error"),
        (["a TEXT"], ["a REAL"], "error"),
        (["a TEXT"], [], "error"),
        ([], ["a TEXT"], "warning"),
    ],
)
def test_schema(gate, before, after, severity):
    gate.send(3, columns=dict.fromkeys(before, (1, 2, 3)))
    assert gate.faults(3, columns=dict.fromkeys(after, (1, 2, 3))).get("drift.schema") == severity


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
    assert gate.faults(rows, **owners(rows, rows // 9)) == {}
    report = gate.send(rows, **owners(rows, rows))
    assert 'column the "owner" is NULL in 100% of the rows' in report.record("drift.nulls").message
    assert not report.passed


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (["x"] * 4, ["", " ", "\t\u00a0", ""], "is blank in 100%"),
        (["x"] * 4, ["", None, b"x", ""], "is NULL or blank in 75%"),
        ([None, None, None, "x"], ["", "", "", "x"], None),
        (["", "", "", "x"], [None, None, None, " x"], None),
    ],
)
def test_blank_text_counts_as_null(gate, before, after, words):
    gate.send(100, columns={"owner TEXT": before * 25}, **TABLE)
    record = gate.send(100, columns={"owner TEXT": after * 25}, **TABLE).record("drift.nulls")
    assert record.blocks and words in record.message if words else record.status == "passed"


def test_a_column_that_empties_by_steps_blocks_once_it_is_mostly_null(gate):
    gate.contract["drift"] = {"values": False}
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


def with_key(gate, name):
    return edit(gate.file(3, index=False), f"ALTER TABLE parcels RENAME COLUMN fid TO {name}")


def test_another_writers_name_for_the_fid_only_warns(gate):
    gate.send(3)
    assert gate.faults(with_key(gate, "OBJECTID")) == {"drift.schema": "warning"}
    assert gate.faults(3) == {"drift.schema": "warning"}


def test_a_table_without_a_key_may_be_given_one(gate):
    path = gate.file(3, columns={"n INTEGER": [1, 2, 3]}, **TABLE)
    for statement in ("ALTER TABLE parcels RENAME TO old", "CREATE TABLE parcels AS SELECT n FROM old"):
        edit(path, statement)
    assert gate.send(edit(path, "DROP TABLE old")).passed
    assert gate.faults(3, columns={"n INTEGER": [1, 2, 3]}, **TABLE) == {}


def test_a_key_that_may_be_the_business_id_cannot_go(gate):
    gate.send(with_key(gate, "uprn"))
    assert gate.faults(3) == {"drift.schema": "error"}


def test_an_attribute_named_like_a_key_cannot_go(gate):
    gate.send(3, columns={"OBJECTID INTEGER": [7, 8, 9]})
    assert gate.faults(3) == {"drift.schema": "error"}


@pytest.mark.parametrize("missing", [None, "POINT EMPTY"])
def test_points_that_lose_their_geometry_all_over_the_map_block(gate, missing):
    points = [square(index).centroid for index in range(200)]
    gate.send(points, geometry_type="POINT")

    def without(every):
        return [missing if index % every == 1 else point for index, point in enumerate(points)]

    assert gate.faults(without(4), geometry_type="POINT")["drift.nulls"] == "error"
    assert gate.faults(without(20), geometry_type="POINT")["drift.values"] == "error"
    assert gate.faults(without(100), geometry_type="POINT")["drift.values"] == "warning"


def test_lost_heights_block_and_new_ones_do_not(gate):
    gate.send(30)
    assert gate.faults([shapely.force_3d(square(index), 5) for index in range(30)], z=1) == {}
    message = gate.send(30).record("drift.nulls").message
    assert "only 0 of 30 rows have Z values, down from 30 of 30" in message


@pytest.mark.parametrize("every", [1, 2])
def test_ids_that_give_way_to_a_default_value_block(gate, every):
    gate.contract["layers"] = {"parcels": {"id_column": "id"}}
    gate.send(500, columns={"id INTEGER": range(1, 501)})
    ids = [number if number % every else 0 for number in range(1, 501)]
    assert gate.faults(500, columns={"id INTEGER": ids}) == {"drift.identity": "error"}


def test_a_survey_layer_is_judged_where_the_others_are_not(gate):
    gate.contract |= {"drift": False, "layers": {"parcels": {"drift": "field_survey"}}}
    gate.send(100)
    assert gate.faults(300) == {}
    assert gate.faults(250)["drift.feature_count"] == "error"


def test_the_bytes_of_a_watched_layer_do_not_block(gate):
    gate.contract["layers"] = {"parcels": {"drift": "watch"}}
    gate.send(2000)
    assert gate.send(20).passed

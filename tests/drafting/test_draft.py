import json

import pytest
import shapely
import yaml

from airflow_gpkg_quality import check
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.drafting.draft import draft_contract
from fixtures.parcels import write_parcels
from tests.builder import build, edit, square

pytestmark = pytest.mark.usefixtures("unforked")


def drafted(*paths):
    """The draft's text, its first layer, and its path."""
    text = draft_contract(paths)
    (contract := paths[0].with_name("draft.yaml")).write_text(text)
    return (
        " ".join(text.replace("#", "").split()),
        next(iter(yaml.safe_load(text)["layers"].values())),
        contract,
    )


def test_a_draft_passes_an_ordinary_next_delivery_and_stops_a_bad_one(path):
    _, layer, contract = drafted(write_parcels(path, 400))
    assert (layer["crs"], layer["id_column"], layer["class"]) == ("EPSG:27700", "id", "partition")
    assert layer["columns"]["id"] == {"type": "integer", "required": True, "unique": True}
    assert check(path, contract).passed
    assert check(write_parcels(path, 441, seed=5), contract).passed
    edit(write_parcels(path, 25), "UPDATE parcels SET area_m2 = -1, updated_at = '2099-01-01', id = 1")
    assert {record.key for record in check(path, contract).blocking} == {
        "layer.feature_count parcels",
        "column.unique parcels.id",
        "column.range parcels.area_m2",
        "column.range parcels.updated_at",
    }


def test_one_delivery_leaves_room_for_ordinary_change(path):
    def columns(kind, floors, **more):
        return {"use TEXT": kind, "note TEXT": [f"a {n}" for n in range(100)], **floors, **more}

    sparse = {"remark TEXT": ["x"] + [None] * 99}
    build(path, 100, columns=columns(["a", "b"] * 50, {"floors INTEGER": [1, 2] * 50}, **sparse))
    *_, contract = drafted(path)
    shapes = [shapely.MultiPolygon([square(150)]), *map(square, range(99))]
    changed = columns(["new", None] + ["a", "b"] * 49, {"floors REAL": [None, 5] + [1, 2] * 49})
    later = build(path.with_name("later.gpkg"), shapes, geometry_type="GEOMETRY", columns=changed)
    assert check(later, contract).passed
    wrong = build(path.with_name("wrong.gpkg"), 100, columns=columns(["?"] * 100, {"floors TEXT": "x" * 100}))
    assert {"column.allowed", "column.type"} <= {one.rule for one in check(wrong, contract).blocking}


ROWS = range(1, 101)


@pytest.mark.parametrize(
    ("column", "values", "is_id"),
    [
        ("kohde TEXT", [f"K-{7 * n}" for n in ROWS], True),
        ("insee TEXT", [f"{37 * n:05}" for n in ROWS], True),
        ("kunta INTEGER", [4000 + 3 * n for n in ROWS], True),
        ("id_lieu TEXT", [f"place {n}" for n in ROWS], True),
        ("osm_id REAL", [1e9 + 977 * n for n in ROWS], True),
        ("OBJECTID_1 INTEGER", [3 * n for n in ROWS], False),
        ("id INTEGER", ROWS, False),
        ("id TEXT", map(str, ROWS), False),
        ("population INTEGER", [n**3 + 50 for n in ROWS], False),
        ("street TEXT", [f"{n} High Street" for n in ROWS], False),
        ("reach TEXT", [f"555-010-{n:04}" for n in ROWS], False),
        ("seen TEXT", [f"2024-01-01T10:{n // 60:02}:{n % 60:02}" for n in ROWS], False),
        ("lon TEXT", [f"{n}.25" for n in ROWS], False),
    ],
)
def test_the_id_is_found_from_the_values_as_well_as_the_name(path, column, values, is_id):
    _, layer, contract = drafted(build(path, 100, columns={"OBJECTID INTEGER": ROWS, column: [*values]}))
    assert layer.get("id_column") == (column.split()[0] if is_id else None)
    assert check(path, contract).passed


@pytest.mark.parametrize(
    ("name", "values", "is_listed"),
    [
        ("tenure", ["Freehold", "Leasehold"], True),
        ("wegtyp", ["path", "road"], True),
        ("kartoittaja", ["Virtanen", "MÄKINEN"], False),
        ("edited_by", ["ann", "bob"], False),
        ("desk", ["020 7946 0000", "+44 20 7946 0001"], False),
        ("status", ["31/12/2021", "01/06/2022"], False),
        ("run", ["20240101", "20240108"], False),
    ],
)
def test_only_a_vocabulary_is_listed(path, name, values, is_listed):
    _, layer, _ = drafted(build(path, 100, columns={f"{name} TEXT": values * 50}))
    assert ("allowed" in layer["columns"][name]) == is_listed


def test_many_distinct_points_stay_present_and_distinct(path):
    points = [shapely.Point(450_000 + n, 200_000 + n % 7) for n in range(500)]
    *_, contract = drafted(build(path, points, geometry_type="POINT"))
    later = build(path.with_name("b.gpkg"), [*points, points[0], None], geometry_type="POINT")
    assert {one.rule for one in check(later, contract).blocking} == {"geometry.unique", "geometry.present"}


def test_it_fits_several_deliveries(path):
    build(path, 60, columns={"kind TEXT": ["no", "007"] * 30, "old TEXT": ["x"] * 60})
    other = build(
        path.with_name("b.gpkg"), [square(n + 900) for n in range(40)], columns={"KIND TEXT": ["c"] * 40}
    )
    build(other, layer="notes", geometry_type=None)
    _, layer, contract = drafted(path, other)
    assert layer["columns"]["kind"]["allowed"] == ["007", "c", "no"]
    assert check(path, contract).passed and check(other, contract).passed
    assert not check(edit(other, "UPDATE parcels SET kind = 'd'"), contract).passed


@pytest.mark.parametrize(
    ("column", "values", "comment"),
    [
        ("name TEXT", [None, *map(str, range(99))], "1 of 100 are NULL"),
        ("parcel_id INTEGER", [0, *range(99)], "1 of 100 repeat another"),
        ("height REAL", [-9999, *range(99)], "may stand for an unknown value"),
        ("height REAL", [1e9, *range(99)], "far from the rest"),
        ("seen DATE", ["2999-01-01"] + ["2020-01-01"] * 99, "Dates run to 2999-01-01"),
        ("tenure TEXT", ["Freehold"] + ["freehold"] * 99, "'Freehold' (1)"),
    ],
)
def test_a_doubtful_value_never_becomes_the_norm_without_a_comment(path, column, values, comment):
    text, _, contract = drafted(build(path, 100, columns={column: values}))
    assert comment in text and check(path, contract).passed


def test_faults_stay_faults_and_are_named(path):
    bowtie = "POLYGON ((0 0, 9 9, 9 0, 0 9, 0 0))"
    text, _, contract = drafted(build(path, [bowtie, *map(square, range(99))]))
    assert "FAULT, which blocks until it is fixed or waived: geometry.valid" in text
    assert "lie far from the rest" in text
    assert [record.rule for record in check(path, contract).blocking] == ["geometry.valid"]


def test_a_class_that_would_block_is_only_proposed(path):
    overlapping = shapely.affinity.translate(square(3), 5)
    text, layer, contract = drafted(build(path, [overlapping, *map(square, range(50))]))
    assert "class" not in layer and "topology.overlaps" in text and check(path, contract).passed


@pytest.mark.parametrize("name", ["a: b #c", "null", "line\nbreak: x", "大衡", "0"])
def test_names_from_the_file_stay_names(path, name):
    _, layer, contract = drafted(build(path, layer=name, srs_id=0, columns={f'"{name}" TEXT': "abc"}))
    assert list(layer["columns"]) == [name] and check(path, contract).passed


@pytest.mark.parametrize(
    "name", ["${x}", "$${x}", "a${", "<<", "value", "- a", "k" * 1100], ids=lambda n: n[:9]
)
def test_text_that_is_special_in_a_contract_stays_text(path, name):
    columns = {f'"{name}" TEXT': [name[:9], "z"] * 20, f'"{name} id" INTEGER': range(40)}
    path = build(path.with_stem(name[:9]), 40, layer=name, columns=columns)
    report = check(path, drafted(path)[2])
    assert report.passed and report.contract == f"{name[:9]}_v1"
    assert (report.record("column.allowed").layer, report.record("column.allowed").column) == (name, name)


@pytest.mark.parametrize("srs_id", [27700, 4326])
def test_an_extent_does_not_accept_coordinates_that_are_not_of_the_crs(path, srs_id):
    wrong = [shapely.Point((-1, 52) if srs_id == 27700 else (450_000, 200_000))]
    text, _, contract = drafted(build(path, wrong, srs_id=srs_id, geometry_type="POINT"))
    assert "FAULT, which blocks until it is fixed or waived: geometry.extent" in text
    assert [record.rule for record in check(path, contract).blocking] == ["geometry.extent"]


def test_a_value_that_is_in_no_range_is_named(path):
    text, _, contract = drafted(build(path, 50, columns={"depth REAL": [float("inf"), *range(49)]}))
    assert "FAULT: 1 are infinite" in text
    assert [record.rule for record in check(path, contract).blocking] == ["column.range"]


def test_describe_judges_nothing(path, capsys):
    build(path, ["POLYGON ((0 0, 9 9, 9 0, 0 9, 0 0))", None], columns={"n INTEGER": [2**53 + 1, None]})
    assert main(["describe", str(path), "--json", "-"]) == 0
    layer = json.loads(capsys.readouterr().out)["layers"]["parcels"]
    assert (layer["rows"], layer["without_geometry"], layer["extent"]) == (2, 1, [0, 0, 9, 9])
    assert (layer["columns"]["n"]["nulls"], layer["columns"]["n"]["max"]) == (1, 2**53 + 1)
    assert main(["describe", str(path)]) == 0 and "rows: 2" in capsys.readouterr().out
    path.write_text("junk")
    assert main(["init", str(path)]) == 2


def test_a_class_that_a_sample_does_not_show_is_still_tried(path, monkeypatch):
    monkeypatch.setattr("airflow_gpkg_quality.drafting.observing._SAMPLED_ROWS", 5)
    overlapping = shapely.affinity.translate(square(48), 5)
    text, layer, contract = drafted(build(path, [*map(square, range(50)), overlapping]))
    assert "class" not in layer and "topology.overlaps" in text and check(path, contract).passed


def test_a_class_that_is_too_large_to_try_only_warns(path, monkeypatch):
    monkeypatch.setattr("airflow_gpkg_quality.drafting.draft._LARGE_BYTES", 0)
    build(path, [*map(square, range(50)), shapely.affinity.translate(square(48), 5)])
    assert "class" not in drafted(path)[1]
    monkeypatch.setattr("airflow_gpkg_quality.drafting.draft._MOST_TRIED_VERTICES", 100)
    text, layer, contract = drafted(path)
    report = check(path, contract)
    assert layer["class"] == "partition" and "too large to try" in text
    assert report.passed and report.record("topology.overlaps").warns


def test_describe_escapes_log_markers(tmp_path, capsys):
    path = build(tmp_path / "a.gpkg", 4, columns={'"x ::group::y" TEXT': ["##[error]z"] * 4})
    assert main(["describe", str(path)]) == 0
    printed = capsys.readouterr().out
    assert ": :group::y" in printed
    assert "::group::" not in printed
    assert "##[" not in printed


def test_a_summer_delivery_leaves_room_for_frost(path):
    warm = [10.5 + n / 10 for n in range(100)]
    _, layer, _ = drafted(build(path, 100, columns={"air_temp REAL": warm, "rain_mm REAL": warm}))
    assert layer["columns"]["air_temp"]["range"][0] < -20
    assert layer["columns"]["rain_mm"]["range"][0] == 0

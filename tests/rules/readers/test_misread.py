"""What is stored well enough to be checked, and misread by others."""

import pyproj
import pytest
import shapely
from pyogrio import raw

from airflow_gpkg_quality import check
from airflow_gpkg_quality.geopackage.package import open_package
from tests.builder import blob, build, contract, edit, square


def record(path, rule, layer="parcels", column=None, contract=None):
    return check(path, contract, workers=1).record(rule, layer, column)


def outcome(found):
    return found.severity if found.status == "failed" else found.status


@pytest.mark.parametrize(
    ("declared", "sound", "misread"),
    [
        (
            "DATETIME",
            ["2024-01-02T03:04:05.678Z", "2024-01-02T03:04Z"],
            ["2024-01-02 03:04:05", "2024-01-02"],
        ),
        ("DATETIME", [], ["2024-01-02T03:04:05+02:00", "2025-01-02T03:04:05+01:00"]),
        ("DATETIME", ["two\nlines", 7], ["2024-01-02T03:04:05.123456Z"]),
        ("DATE", ["2024-01-02"], ["2024/01/02", "2024-01-02T23:00:00Z"]),
        ("FLOAT", [0.1, 0, 3e38, 2**24], [1e39, 1e-50, 2**24 + 1]),
        ("BLOB", [b"GP\0 is no geometry", b""], [blob(square(0)), square(1).wkb]),
    ],
)
def test_misread_values_warn_once_for_the_column(tmp_path, declared, sound, misread):
    values = [None, *sound, *misread]
    path = build(tmp_path / "a.gpkg", len(values), columns={f"v {declared}": values})
    found = record(path, "column.portable", column="v")
    assert (outcome(found), found.details["values"], found.fids) == (
        "warning",
        len(misread),
        (len(sound) + 2,),
    )
    edit(path, "UPDATE parcels SET v = NULL WHERE fid >= ?", len(sound) + 2)
    assert outcome(record(path, "column.portable", column="v")) == "passed"


def test_a_contract_can_forbid_misread_values(tmp_path):
    path = build(tmp_path / "a.gpkg", 1, columns={"v FLOAT": [1e39]})
    assert record(
        path, "column.portable", column="v", contract=contract(columns={"v": {"portable": True}})
    ).blocks


def test_an_empty_part_warns(tmp_path):
    odd = ["MULTIPOLYGON (EMPTY, ((0 0, 1 0, 1 1, 0 0)))", "GEOMETRYCOLLECTION (POINT (1 1), POINT EMPTY)"]
    odd += ["POLYGON ((0 0, 1 0, 1 1, 0 0), EMPTY)"]
    sound = ["MULTIPOLYGON EMPTY", None, *(shapely.MultiPolygon([square(index)]) for index in range(30))]
    path = build(tmp_path / "a.gpkg", odd + sound, geometry_type="GEOMETRY")
    found = record(path, "geometry.parts")
    assert (outcome(found), found.fids) == ("warning", (1, 2, 3))
    assert record(path, "geometry.parts", contract=contract(geometry={"parts": True})).blocks


def test_text_that_gdal_cuts_short_warns(tmp_path):
    path = build(tmp_path / "a.gpkg", 3, columns={"v TEXT": ["whole", "cut\0short", "padded\0"]})
    found = record(path, "column.type", column="v")
    assert (outcome(found), found.fids) == ("warning", (2,))


@pytest.mark.parametrize("text", ['PROJCS["cut short', "British National Grid"])
def test_crs_text_that_does_not_parse_warns(tmp_path, text):
    path = edit(
        build(tmp_path / "a.gpkg"), "UPDATE gpkg_spatial_ref_sys SET definition = ? WHERE srs_id > 5000", text
    )
    found = record(path, "layer.crs")
    assert outcome(found) == "warning"
    assert "gpkg_spatial_ref_sys.definition does not parse" in found.message


@pytest.mark.parametrize(("column", "severity"), [("definition_12_063", "error"), ("definition", "warning")])
def test_a_crs_message_names_the_column(tmp_path, column, severity):
    path = edit(build(tmp_path / "a.gpkg"), "ALTER TABLE gpkg_spatial_ref_sys ADD definition_12_063 TEXT")
    for name, code in (("definition_12_063", 27700), (column, 31467)):
        edit(
            path,
            f"UPDATE gpkg_spatial_ref_sys SET {name} = ? WHERE srs_id = 27700",
            pyproj.CRS(code).to_wkt(),
        )
    found = record(path, "layer.crs")
    assert outcome(found) == severity
    assert found.message.endswith(f"in gpkg_spatial_ref_sys.{column}")


@pytest.mark.parametrize(
    ("trigger", "right", "wrong", "edit_name"),
    [
        ("update3", "AFTER UPDATE ON", "AFTER UPDATE OF geom ON", "a changed fid"),
        ("insert", "ST_MaxX(NEW.geom), ST_MinY", "ST_MinY(NEW.geom), ST_MaxX", "a new feature"),
        ("delete", "id = OLD.fid", "id > 0", "a deleted feature"),
        ("update1", "ST_MinX", "MbrMinX", "a changed geometry"),
    ],
)
def test_a_trigger_with_a_wrong_body_warns(tmp_path, trigger, right, wrong, edit_name):
    path, name = build(tmp_path / "a.gpkg"), f"rtree_parcels_geom_{trigger}"
    with open_package(path) as package:
        definition = package.catalogue.triggers[name]
    edit(edit(path, f"DROP TRIGGER {name}"), definition.replace(right, wrong))
    found = record(path, "geometry.spatial_index")
    assert outcome(found) == "warning"
    assert f"mishandle {edit_name}" in found.message


def test_the_triggers_that_gdal_writes_pass(altered):
    assert outcome(record(altered(), "geometry.spatial_index", "sites")) == "passed"


def test_an_index_registered_for_a_column_that_is_gone_only_warns(tmp_path):
    path = build(tmp_path / "a.gpkg", index=False)
    edit(
        path, "INSERT INTO gpkg_extensions VALUES ('parcels', 'SHAPE', 'gpkg_rtree_index', 'x', 'write-only')"
    )
    assert check(path, workers=1).passed
    assert not check(edit(path, "UPDATE gpkg_extensions SET column_name = 'GEOM'"), workers=1).passed


@pytest.mark.parametrize(
    ("code", "x", "y", "expected"),
    [
        (3006, 6_580_000, 674_000, "error"),
        (2056, 1_200_000, 2_600_000, "error"),
        (25832, 5_500_000, 500_000, "error"),
        (4326, 35, 139, "error"),
        (4258, 52, 5, "warning"),
        (32618, 1_600_000, 500_000, "warning"),  # East of the zone near the equator, or swapped.
        (3006, 674_000, 6_580_000, "passed"),
        (4258, 5, 52, "passed"),
        (4258, -61, 16, "passed"),  # Far from Europe either way.
        (25832, 1_100_000, 5_500_000, "passed"),
    ],
)
def test_a_whole_layer_with_swapped_axes(tmp_path, code, x, y, expected):
    points = shapely.to_wkb(shapely.points([(x + step / 100, y) for step in range(20)]))
    raw.write(tmp_path / "a.gpkg", points, [], [], layer="parcels", crs=f"EPSG:{code}", geometry_type="Point")
    found = record(tmp_path / "a.gpkg", "geometry.extent")
    assert outcome(found) == expected
    assert ("x and y look swapped" in found.message) == (expected != "passed")


@pytest.mark.parametrize(("swapped", "expected"), [(19, "error"), (2, "warning")])
def test_a_stray_does_not_hide_a_swapped_layer_or_make_one(tmp_path, swapped, expected):
    places = [(6_580_000, 674_000)] * swapped + [(674_000, 6_580_000)] * (20 - swapped)
    points = shapely.to_wkb(shapely.points(places))
    raw.write(tmp_path / "a.gpkg", points, [], [], layer="parcels", crs="EPSG:3006", geometry_type="Point")
    assert outcome(record(tmp_path / "a.gpkg", "geometry.extent")) == expected

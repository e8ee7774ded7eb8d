import struct

import pytest

from airflow_gpkg_quality.steps.repair import repair
from tests.builder import blob, build, square
from tests.steps.reading import rows, shapes


def test_says_what_it_found_and_changed_and_drops_no_row(tmp_path):
    unclosed = struct.pack("<2sBBiBIII8d", b"GP", 0, 1, 27700, 1, 3, 1, 4, 0, 0, 3, 0, 3, 3, 0, 3)
    flat = "POLYGON ((0 0, 1 0, 2 0, 0 0))"
    geometries = [square(0), "POLYGON ((0 0, 2 2, 2 0, 0 2, 0 0))", flat, unclosed, b"junk"]
    source = build(tmp_path / "in.gpkg", geometries, columns={"id TEXT": list("abcde")})
    result = repair(source, tmp_path / "out.gpkg", id_column="id")
    assert (result.changed.ids, result.noted["unrepaired"].ids) == (["b", "d"], ["c", "e"])
    assert {name: count for name, count in result.counts.items() if name.startswith(("inv", "unr"))} == {
        "invalid_before": 2,
        "unreadable_before": 2,
        "invalid_after": 1,
        "unreadable_after": 1,
    }
    assert result.counts["self_intersection_before"] == 2
    assert rows(tmp_path / "out.gpkg", "SELECT geom FROM parcels WHERE fid = 5") == [(b"junk",)]
    assert (result.rows_out, result.counts["stray_parts"]) == (5, 0)


@pytest.mark.parametrize(("method", "area"), [("structure", 7), ("linework", 6)])
def test_methods(tmp_path, method, area):
    overlapping = "MULTIPOLYGON (((0 0, 2 0, 2 2, 0 2, 0 0)), ((1 1, 3 1, 3 3, 1 3, 1 1)))"
    source = build(tmp_path / "in.gpkg", [overlapping, square(0)], geometry_type="MULTIPOLYGON")
    repair(source, tmp_path / "out.gpkg", method=method)
    mended = shapes(tmp_path / "out.gpkg")[1]
    assert (mended.is_valid, mended.geom_type, mended.area) == (True, "MultiPolygon", area)
    assert rows(tmp_path / "out.gpkg", "SELECT geom FROM parcels WHERE fid = 2") == [(blob(square(0)),)]


SQUARE = "((20 0, 21 0, 21 1, 20 1, 20 0))"
OVERLAPPING = "MULTIPOLYGON (((0 0, 2 0, 2 2, 0 2, 0 0)), ((1 1, 3 1, 3 3, 1 3, 1 1)))"


@pytest.mark.parametrize(
    ("method", "broken", "noted"),
    [
        (
            "structure",
            f"MULTIPOLYGON (((4 4, 6 4, 6 6, 4 4), (0 0, 9 0, 9 9, 0 9, 0 0)), {SQUARE})",
            ["unrepaired"],
        ),
        ("structure", f"MULTIPOLYGON (((0 0, 1 0, 2 0, 0 0)), {SQUARE})", ["lost_parts"]),
        ("linework", f"MULTIPOLYGON (((0 0, 1 0, 2 0, 0 0)), {SQUARE})", ["lost_parts"]),
        ("structure", "MULTILINESTRING ((0 0, 0 0), (1 1, 2 2))", ["lost_parts"]),
        ("structure", f"GEOMETRYCOLLECTION (LINESTRING (0 0, 0 0), POLYGON {SQUARE})", ["lost_parts"]),
        ("structure", "POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0), (5 5, 15 5, 15 6, 5 6, 5 5))", ["lost_area"]),
        ("structure", "POLYGON Z ((0 0 0, 9 0 0, 12 0 5, 15 0 0, 9 0 0, 0 9 0, 0 0 0))", ["lost_parts"]),
        ("linework", OVERLAPPING, ["lost_area"]),
        ("structure", OVERLAPPING, []),
        ("structure", "POLYGON ((0 0, 7 3, 7 0, 0 2, 0 0))", []),
    ],
)
def test_whatever_is_removed_is_listed(tmp_path, method, broken, noted):
    source = build(tmp_path / "in.gpkg", [square(0), broken], geometry_type="GEOMETRY")
    result = repair(source, tmp_path / "out.gpkg", method=method)
    assert {name: features.fids for name, features in result.noted.items()} == {name: [2] for name in noted}

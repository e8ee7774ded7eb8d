"""The example of a house policy, on small files with one fault each."""

import re
from pathlib import Path

import pytest

import fixtures
from airflow_gpkg_quality import check
from airflow_gpkg_quality.contract.loading import load_contract
from tests.builder import build, edit

PDOK = Path(fixtures.__file__).parent / "contracts/pdok.yaml"
RING = "155000 463000, 155010 463000, 155010 463010, 155000 463000"
CLOCKWISE = ", ".join(reversed(RING.split(", ")))
CROSSED = "155000 463000, 155010 463010, 155010 463000, 155000 463010"


@pytest.fixture(scope="module")
def pdok():
    return load_contract(PDOK)


def dutch(path, shapes=(f"POLYGON (({RING}))",), **options):
    return build(path, list(shapes), **{"srs_id": 28992} | options)


def codes(report):
    assert not [one.message for one in report.results if one.status == "errored"]
    failed = [one for one in report.results if one.status == "failed" and one.reason]
    assert all(one.blocks == one.reason.startswith("RQ") for one in failed)
    return {one.reason.partition(":")[0] for one in failed}


def test_a_sound_file_passes_and_every_current_code_has_a_rule(path, pdok):
    build(dutch(path), 0, layer="owners", geometry_type=None, columns={"Name TEXT": []})
    report = check(path, pdok)
    assert not report.blocking and not codes(report)
    stated = set(re.findall(r"reason: '(R[QC]\d+): ", PDOK.read_text()))
    requirements = {f"RQ{n}" for n in (1, 2, 4, 6, 7, 8, 9, 10, 11, 13, 14, 15, 21, 22, 23, 24, 26)}
    assert stated == requirements | {f"RC{n}" for n in (17, 18, 19, 20, 25)}


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        ({"layer": "Second"}, "RQ1"),
        ({"shapes": []}, "RQ2 RC25"),
        ({"columns": {"_name TEXT": ["a"]}}, "RQ6"),
        ({"index": False}, "RQ9"),
        ({"srs_id": 3857}, "RQ13"),
        ({"srs_id": 27700}, "RQ13 RQ22"),
        ({"geometry_type": "GEOMETRY"}, "RQ14 RQ15"),
        ({"geometry_type": "MULTIPOLYGON"}, "RQ15"),
        ({"layer": "a" * 57}, ""),
        ({"columns": {f"{'a' * 58} TEXT": ["a"]}}, "RQ21"),
        ({"shapes": [f"LINESTRING ({CROSSED})"], "geometry_type": "LINESTRING"}, "RQ23"),
        ({"shapes": [b"\x00\x01 not a GeoPackage geometry"], "index": False}, "RQ9 RQ23"),
        ({"shapes": ["POLYGON EMPTY", None]}, "RQ24"),
        ({"shapes": ["POINT Z (155000 463000 0)"], "geometry_type": "POINT", "z": 1}, "RC19"),
        ({"shapes": [f"POLYGON (({CLOCKWISE}))"]}, "RC20"),
    ],
)
def test_a_second_layer_with_a_fault(path, pdok, layer, expected):
    assert codes(check(dutch(dutch(path), **{"layer": "second"} | layer), pdok)) == set(expected.split())


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("CREATE VIEW unlisted AS SELECT 1", "RQ4"),
        ("DROP TABLE gpkg_extensions", "RQ9"),
        ("UPDATE rtree_parcels_geom_rowid SET nodeno = 2", "RQ10"),
        ("DROP TABLE rtree_parcels_geom", "RQ10"),
        ("UPDATE gpkg_ogr_contents SET feature_count = 0", "RQ11"),
        ("UPDATE gpkg_contents SET data_type = 'attributes'", "RQ26"),
        ("CREATE TABLE a (b INTEGER REFERENCES parcels (fid)); INSERT INTO a VALUES (9)", "RQ8"),
        (
            "CREATE TABLE keyless AS SELECT geom AS shape FROM parcels; "
            "INSERT INTO gpkg_contents (table_name, data_type, srs_id) "
            "VALUES ('keyless', 'features', 28992); "
            "INSERT INTO gpkg_geometry_columns VALUES ('keyless', 'shape', 'POLYGON', 28992, 0, 0)",
            "RQ7 RQ9 RC17 RC18 RC25",
        ),
    ],
)
def test_a_file_that_was_edited(path, pdok, statements, expected):
    dutch(path)
    for statement in statements.split("; "):
        edit(path, statement)
    assert codes(check(path, pdok)) == set(expected.split())

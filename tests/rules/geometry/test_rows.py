"""The geometry rules that judge each row alone."""

import pytest
import shapely

from airflow_gpkg_quality import check
from airflow_gpkg_quality.rules.geometry import RULES
from tests.blobs import blob_of, circle, container, header, points
from tests.builder import build, contract, square

BOW_TIE = "POLYGON ((450000 200000, 450002 200002, 450002 200000, 450000 200002, 450000 200000))"
DISC = header() + container(10, circle(450_000, 200_100, 10))
POINT, LINE = "POINT (450000 200000)", "LINESTRING (450000 200000, 450001 200001)"
TWO_SQUARES = shapely.MultiPolygon([square(5), square(7)])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "delivery.gpkg"


def verdict(path, rule, **keys):
    record = check(path, contract(**keys) if keys else None).record(rule)
    return "passed" if record.status == "passed" else (record.severity, list(record.fids))


def test_a_sound_layer_passes_every_rule(path):
    geometry = {"extent": [4e5, 1e5, 5e5, 3e5], "precision": 0, "dimensions": "XYZ", "unique": True}
    geometry |= {"orientation": "counterclockwise", "simple": True, "single_part": True, "max_vertices": 5}
    geometry |= {"area": [99, 101], "length": [39, 41], "z": [0, 5]}
    corners = ("420000 120000", "420010 120000", "420010 120010", "420000 120010", "420000 120000")
    square = f"POLYGON Z (({', '.join(f'{corner} 3' for corner in corners)}))"
    report = check(build(path, [square], z=1), contract(geometry_type="Polygon", geometry=geometry))
    found = {
        record.rule: (record.status, record.count) for record in report.results if record.level == "geometry"
    }
    assert found == {rule.id: ("passed", 0) for rule in RULES}


@pytest.mark.parametrize("geometries", [[], [None, None], [None, "POLYGON EMPTY", "POLYGON EMPTY"]])
def test_null_and_empty_offend_only_geometry_present(path, geometries):
    geometry = {"extent": [4e5, 1e5, 5e5, 3e5], "precision": 0, "dimensions": "XYZ", "unique": True}
    report = check(build(path, geometries), contract(geometry_type="Polygon", geometry=geometry))
    assert report.passed
    assert [record.rule for record in report.warnings] == ["geometry.present"] * bool(geometries)


def test_an_attribute_table_has_no_geometry_rules(path):
    report = check(build(path, geometry_type=None, columns={"n INTEGER": [1, 2, 3]}))
    assert not [record for record in report.results if record.level == "geometry"]


def test_a_rule_can_be_switched_off(path):
    assert check(build(path, [BOW_TIE]), contract(geometry={"valid": False})).passed


def test_unreadable_blobs_cost_one_finding_each_and_the_rest_are_checked(path):
    unclosed = header() + container(3, points((0, 0), (1, 0), (1, 1), (0, 1)))
    report = check(build(path, [square(0), unclosed, None, square(1).wkb, BOW_TIE]))
    readable = report.record("geometry.readable")
    assert (readable.fids, readable.checked, readable.blocks) == ((2, 4), 4, True)
    assert [example.message for example in readable.examples] == [
        "a ring is not closed",
        "the blob has no GP header",
    ]
    assert [record.rule for record in report.blocking] == ["geometry.readable", "geometry.valid"]


def test_null_and_empty_block_only_when_the_contract_forbids_them(path):
    build(path, [None, square(0), "POLYGON EMPTY"])
    assert verdict(path, "geometry.present") == ("warning", [1, 3])
    assert verdict(path, "geometry.present", geometry={"present": True}) == ("error", [1, 3])


def test_an_invalid_geometry_has_its_id_reason_and_place(path):
    build(path, [square(3), BOW_TIE, None], columns={"id INTEGER": [71, 72, 73]})
    record = check(path, contract(id_column="id")).record("geometry.valid")
    assert (record.fids, record.ids, record.checked, record.blocks) == ((2,), (72,), 2, True)
    assert record.examples[0].message == "Self-intersection at (450001, 200001)"
    assert record.examples[0].at == (450001, 200001)
    assert verdict(path, "geometry.valid", geometry={"valid": {"where": "id != 72"}}) == "passed"


def test_curves_pass_and_are_said_to_be_linearised(path):
    report = check(
        build(path, [DISC, square(0)], geometry_type="CURVEPOLYGON"), contract(geometry={"precision": 0})
    )
    assert not [record for record in report.results if record.level == "geometry" and record.count != 0]
    assert "1 with curves were linearised" in report.record("geometry.valid").message


@pytest.mark.parametrize(
    ("declared", "second", "expected"),
    [
        ("GEOMETRY", POINT, "passed"),
        ("SURFACE", DISC, "passed"),
        ("POLYGON", TWO_SQUARES, ("warning", [2])),
        ("POLYGON", DISC, ("warning", [2])),
        ("POLYGON", "GEOMETRYCOLLECTION EMPTY", ("warning", [2])),
        ("POLYGON", LINE, ("error", [2])),
        ("MULTIPOLYGON", TWO_SQUARES, ("warning", [1])),
        ("GEOMETRYCOLLECTION", TWO_SQUARES, ("warning", [1])),
    ],
)
def test_stored_types_are_held_to_the_declared_one_by_the_hierarchy(path, declared, second, expected):
    assert verdict(build(path, [square(0), second], geometry_type=declared), "geometry.type") == expected


def test_the_contract_can_forbid_multiparts(path):
    build(path, [square(0), TWO_SQUARES])
    assert verdict(path, "geometry.type", geometry_type="Polygon") == ("error", [2])
    assert verdict(path, "geometry.type", geometry={"type": True}) == ("error", [2])
    assert verdict(path, "geometry.type", geometry_type=["Polygon", "MultiPolygon"]) == ("warning", [2])


MEASURED = [POINT, "POINT Z (450001 200000 3)", "POINT M (450002 200000 3)", "POINT ZM (450003 200000 3 4)"]


@pytest.mark.parametrize(
    ("z", "m", "expected"),
    [
        (2, 2, "passed"),
        (0, 2, ("warning", [2, 4])),
        (2, 1, ("warning", [1, 2])),
        (1, 0, ("warning", [1, 3, 4])),
    ],
)
def test_dimensions_are_held_to_the_catalogue(path, z, m, expected):
    assert verdict(build(path, MEASURED, geometry_type="POINT", z=z, m=m), "geometry.dimensions") == expected


def test_dimensions_are_held_to_the_contract(path):
    build(path, MEASURED, geometry_type="POINT", z=2, m=2)
    assert verdict(path, "geometry.dimensions", geometry={"dimensions": "XYM"}) == ("error", [1, 2, 4])


@pytest.mark.parametrize(
    ("blob", "expected"),
    [
        (blob_of(square(1), big_endian=True, envelope=(450010, 450020, 200000, 200010)), "passed"),
        (blob_of(square(1), envelope=(450010.01, 450020, 200000, 200010)), "passed"),
        (blob_of(square(1), envelope=(450010, 450015, 200000, 200010)), ("error", [2])),
        (blob_of(square(1), envelope=(450010, 200000, 450020, 200010)), ("error", [2])),
        (blob_of(square(1), envelope=(float("nan"),) * 4), ("error", [2])),
        (blob_of(square(1), envelope=(0, 450020, 200000, 200010)), ("warning", [2])),
        (blob_of(square(1), srs_id=4326), ("error", [2])),
        (blob_of(square(1), srs_id=0), ("warning", [2])),
        (blob_of(square(1), srs_id=0, empty=True), ("error", [2])),
        (blob_of("POLYGON EMPTY", empty=False), ("warning", [2])),
        (blob_of("POLYGON EMPTY", envelope=(float("nan"),) * 4), "passed"),
        (header(envelope=(449990, 450010, 200090, 200110)) + DISC[8:], "passed"),
    ],
    ids=range(12),
)
def test_the_header_is_held_to_the_geometry_and_the_layer(path, blob, expected):
    assert verdict(build(path, [square(0), blob]), "geometry.header") == expected


def test_precision_names_the_vertex_and_forgives_binary_fractions(path):
    lines = [
        [(450000.1 + 0.2, 6200000.007), (0.1 + 0.2, -1.001)],
        [(450000, 200000), (450000.0001, 200000), (1.23456, 0)],
        [(450000, 200000), (450001, 6200000.0000001)],
    ]
    build(path, [None, *map(shapely.LineString, lines)], geometry_type="LINESTRING")
    record = check(path, contract(geometry={"precision": 3})).record("geometry.precision")
    assert (record.fids, record.checked, record.blocks) == ((3, 4), 3, True)
    assert record.examples[0].at == (450000.0001, 200000)


def test_every_member_of_a_group_of_repeats_counts(path):
    geometries = [square(0), square(1), blob_of(square(0), big_endian=True), None, None, square(0)]
    build(path, geometries, fids=[2, 4, 6, 8, 10, 12], columns={"id TEXT": list("abcdef")})
    record = check(path, contract(id_column="id")).record("geometry.unique")
    assert (record.fids, record.ids, record.checked, record.warns) == ((2, 6, 12), ("a", "c", "f"), 4, True)
    assert record.examples[1].message == "the same geometry as fid 2"
    assert verdict(path, "geometry.unique", geometry={"unique": {"where": "fid > 2"}}) == ("error", [6, 12])


def test_repeats_are_found_across_batches(path):
    places = [shapely.Point(450_000 + row % 9000, 200_000) for row in range(9001)]
    assert verdict(build(path, places, geometry_type="POINT"), "geometry.unique") == ("warning", [1, 9001])

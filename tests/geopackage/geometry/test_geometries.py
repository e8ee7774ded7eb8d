import math
import random
import struct

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality.geopackage.geometry import TYPE_NAMES, Geometries, Kind, layout
from airflow_gpkg_quality.geopackage.geometry.single import blob_bounds, blob_is_empty
from tests.blobs import blob_of, circle, container, header, points, string

SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]
WKTS = [
    "POINT (1 2)",
    "POINT Z (1 2 3)",
    "POINT M (1 2 3)",
    "POINT ZM (1 2 3 4)",
    "POINT EMPTY",
    "LINESTRING (0 0, 3 4, 3 9)",
    "LINESTRING ZM (0 0 1 2, 3 4 5 6)",
    "LINESTRING (1 1, 1 1)",
    "LINESTRING EMPTY",
    "POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0), (1 1, 2 1, 2 2, 1 1), (5 5, 6 5, 6 6, 5 5))",
    "POLYGON Z ((0 0 1, 9 0 2, 9 9 3, 0 0 1))",
    "POLYGON ((0 0, 2 2, 2 0, 0 2, 0 0))",
    "POLYGON EMPTY",
    "MULTIPOINT ((1 2), (3 4), (-5 6))",
    "MULTIPOINT (EMPTY, (3 4))",
    "MULTILINESTRING M ((0 0 1, 1 1 2), (5 5 3, 6 7 4, 8 8 5))",
    "MULTIPOLYGON (((0 0, 9 0, 9 9, 0 9, 0 0), (1 1, 2 1, 2 2, 1 1)), ((20 20, 21 20, 21 22, 20 20)))",
    "MULTIPOLYGON (((0 0, 4 0, 4 4, 0 0)), EMPTY)",
    "MULTIPOLYGON EMPTY",
    "GEOMETRYCOLLECTION (POINT (7 7), GEOMETRYCOLLECTION (POLYGON ((0 0, 4 0, 4 4, 0 0))))",
    "GEOMETRYCOLLECTION (POINT EMPTY)",
]


@pytest.fixture(params=[1, 10**9], ids=["side by side", "row by row"])
def either_walk(request, monkeypatch):
    monkeypatch.setattr(layout, "FEWEST_ROWS_IN_STEP", request.param)


@pytest.mark.usefixtures("either_walk")
@pytest.mark.parametrize("big_endian", [False, True])
def test_measures_equal_those_of_geos(big_endian):
    shapes = shapely.from_wkt(WKTS)
    geometries = Geometries([blob_of(shape, big_endian) for shape in shapes])
    assert geometries.readable.all()
    assert [TYPE_NAMES[code] for code in geometries.types] == [shape.geom_type for shape in shapes]
    np.testing.assert_array_equal(geometries.empty, shapely.is_empty(shapes))
    np.testing.assert_array_equal(geometries.has_z, shapely.has_z(shapes))
    np.testing.assert_array_equal(geometries.has_m, shapely.has_m(shapes))
    np.testing.assert_array_equal(geometries.bounds, shapely.bounds(shapes))
    np.testing.assert_allclose(geometries.areas, shapely.area(shapes))
    np.testing.assert_allclose(geometries.lengths, shapely.length(shapes))
    vertices = geometries.vertices
    np.testing.assert_array_equal(np.c_[vertices.x, vertices.y], shapely.get_coordinates(shapes))
    assert shapely.equals_identical(geometries.shapes, shapes).all()
    assert geometries.invalid == {
        7: ("Too few points in geometry component", 1, 1),
        11: ("Self-intersection", 1, 1),
    }


def test_rings_know_their_row_part_and_kind():
    vertices = Geometries([None, blob_of(WKTS[16]), blob_of("POINT EMPTY"), blob_of(WKTS[5])]).vertices
    assert vertices.rows.tolist() == [1, 1, 1, 3]
    assert vertices.parts.tolist() == [0, 0, 1, 2]
    assert vertices.kinds.tolist() == [Kind.SHELL, Kind.HOLE, Kind.SHELL, Kind.LINE]
    assert vertices.offsets.tolist() == [0, 5, 9, 13, 16]


@pytest.mark.parametrize("values", [[], [None], [None] * 40, ["text"] * 40])
def test_a_batch_without_geometry_has_every_measure(values):
    geometries = Geometries(values)
    assert not geometries.present.any()
    assert geometries.centres.shape == (len(values), 2)
    assert np.isnan(geometries.bounds).all()
    assert np.isnan(geometries.headers.envelopes).all()
    assert geometries.areas.sum() == geometries.lengths.sum() == geometries.hashes.sum() == 0
    assert geometries.invalid == {}
    assert geometries.shapes.tolist() == [None] * len(values)


@pytest.mark.parametrize("big_endian", [False, True])
def test_header_fields_are_read_as_claimed(big_endian):
    geometries = Geometries(
        [
            blob_of("POINT (1 2)", big_endian, srs_id=-1, envelope=(5, 6, 7, 8, 0, 0), empty=True),
            blob_of("POINT (1 2)"),
        ]
    )
    assert geometries.headers.srs_ids.tolist() == [-1, 27700]
    assert geometries.headers.empty_flags.tolist() == [True, False]
    np.testing.assert_array_equal(geometries.headers.envelopes, [[5, 7, 6, 8], [math.nan] * 4])
    assert geometries.bounds.tolist() == [[1, 2, 1, 2]] * 2


@pytest.mark.usefixtures("either_walk")
@pytest.mark.parametrize(
    ("value", "why"),
    [
        ("POINT (1 2)", "is text"),
        (7, "a number"),
        (b"", "no GP header"),
        (shapely.Point(1, 2).wkb, "no GP header"),
        (b"GP\0", "truncated"),
        (header(), "truncated"),
        (b"GP\1" + blob_of("POINT (1 2)")[3:], "version 1"),
        (b"GP\0\x21" + blob_of("POINT (1 2)")[4:], "extension"),
        (b"GP\0\x0b" + blob_of("POINT (1 2)")[4:], "envelope code 5"),
        (blob_of("POINT Z (1 2 3)")[:-1], "truncated"),
        (header() + b"\2" + bytes(20), "byte order 2"),
        (header() + container(99), "type 99"),
        (header() + string(2, (0, 0)), "only one point"),
        (header() + container(3, points(*SQUARE[:-1])), "not closed"),
        (header() + container(3, points((math.nan, 0), *SQUARE, (math.nan, 0))), "not closed"),
        (header() + container(3, points((0, 0), (0, 0))), "fewer than 3"),
        (header() + container(3, points(), points(*SQUARE)), "empty outer ring"),
        (header() + container(6, string(2, *SQUARE)), "MultiPolygon holds a LineString"),
        (header() + struct.pack("<BII", 1, 2, 10**9) + bytes(32), "1,000,000,000 points"),
        (header() + struct.pack("<BII", 1, 6, 2**32 - 1), "4,294,967,295 parts"),
        pytest.param(header() + struct.pack("<BII", 1, 7, 1) * 100_000, "nested", id="nesting"),
        (header() + string(8, *SQUARE[:4]), "not 4"),
        pytest.param(header() + struct.pack("<BII", 1, 8, 200_003) + bytes(16 * 200_003), "arcs", id="arcs"),
        (header() + container(9, string(8, *SQUARE[:3]), string(2, (5, 5), (6, 6))), "do not join"),
    ],
)
def test_one_bad_value_costs_one_row(value, why):
    good = blob_of("POLYGON ((0 0, 4 0, 4 4, 0 0))")
    geometries = Geometries([good, value, None, good])
    assert list(geometries.problems) == [1]
    assert why in geometries.problems[1]
    assert geometries.readable.tolist() == [True, False, False, True]
    assert geometries.null.tolist() == [False, False, True, False]
    assert geometries.areas.tolist() == [8, 0, 0, 8]
    assert geometries.shapes[1] is None
    assert geometries.invalid == {}
    assert blob_bounds(value) is None


def test_hashes_ignore_the_encoding_and_nothing_else():
    others = [
        "POINT (2 1)",
        "POINT (-1 -2)",
        "POINT Z (1 2 4)",
        "POINT ZM (1 2 3 5)",
        "MULTIPOINT ((1 2))",
        "MULTIPOINT ((3 4), (1 2), (-5 6))",
        "LINESTRING (3 9, 3 4, 0 0)",
        "GEOMETRYCOLLECTION (POINT (7 7), POLYGON ((0 0, 4 0, 4 4, 0 0)))",
    ]
    wkts = WKTS + others
    hashes = Geometries([blob_of(wkt) for wkt in wkts]).hashes.tolist()
    assert len(set(hashes)) == len(wkts)
    assert [
        Geometries([blob_of(wkt, True, srs_id=4, envelope=(1, 2, 3, 4))]).hashes[0] for wkt in wkts
    ] == hashes
    assert Geometries.from_shapes(shapely.from_wkt(wkts * 30)).hashes.tolist() == hashes * 30
    assert len(set(Geometries([blob_of("POINT (0 1)"), blob_of("POINT (-0 1)")]).hashes)) == 1


def test_a_grid_of_round_numbers_has_no_collision():
    x, y = np.mgrid[-100:100, -100:100].reshape(2, -1)
    assert len(set(Geometries.from_shapes(shapely.box(x, y, x + 1, y + 1)).hashes.tolist())) == len(x)


def test_curves_are_linearised_but_keep_their_stored_type_and_vertices():
    geometries = Geometries([header() + container(10, circle(0, 0, 10)), blob_of("POINT (1 2)")])
    assert geometries.curved.tolist() == [True, False]
    assert TYPE_NAMES[geometries.types[0]] == "CurvePolygon"
    assert geometries.shapes[0].geom_type == "Polygon"
    assert geometries.areas[0] == pytest.approx(100 * math.pi, rel=1e-3)
    assert geometries.stored_vertices.counts.tolist() == [5, 1]
    assert geometries.wkb_at([0]) == [container(10, circle(0, 0, 10))]


@pytest.mark.parametrize(("reach", "valid"), [(99.99, True), (100, True), (100.05, False), (105, False)])
def test_a_hole_close_to_an_arc_is_judged_against_the_arc_not_its_chords(reach, valid):
    tip = (reach * math.cos(0.593), reach * math.sin(0.593))
    hole = string(2, tip, (0, 10), (0, -10), tip)
    geometries = Geometries([header() + container(10, circle(0, 0, 100), hole)])
    assert not geometries.shapes[0].is_valid
    assert (geometries.invalid == {}) is valid


@pytest.mark.parametrize(("apart", "valid"), [(69.99, True), (70, True), (70.02, False)])
def test_a_round_hole_may_touch_a_round_shell(apart, valid):
    hole = circle(apart * math.cos(0.593), apart * math.sin(0.593), 30)
    assert (Geometries([header() + container(10, circle(0, 0, 100), hole)]).invalid == {}) is valid


def test_a_curve_that_crosses_itself_is_invalid():
    ring = container(9, string(8, (0, 0), (5, 5), (10, 0)), string(2, (10, 0), (3, 9), (0, 0)))
    assert Geometries([header() + container(10, ring)]).invalid[0][0] == "Self-intersection"


def test_a_tin_with_an_upright_face_is_readable_and_not_invalid():
    face = container(1017, points((0, 0, 0), (1, 0, 0), (1, 0, 5), (0, 0, 0)))
    geometries = Geometries([header() + container(1016, face)])
    assert TYPE_NAMES[geometries.types[0]] == "TIN"
    assert geometries.shapes[0].geoms[0].geom_type == "Polygon"
    assert geometries.invalid == {}


def test_one_blob_has_the_bounds_that_it_has_in_a_batch():
    blobs = [blob_of(wkt, big_endian) for wkt in WKTS for big_endian in (False, True)]
    blobs += [header() + circle(0, 0, 5), header() + string(2, (math.nan, 1), (2, 3), (4, 5))]
    geometries = Geometries(blobs)
    assert [blob_is_empty(blob) for blob in blobs] == geometries.empty.tolist()
    np.testing.assert_array_equal([blob_bounds(b) or [math.nan] * 4 for b in blobs], geometries.bounds)
    assert blob_is_empty(None) is blob_is_empty(b"junk") is None


def damaged(rng, blob):
    data = bytearray(blob)
    for _ in range(rng.randrange(3)):
        at = rng.randrange(len(data))
        patch = rng.choice(
            [b"\0", b"\1", b"\2", b"\3", rng.randbytes(1), b"\xff" * 4, b"\xf0\x7f", b"\xf8\x7f"]
        )
        data[at : at + len(patch)] = patch
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(3))
def test_damaged_blobs_read_alike_in_both_walks_and_in_geos(seed, monkeypatch):
    rng = random.Random(seed)
    sound = [blob_of(wkt, big_endian) for wkt in WKTS for big_endian in (False, True)]
    blobs = [damaged(rng, rng.choice(sound)) for _ in range(3000)]
    monkeypatch.setattr(layout, "FEWEST_ROWS_IN_STEP", rng.choice([1, 24]))
    together = Geometries(blobs)
    assert 500 < len(together.problems) < 2500
    monkeypatch.setattr(layout, "FEWEST_ROWS_IN_STEP", 10**9)
    alone = Geometries(blobs)
    assert together.problems == alone.problems
    for measure in ("types", "has_z", "has_m", "empty", "bounds", "hashes", "areas", "lengths", "centres"):
        np.testing.assert_array_equal(getattr(together, measure), getattr(alone, measure))
    np.testing.assert_array_equal(shapely.is_geometry(together.shapes), together.readable)
    plain = np.flatnonzero(together.present & ~together.curved & ~together.faceted)
    with np.errstate(all="ignore"):
        invalid = plain[shapely.is_valid_reason(together.shapes[plain]) != "Valid Geometry"]
    assert [row for row in together.invalid if not together.curved[row]] == invalid.tolist()

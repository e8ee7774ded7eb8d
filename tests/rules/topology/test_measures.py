"""Each measure on shapes that can be checked by eye."""

import numpy as np
import pyproj
import pytest
import shapely
from shapely import box

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.rules.base import CannotJudge
from airflow_gpkg_quality.rules.topology.measures import find_defects

BOWTIE = "POLYGON ((0 0, 10 10, 10 0, 0 10, 0 0))"


def shapes_of(items):
    with np.errstate(invalid="ignore"):
        return [shapely.from_wkt(item) if isinstance(item, str) else item for item in items]


def find(rule, *items, metres=0.01, crs=27700):
    return list(find_defects(shapes_of(items), [rule], crs=crs, tolerance_m=metres)[rule].findings)


@pytest.mark.parametrize(
    ("wkt", "places"),
    [
        (BOWTIE, [(5, 5)]),
        ("POLYGON Z ((0 0 1, 10 10 2, 10 0 3, 0 10 4, 0 0 1))", [(5, 5)]),
        ("POLYGON ((0 0, 10 10, 20 0, 20 10, 10 0, 0 10, 0 0))", [(5, 5), (15, 5)]),
        ("POLYGON ((0 0, 10 0, 10 10, 5 0, 0 10, 0 0))", [(5, 0)]),
        ("POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0), (8 4, 11 4, 11 6, 8 6, 8 4))", [(9, 4), (9, 6)]),
        ("MULTIPOLYGON (((0 0, 2 0, 2 2, 0 2, 0 0)), ((1 1, 3 1, 3 3, 1 3, 1 1)))", [(1, 2), (2, 1)]),
        ("MULTIPOLYGON (((20 0, 20 0, 20 0, 20 0)), ((0 0, 10 10, 10 0, 0 10, 0 0)))", [(5, 5)]),
        (f"GEOMETRYCOLLECTION (POINT (1 1), {BOWTIE})", [(5, 5)]),
        ("LINESTRING (0 0, 10 10, 10 0, 0 10)", [(5, 5)]),
        ("LINESTRING (0 0, 10 0, 0 0)", [(10, 0)]),
    ],
)
def test_self_intersections_are_placed(wkt, places):
    (finding,) = find("self_intersections", box(0, 0, 1, 1), wkt)
    assert (finding.fid, finding.size) == (1, len(places))
    assert shapely.from_wkb(finding.place) == shapely.MultiPoint(places)


@pytest.mark.parametrize(
    "wkt",
    [
        "LINESTRING (0 0, 10 0, 10 10, 0 0)",
        "MULTILINESTRING ((0 0, 5 5, 9 9), (0 9, 4 5, 9 0))",
        "POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0), (0 4, 3 3, 3 6, 0 4))",
        "POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0), (20 20, 21 20, 21 21, 20 20))",
    ],
)
def test_what_is_no_self_intersection(wkt):
    assert find("self_intersections", wkt) == []


@pytest.mark.parametrize(
    ("shape", "count"),
    [
        (box(0, 0, 5000, 0.0099), 1),
        (box(450_000, 200_000, 455_000, 200_000.01), 0),
        (box(0, 0, 5000, 0.0101), 0),
        (box(0, 0, 0.009, 0.009), 1),
        (box(0, 0, 100, 100) - box(0.005, 0.005, 99.995, 99.995), 1),
        (box(0, 0, 100, 0.001) | box(50, 0, 50.02, 0.02), 0),
        (shapely.MultiPolygon([box(0, 0, 9, 9), box(10, 0, 10.005, 9), box(11, 0, 11.005, 9)]), 2),
        (BOWTIE, 0),
        ("POLYGON ((0 0, 5 5, 9 9, 0 0))", 1),
        ("LINESTRING (0 0, 9 9)", 0),
    ],
)
def test_a_sliver_is_a_part_that_no_circle_fits_in(shape, count):
    assert len(find("slivers", shape)) == count


def test_duplicate_vertices():
    found = find(
        "duplicate_vertices",
        "POLYGON ((0 0, 5 0, 5 0, 5 5, 0 0, 0 0))",
        "MULTILINESTRING ((0 0, 1 1), (1 1, 2 2))",
        "MULTIPOINT (1 1, 2 2, 1 1)",
        "POINT (1 1)",
        "POINT (1 1)",
    )
    assert [(one.fid, one.size) for one in found] == [(0, 2), (2, 1)]


def test_nested_and_equal_polygons_overlap():
    found = find("overlaps", box(0, 0, 9, 9), box(2, 2, 4, 4), box(0, 0, 9, 9), box(9, 0, 12, 9))
    assert sorted((one.fid, one.other_fids, one.size) for one in found) == [
        (0, (1,), 4),
        (0, (2,), 81),
        (1, (2,), 4),
    ]


def test_the_members_of_one_feature_do_not_overlap_each_other():
    members = [box(0, 0, 2, 2), box(1, 1, 3, 3)]
    for shape in (shapely.MultiPolygon(members), shapely.GeometryCollection(members)):
        assert [one.size for one in find("overlaps", shape, box(0, 0, 9, 9))] == [7]
        assert find("gaps", shape) == []


@pytest.mark.parametrize(
    ("neighbour", "lengths"),
    [
        (box(10, 0, 20, 10), []),
        (box(10.005, 0, 20, 10), [10]),
        (box(9.995, 0, 20, 10), [10]),
        (box(10.02, 0, 20, 10), []),
        (box(10, 4, 20, 20), [6]),
        ("POLYGON ((10 0, 20 0, 20 10, 10 10, 10 5, 10 0))", [10]),
        (box(10.002, 9.998, 20, 20), []),
        ("POLYGON ((10 0, 20 0, 11 10, 10 0))", []),
        (box(0, 0, 10, 10), []),
    ],
)
def test_mismatched_edges(neighbour, lengths):
    assert [one.size for one in find("mismatched_edges", box(0, 0, 10, 10), neighbour)] == pytest.approx(
        lengths
    )


@pytest.mark.parametrize(
    ("line", "ends"),
    [
        ("LINESTRING (0 0, 9 9)", []),
        ("LINESTRING (5 0, 5 8.995)", []),
        ("LINESTRING (5 0, 5 8.98)", [(5, 8.98)]),
        ("LINESTRING (5 0, 5 9.5)", [(5, 9.5)]),
        ("LINESTRING (5 0, 5 4, 5 4.001, 5 4.002)", [(5, 4.002)]),
        ("LINESTRING (5 0, 5 6, 7 6, 5 3)", []),
        ("MULTILINESTRING ((5 0, 5 4), (2 4, 5 4))", [(2, 4)]),
    ],
)
def test_dangles(line, ends):
    assert [one.at for one in find("dangles", "LINESTRING (0 0, 9 0, 9 9, 0 9, 0 0)", line)] == ends


@pytest.mark.parametrize(
    ("crs", "longitude", "latitude"),
    [
        (4326, 10, 0),
        (4326, 20, 70),
        (4807, 2, 47),
        (3857, 20, 70),
        (2263, -74, 40.7),
        (3035, 60, 65),
        (6933, 9, 60),
    ],
)
@pytest.mark.parametrize("turn", [0, 45, 90])
def test_tolerances_are_metres_on_the_ground(crs, longitude, latitude, turn):
    local = f"+proj=aeqd +lon_0={longitude} +lat_0={latitude} +ellps=WGS84"
    transform = pyproj.Transformer.from_crs(local, crs, always_xy=True).transform

    def sizes(rule, *shapes):
        turned = [shapely.affinity.rotate(shape, turn, origin=(0, 0)) for shape in shapes]
        return [
            one.size for one in find(rule, *shapely.transform(turned, transform, interleaved=False), crs=crs)
        ]

    for width, narrow in ((0.0097, True), (0.0103, False)):
        strip, block = box(0, 0, 10, width), box(-1, -1, 11, 1)
        area = [pytest.approx(10 * width, rel=0.01)]
        assert sizes("slivers", strip) == area * narrow
        assert sizes("overlaps", strip, block) == area * (not narrow)
        assert sizes("gaps", block - strip) == area * (not narrow)
        beside = sizes("mismatched_edges", box(0, -5, 10, 0), box(0, width, 10, 5))
        assert beside == [pytest.approx(10, rel=0.01)] * narrow
        lines = shapely.linestrings([[(0, 0), (10, 0)], [(5, width), (5, 9)]])
        assert len(sizes("dangles", *lines)) == 4 - narrow


def test_units_are_never_guessed():
    pair = box(0, 0, 2, 200), box(1, 0, 3, 200)
    with pytest.raises(CannotJudge, match=r"units .* are not known"):
        find("overlaps", *pair, crs=None)
    with pytest.raises(CannotJudge, match="latitudes beyond 90"):
        find("slivers", *pair, crs=4326)
    assert find("overlaps", *pair, crs=None, metres=0)[0].message == "shares 200 square units with fid 1"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "odd",
    [
        None,
        "POLYGON EMPTY",
        "GEOMETRYCOLLECTION EMPTY",
        "POINT (1 1)",
        "LINESTRING (1 1, 1 1)",
        "LINESTRING (1 1, NaN 2, 3 3)",
        "LINESTRING (1 1, Inf 2, 3 3)",
        "POLYGON ((20 20, 20 20, 20 20, 20 20))",
        "POLYGON ((20 20, 21 21, 20 20))",
        "POLYGON ((20 20, 30 20, NaN 30, 20 30, 20 20))",
        "POLYGON ((20 20, 30 20, Inf 30, 20 30, 20 20))",
        "POLYGON ((20 20, 30 20, 1e300 1e300, 20 30, 20 20))",
        "POLYGON ((20 20, 30 20, 1e50 1e50, 20 30, 20 20))",
        "POLYGON ZM ((20 20 1 2, 30 20 1 2, 20 30 1 2, 20 20 1 2))",
    ],
)
def test_an_odd_row_hides_nothing(odd):
    shapes = shapes_of([odd, box(0, 0, 9, 9) - box(1, 1, 2, 2), box(8, 0, 12, 9)])
    found = find_defects(shapes, crs=27700, ids="abc")
    assert [(one.id, one.other_ids) for one in found["overlaps"].findings] == [("b", ("c",))]
    assert [one.id for one in found["gaps"].findings] == ["b"]
    assert not find_defects(shapes[:1], crs=27700)["gaps"].findings


def test_no_shapes_and_bad_arguments():
    assert [len(found.findings) for found in find_defects([], crs=27700).values()] == [0] * 13
    with pytest.raises(UsageError, match="'overlap' is not a topology rule"):
        find_defects([], ["overlap"])
    with pytest.raises(UsageError, match="0 or more"):
        find_defects([], tolerance_m=-1)


def test_an_overlap_gives_a_plain_size_and_its_neighbours_id():
    shapes = [box(0, 0, 9000, 9000), box(1000, 0, 20_000, 9000)]
    (finding,) = find_defects(shapes, ["overlaps"], tolerance_m=0, ids=["a", "b"])["overlaps"].findings
    assert finding.message == "shares 72000000 square units with fid 1 (id b)"

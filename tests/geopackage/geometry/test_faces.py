import numpy as np
import pytest
import shapely

from airflow_gpkg_quality import check
from airflow_gpkg_quality.geopackage.geometry import Geometries
from tests.builder import build
from tests.solids import house

WALL = "((0 0 0, 10 0 0, 10 0 9, 0 0 9, 0 0 0))"
FLOOR = "((0 0 0, 10 0 0, 10 10 0, 0 10 0, 0 0 0))"


def faults(*shapes):
    return Geometries.from_shapes(shapes).faults


def placed(text):
    """The shape near the origin, and in a national grid."""
    shape = shapely.from_wkt(text)
    return shape, shapely.transform(shape, lambda xyz: xyz + np.array([420_000, 120_000, 0]), include_z=True)


@pytest.mark.parametrize(
    "text",
    [
        "LINESTRING Z (0 0 0, 0 0 -50)",
        "MULTILINESTRING Z ((0 0 0, 0 0 -50), (1 1 0, 2 2 0))",
        f"POLYGON Z {WALL}",
        "POLYGON Z ((0 0 0, 10 0 0, 10 0 9, 0 0 9, 0 0 0), (2 0 2, 2 0 4, 4 0 4, 2 0 2))",
        f"MULTIPOLYGON Z ({FLOOR}, {WALL})",
        f"MULTIPOLYGON Z ({FLOOR}, ((0 0 3, 10 0 3, 10 10 3, 0 10 3, 0 0 3)))",
        "MULTIPOLYGON Z (((0 0 6, 9 0 6, 9 4 9, 0 4 9, 0 0 6)), ((0 4 9, 9 4 9, 9 8 6, 0 8 6, 0 4 9)))",
        f"GEOMETRYCOLLECTION Z (POINT Z (1 1 1), LINESTRING Z (0 0 0, 0 0 5), POLYGON Z {WALL})",
    ],
)
def test_heights_make_these_valid(text):
    assert not shapely.is_valid(placed(text)).any()
    assert faults(*placed(text)) == {}


@pytest.mark.parametrize(
    "text",
    [
        "LINESTRING Z (0 0 5, 0 0 5)",
        "MULTILINESTRING Z ((0 0 0, 0 0 -50), (1 1 0, 1 1 0))",
        "LINESTRING Z (0 0 0, 0 0 NaN)",
        "POLYGON Z ((0 0 5, 9 9 5, 9 0 5, 0 9 5, 0 0 5))",
        "POLYGON Z ((0 0 0, 9 9 90, 9 0 90, 0 9 0, 0 0 0))",
        "POLYGON Z ((0 0 0, 9 9 1, 9 0 30, 0 9 31, 0 0 0))",
        "POLYGON Z ((0 0 0, 9 0 9, 9 0 0, 0 0 9, 0 0 0))",
        "POLYGON Z ((0 0 0, 5 0 0, 9 0 0, 0 0 0))",
        "POLYGON Z ((0 0 0, 0 0 5, 0 0 9, 0 0 0))",
        "POLYGON Z ((0 0 0, 9 0 0, 9 0 9, 0 0 9, 0 0 1))",
        "POLYGON Z ((0 0 0, 10 0 0, 10 0 9, 0 0 9, 0 0 0), (2 0 12, 2 0 14, 4 0 14, 2 0 12))",
        f"MULTIPOLYGON Z ({FLOOR}, {FLOOR})",
        f"MULTIPOLYGON Z ({FLOOR}, ((10 0 0, 20 0 0, 10 10 0, 10 0 0)))",
        f"MULTIPOLYGON Z ({FLOOR}, ((10 0 0, 20 0 0, 10 10 0, 10 0 0)), ((30 0 7, 40 0 7, 30 9 7, 30 0 7)))",
        f"MULTIPOLYGON Z ({FLOOR}, ((5 5 0.1, 20 5 0.9, 5 20 0.3, 5 5 0.1)))",
        f"MULTIPOLYGON Z ({WALL}, ((0 0 9, 10 0 9, 10 10 12, 0 10 9, 0 0 9)))",
        f"GEOMETRYCOLLECTION Z (LINESTRING Z (0 0 0, 0 0 5), MULTIPOLYGON Z ({FLOOR}, {FLOOR}))",
    ],
)
def test_heights_do_not_excuse_these(text):
    assert list(faults(*placed(text))) == [0, 1]


def test_a_measure_is_no_height():
    assert list(faults(shapely.from_wkt("LINESTRING M (0 0 0, 0 0 50)"))) == [0]


@pytest.mark.parametrize(
    "place", [{"decimals": 2}, {"x": 0, "y": 0, "decimals": 3}, {"x": 5, "y": 52, "units_per_metre": 1e-5}]
)
def test_a_house_is_valid_at_any_angle_until_a_face_is_twisted(place):
    houses = [house(turn=turn, **place) for turn in np.random.default_rng(1).uniform(0, 7, 100)]
    for faces in houses[::2]:
        faces[2] = shapely.Polygon(np.array(faces[2].exterior.coords)[[0, 2, 1, 3]])
    found = faults(*map(shapely.MultiPolygon, houses))
    assert list(found) == list(range(0, 100, 2))
    assert all(reason.endswith("in face 3") for reason, _, _ in found.values())


def test_the_default_rules_have_nothing_against_boreholes_and_buildings(tmp_path):
    boreholes = [f"LINESTRING Z (420000 120000 {top}, 420000 120000 {top - 50})" for top in (0, -50)]
    shapes = [*boreholes, shapely.MultiPolygon(house()).wkt, house()[1].wkt]
    report = check(build(tmp_path / "in.gpkg", shapes, geometry_type="GEOMETRY", z=1))
    assert [record.key for record in report.results if record.status == "failed"] == []

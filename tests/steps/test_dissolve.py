import numpy as np
import pytest
import shapely

from airflow_gpkg_quality.errors import InputError, UsageError
from airflow_gpkg_quality.steps.dissolve import dissolve
from tests.builder import build, square
from tests.steps.reading import assert_sound, rows, shapes


@pytest.fixture
def source(tmp_path):
    columns = {
        "zone TEXT": ["a", None, "a", None, "b"],
        "people INTEGER": [2**53, 1, 1, None, None],
        "floors TINYINT DEFAULT 1": [100, 1, 100, 2, 3],
        "seen DATETIME": ["2024-01-01T09:00:00+10:00", None, "2024-01-01T00:00:00Z", None, None],
    }
    return build(tmp_path / "in.gpkg", [square(0), None, square(1), square(3), square(5)], columns=columns)


def test_groups_and_aggregations(source, tmp_path):
    out = tmp_path / "out.gpkg"
    aggregations = {
        "people": "sum",
        "floors": "sum",
        "seen": "max",
        "n": ("count", "fid"),
        "m": ("floors", "mean"),
    }
    result = dissolve(source, out, by="ZONE", aggregations=aggregations)
    assert rows(out, "SELECT fid, zone, people, floors, seen, n, m FROM parcels") == [
        (1, "a", 2**53 + 1, 200, "2024-01-01T00:00:00Z", 2, 100.0),
        (2, None, 1, 3, None, 2, 1.5),
        (5, "b", None, 3, None, 1, 3.0),
    ]
    types = dict(rows(out, "SELECT name, type FROM pragma_table_info('parcels')"))
    assert [types[name] for name in ("geom", "floors", "n", "m")] == [
        "MULTIPOLYGON",
        "INTEGER",
        "INTEGER",
        "REAL",
    ]
    assert [shape.area for shape in shapes(out).values()] == [200, 100, 100]
    assert (result.removed.fids, result.counts["rows_with_null_key"]) == ([3, 4], 2)
    assert_sound(out)


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_a_plain_union_on_overlaps_twins_and_t_junctions(tmp_path, seed):
    chance = np.random.default_rng(seed)
    corners, sizes = chance.integers(0, 4, (400, 2)), chance.choice([1, 1, 1, 2, 3], (400, 2))
    boxes, zones = shapely.box(*corners.T, *(corners + sizes).T), chance.integers(0, 100, 400)
    source = build(tmp_path / "in.gpkg", list(boxes), columns={"zone INTEGER": zones.tolist()})
    dissolve(source, tmp_path / "out.gpkg", by=["zone"])
    found = shapes(tmp_path / "out.gpkg")
    assert len(found) == len(set(zones))
    for fid, shape in found.items():
        assert shape.is_valid
        assert shape.equals(shapely.union_all(boxes[zones == zones[fid - 1]]))


def test_an_invalid_member_stops_it(tmp_path):
    source = build(tmp_path / "in.gpkg", [square(0), "POLYGON ((0 0, 1 1, 1 0, 0 1, 0 0))"])
    with pytest.raises(InputError, match=r"repair step first \(fid 2: Self-intersection"):
        dissolve(source, tmp_path / "out.gpkg")


@pytest.mark.parametrize(
    ("aggregations", "message"),
    [
        ({"people": "summ"}, "did you mean 'sum'"),
        ({"seen": "sum"}, "which is DATETIME"),
        ({"zone": "max"}, "is a key"),
        ({"total": "sum"}, "no attribute column 'total'"),
        ({"people": 3}, "must be like"),
    ],
)
def test_bad_aggregations(source, tmp_path, aggregations, message):
    with pytest.raises(UsageError, match=message):
        dissolve(source, tmp_path / "out.gpkg", by="zone", aggregations=aggregations)


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("n INTEGER", [1, "n/a"], "fid 2 holds 'n/a'"),
        ("n INTEGER", [2**62, 2**62], "64-bit"),
        ("n INTEGER CHECK (n < 10)", [9, 9], "does not fit n"),
    ],
)
def test_a_sum_is_right_or_refused(tmp_path, column, values, message):
    source = build(tmp_path / "in.gpkg", 2, columns={column: values})
    with pytest.raises(InputError, match=message):
        dissolve(source, tmp_path / "out.gpkg", aggregations={"n": "sum"})


@pytest.mark.parametrize("written", ["sum", ["sum"], {"": ("sum", "people")}])
def test_aggregations_that_name_no_column_are_refused(source, tmp_path, written):
    with pytest.raises(UsageError, match="must name columns"):
        dissolve(source, tmp_path / "out.gpkg", by=None, aggregations=written)

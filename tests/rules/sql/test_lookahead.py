"""Functions that are answered a batch at a time, held to the same functions row by row."""

from contextlib import closing

import numpy as np
import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.errors import LimitError
from airflow_gpkg_quality.geopackage.connection import BASIC_FUNCTIONS, connect
from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.geopackage.geometry.lookahead import ahead_or_now, looking_ahead
from airflow_gpkg_quality.spatial import sql_functions
from tests.builder import blob, build, contract

SHAPES = [
    "POINT ZM ({0} 2 3 4)",
    "MULTIPOINT ({0} 5)",
    "LINESTRING (0 0, {0} 4, 4 0)",
    "POLYGON ((0 0, {0} 0, 0.001 0.001, 0 0))",
    "POLYGON ((0 0, 2 2, 2 0, 0 {0}, 0 0))",
    "GEOMETRYCOLLECTION (POINT ({0} 1), LINESTRING (0 0, 1 1))",
    "POINT EMPTY",
]
NAMES = [*BASIC_FUNCTIONS, *sql_functions._OF_ARRAYS, *sql_functions._OF_ARRAYS_IN_METRES]


@pytest.mark.parametrize("codes", [[4326], [4326, 3857]], ids=["one CRS", "two"])
@pytest.mark.parametrize("name", NAMES)
def test_a_batch_gives_the_same_answers(path, name, codes):
    random = np.random.default_rng(0)
    values = [
        blob(random.choice(SHAPES).format(random.uniform(0.001, 0.05)), int(random.choice(codes)))
        for _ in range(300)
    ]
    values[::17] = [None, b"GP", "text"] * 6
    with closing(connect(build(path))) as connection:
        connection.add_functions(sql_functions.spatial_functions({one: Crs(f"EPSG:{one}") for one in codes}))

        def answers():
            return [connection.execute(f"SELECT {name}(?)", [value]).fetchone()[0] for value in values]

        one_by_one = answers()
        with looking_ahead(iter([values[:150], values[150:]])):
            assert answers() == one_by_one
    assert len(set(one_by_one)) > 1


@pytest.mark.parametrize(
    ("asked", "batches"), [(range(3000), 3), (range(0, 3000, 10), 0), (range(2999, -1, -1), 1)]
)
def test_only_a_query_that_goes_through_most_rows_gets_batches(asked, batches):
    values, worked_out = [b"%d" % number for number in range(3000)], []

    def of_batch(geometries):
        worked_out.append(geometries)
        return [int(value) for value in geometries._values]

    number = ahead_or_now(of_batch, int)
    with looking_ahead(values[start : start + 1000] for start in (0, 1000, 2000)):
        assert [number(values[row]) for row in asked] == list(asked)
    assert len(worked_out) == batches


def test_a_rule_finds_the_rows_that_a_batch_answered(path):
    build(path, [f"POLYGON ((0 0, {side} 0, 0 2, 0 0))" for side in range(1, 301)])
    report = check(path, contract(sql={"large": "SELECT fid FROM parcels WHERE ST_Area(geom) > 298"}))
    (blocker,) = report.blocking
    assert [one.fid for one in report.findings[blocker.key]] == [299, 300]


def test_a_time_limit_that_ends_within_a_batch_stops_the_query():
    def of_batch(_):
        raise LimitError("it ran past its time limit")

    values, number = [b"%d" % row for row in range(100)], ahead_or_now(of_batch, int)
    with looking_ahead(iter([values])), pytest.raises(LimitError):
        list(map(number, values))

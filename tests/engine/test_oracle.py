"""The engine against a plain loop over the rows, on random layers with random damage."""

import random
import re
from collections import Counter

import pytest
import shapely

from airflow_gpkg_quality import check
from tests.builder import build, contract, edit, square

EXTENT = [450_000, 199_000, 451_500, 201_000]
CONTRACT = contract(
    id_column="id",
    columns={
        "id": {"required": True, "unique": True},
        "code": {"pattern": "^[a-c]+$", "allowed": ["a", "bb", "d"], "unique": {"where": "size > 90"}},
        "size": {"range": [0, 80]},
    },
    geometry={"extent": EXTENT, "precision": 2, "unique": True},
    sql={"odd": "SELECT fid FROM parcels WHERE code = 'd' AND size = 7"},
)
TYPES = {"id": "INTEGER", "code": "TEXT", "size": "INTEGER"}
JUNK = b"GP\0\1 junk"


def random_shape(chance, index):
    x = 450_000 + 10 * index
    damaged = [
        None,
        JUNK,
        shapely.Polygon(),
        square(chance.randrange(5)),
        shapely.Polygon([(x, 200_000), (x + 9, 200_009), (x + 9, 200_000), (x, 200_009)]),
        shapely.box(x + 0.001, 200_000, x + 5, 200_005),
        shapely.Point(x, 200_000),
        shapely.Polygon([(x + chance.randrange(9), 200_000 + chance.randrange(9)) for _ in range(5)]),
    ]
    return chance.choice(damaged) if chance.random() < 0.3 else square(index)


def random_rows(seed):
    chance = random.Random(seed)
    fids = sorted(chance.sample(range(1, chance.choice([300, 10**12])), chance.randrange(1, 200)))
    return [
        {
            "fid": fid,
            "id": chance.choice([index] * 9 + [None, 0, 2**53, 2**53 + 1]),
            "code": chance.choice(["a", "bb", "d", "Ab", "", None]),
            "size": chance.choice([chance.randrange(-5, 100)] * 9 + [7, None, "n/a", 1.5]),
            "shape": random_shape(chance, index),
        }
        for index, fid in enumerate(fids)
    ]


def oracle(rows, unindexed):
    def those(test, among=rows):
        return [row["fid"] for row in among if test(row)]

    def having(column):
        return [row for row in rows if row[column] is not None]

    def repeated(key, among):
        counts = Counter(map(key, among))
        return those(lambda row: counts[key(row)] > 1, among)

    shapes = [row for row in having("shape") if row["shape"] is not JUNK and not row["shape"].is_empty]
    large = [row for row in having("code") if row["size"] == "n/a" or (row["size"] or 0) > 90]
    return {
        "column.required parcels.id": those(lambda row: row["id"] is None),
        "column.unique parcels.id": repeated(lambda row: row["id"], having("id")),
        "column.unique parcels.code": repeated(lambda row: row["code"], large),
        "column.pattern parcels.code": those(
            lambda row: not re.search("^[a-c]+$", row["code"]), having("code")
        ),
        "column.allowed parcels.code": those(lambda row: row["code"] not in ("a", "bb", "d"), having("code")),
        "column.type parcels.size": those(lambda row: row["size"] in ("n/a", 1.5)),
        "column.range parcels.size": those(
            lambda r: r["size"] == "n/a" or not 0 <= r["size"] <= 80, having("size")
        ),
        "sql.odd parcels": those(lambda row: (row["code"], row["size"]) == ("d", 7)),
        "geometry.readable parcels": those(lambda row: row["shape"] is JUNK),
        "geometry.present parcels": those(lambda row: row not in shapes and row["shape"] is not JUNK),
        "geometry.valid parcels": those(lambda row: not row["shape"].is_valid, shapes),
        "geometry.type parcels": those(lambda row: row["shape"].geom_type != "Polygon", shapes),
        "geometry.extent parcels": those(lambda row: row["shape"].bounds[2] > EXTENT[2], shapes),
        "geometry.precision parcels": those(lambda row: row["shape"].bounds[0] % 1 != 0, shapes),
        "geometry.unique parcels": repeated(lambda row: row["shape"].wkb, shapes),
        "geometry.spatial_index parcels": those(lambda row: row["fid"] in unindexed, shapes),
    }


@pytest.mark.parametrize("seed", range(12))
def test_the_engine_agrees_with_a_plain_loop_whatever_the_batches_and_workers(path, monkeypatch, seed):
    rows = random_rows(seed)
    columns = {f"{name} {kind}": [row[name] for row in rows] for name, kind in TYPES.items()}
    build(path, [row["shape"] for row in rows], fids=[row["fid"] for row in rows], columns=columns)
    unindexed = [row["fid"] for row in rows[::17]]
    edit(path, f"DELETE FROM rtree_parcels_geom WHERE id IN ({', '.join(map(str, unindexed))})")
    expected = oracle(rows, unindexed)

    whole = check(path, CONTRACT, workers=1)
    assert {key: sorted(f.fid for f in whole.findings.get(key, ())) for key in expected} == expected

    monkeypatch.setattr("airflow_gpkg_quality.geopackage.batches.BATCH_ROWS", 1 + seed)
    monkeypatch.setattr("airflow_gpkg_quality.geopackage.spans._SPAN_BYTES", 4000)
    pieces = check(path, CONTRACT, workers=3)
    assert pieces.results == whole.results
    assert pieces.manifest.layers == whole.manifest.layers

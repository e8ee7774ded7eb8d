import random
import struct
from collections import Counter

import pytest
import shapely

from airflow_gpkg_quality.diff.compare import diff
from airflow_gpkg_quality.errors import InputError, UsageError
from airflow_gpkg_quality.findings import business_id
from tests.builder import build, contract, edit, square


def write(path, rows):
    """From (id, value, square) by fid."""
    ids, values, squares = zip(*rows.values(), strict=True)
    geometries = [None if number is None else square(number) for number in squares]
    return build(path, geometries, fids=list(rows), columns={"id INTEGER": ids, "value": values})


def oracle(old, new):
    found = Counter()
    for key in {row[0] for row in (*old.values(), *new.values())}:
        before, after = (Counter(row for row in rows.values() if row[0] == key) for rows in (old, new))
        gone, come = list((before - after).elements()), list((after - before).elements())
        if key is not None and len(gone) == len(come) == 1:
            found["changed", key, gone[0][1] != come[0][1], gone[0][2] != come[0][2]] += 1
        else:
            found.update({("removed", key, False, False): len(gone), ("added", key, False, False): len(come)})
    return +found


@pytest.mark.parametrize("in_same_order", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_a_plain_oracle(tmp_path, monkeypatch, seed, in_same_order):
    monkeypatch.setattr("airflow_gpkg_quality.diff.hash_join._in_same_order", lambda *_: in_same_order)
    monkeypatch.setattr("airflow_gpkg_quality.diff.hash_join._MOST_AMBIGUOUS", seed % 3)
    monkeypatch.setattr("airflow_gpkg_quality.diff.changes._CELLS_AT_ONCE", 30)
    chance = random.Random(seed)
    choices = (
        [None, *range(chance.choice([5, 40, 400]))],
        [None, 1, "1", "a", "A", b"a", -1, -2, 2**53, 2**53 + 1],
        [None, 0, 1],
    )

    def mutated(row):
        return tuple(
            chance.choice(c) if chance.random() < 0.15 else v for v, c in zip(row, choices, strict=True)
        )

    old = {fid: tuple(map(chance.choice, choices)) for fid in range(1, 50)}
    new = {fid: mutated(row) for fid, row in old.items() if chance.random() > 0.1} | {70: mutated(old[1])}
    if seed % 2:
        new = dict(enumerate(chance.sample(list(new.values()), len(new)), 1))
    paths = write(tmp_path / "a.gpkg", old), write(tmp_path / "b.gpkg", new)
    layer = diff(*paths, id_column="id", limit=None).layer("parcels")
    assert Counter((f.change, f.id, bool(f.attributes), f.geometry) for f in layer.features) == oracle(
        old, new
    )
    for one in layer.features:
        if one.change == "changed":
            values = (business_id(old[one.old_fid][1]), business_id(new[one.new_fid][1]))
            assert (old[one.old_fid][0], one.attributes.get("value", values)) == (one.id, values)
    assert layer.unchanged + layer.changed + layer.removed == len(old)
    assert layer.geometry_changed == sum(feature.geometry for feature in layer.features)
    ids = Counter(row[0] for row in new.values())
    assert (layer.new_ids.null, layer.new_ids.duplicated) == (
        ids.pop(None, 0),
        sum(n for n in ids.values() if n > 1),
    )


def test_the_id_comes_from_the_contract_or_else_the_fid_is_used_and_said(tmp_path):
    old = write(tmp_path / "a.gpkg", {1: (10, "a", 0), 2: (20, "b", 1)})
    new = write(tmp_path / "b.gpkg", {1: (20, "b", 1), 2: (10, "a", 0)})
    assert diff(old, new, contract=contract(id_column="ID")).identical
    (layer,) = diff(old, new).layers
    assert (layer.matched_by, layer.changed, layer.features[0].attributes["id"]) == ("fid", 2, (10, 20))
    assert "matched by fid, because no id column was given" in layer.notes[0]
    with pytest.raises(UsageError, match="did you mean 'id'"):
        diff(old, new, id_column="idd")
    with pytest.raises(InputError, match="does not exist"):
        diff(old, tmp_path / "none.gpkg")


def test_another_way_of_storing_the_same_thing_is_no_change(tmp_path):
    big_endian = struct.pack(">2sBBi", b"GP", 0, 0, 27700) + shapely.to_wkb(square(0), byte_order=0)
    before = {"id INT": [7], "at DATETIME": ["2024-01-01T01:00:00+01:00"], "name VARCHAR(9)": ["x"]}
    after = {"NAME TEXT": ["x"], "id INTEGER": [7], "at DATETIME": ["2024-01-01T00:00:00.000Z"]}
    old = build(tmp_path / "a.gpkg", [big_endian], columns=before)
    assert diff(old, build(tmp_path / "b.gpkg", 1, layer="Parcels", columns=after), id_column="id").identical


def test_small_changes_are_seen(tmp_path):
    def version(name, z, text, at):
        columns = {"name TEXT COLLATE NOCASE": [text], "at DATETIME": [f"2024-01-01T00:00:00.00000{at}Z"]}
        return build(tmp_path / name, [f"POINT Z (0 0 {z})"], geometry_type="POINT", z=1, columns=columns)

    new = edit(version("b.gpkg", 2, "A", 2), "UPDATE parcels SET name = name || CAST(x'ff' AS TEXT)")
    (feature,) = diff(version("a.gpkg", 1, "a", 1), version("c.gpkg", 2, "A", 2)).layers[0].features
    assert (feature.geometry, list(feature.attributes)) == (True, ["name", "at"])
    assert diff(tmp_path / "c.gpkg", new).layers[0].features[0].attributes == {"name": ("A", "A\\xff")}


def test_layers_and_schema(tmp_path):
    old = build(tmp_path / "a.gpkg", 2, columns={"id INTEGER": [1, 2], "gone TEXT": ["a", "b"]})
    new = build(tmp_path / "b.gpkg", 2, columns={"id TEXT": ["1", "2"], "come REAL": [1, 2]}, srs_id=3857)
    build(old, 1, layer='we"ird` .name')
    build(new, 3, layer="owners", geometry_type=None)
    result = diff(old, new, id_column="id")
    assert [(layer.status, layer.added, layer.removed, layer.changed) for layer in result.layers] == [
        ("added", 3, 0, 0),
        ("changed", 0, 0, 0),
        ("removed", 0, 1, 0),
    ]
    assert [(c.column, c.old, c.new) for c in result.layer("parcels").schema_changes] == [
        ("gone", "TEXT", None),
        ("id", "INTEGER", "TEXT"),
        ("come", None, "REAL"),
        (None, "EPSG:27700", "EPSG:3857"),
    ]


def test_views_tiles_and_unreadable_layers(tmp_path):
    for name, value in (("a.gpkg", "a"), ("b.gpkg", "b")):
        path = write(tmp_path / name, {1: (1, value, 0), 2: (2, "same", 1)})
        edit(path, "CREATE VIEW names AS SELECT value FROM parcels")
        edit(path, "CREATE TABLE map (id INTEGER PRIMARY KEY, zoom_level, tile_column, tile_row, tile_data)")
        edit(path, "INSERT INTO map VALUES (?, 3, 1, 2, ?)", ord(value), value.encode())
        for row in (("names", "attributes"), ("map", "tiles"), ("lost", "attributes")):
            edit(path, "INSERT INTO gpkg_contents (table_name, data_type) VALUES (?, ?)", *row)
    result = diff(tmp_path / "a.gpkg", tmp_path / "b.gpkg")
    names = result.layer("names")
    assert (names.matched_by, names.added, names.removed, names.unchanged) == ("content", 1, 1, 1)
    assert [(tile.change, tile.id) for tile in result.layer("map").features] == [("changed", "3/1/2")]
    assert result.layer("lost").status == "unreadable"


def test_a_file_that_is_read_in_several_spans(tmp_path, monkeypatch):
    monkeypatch.setattr("airflow_gpkg_quality.geopackage.spans._SPAN_BYTES", 2000)
    old = {fid: (fid, "a", fid) for fid in range(1, 200)}
    new = {1000 - fid: row for fid, row in (old | {77: (77, "b", 77)}).items()}
    (layer,) = diff(write(tmp_path / "a.gpkg", old), write(tmp_path / "b.gpkg", new), id_column="id").layers
    assert (layer.unchanged, [(f.old_fid, f.new_fid) for f in layer.features]) == (198, [(77, 923)])


@pytest.mark.parametrize(("gone", "come"), [(-1, -2), ("a", b"a"), (5, 5 + 2**61 - 1)])
def test_ids_that_share_a_hash_are_not_one_feature(tmp_path, gone, come):
    old = write(tmp_path / "a.gpkg", {1: (gone, 1, 0), 2: (7, 1, 1)})
    new = write(tmp_path / "b.gpkg", {1: (7, 2, 1), 2: (come, 2, 0)})
    layer = diff(old, new, id_column="id").layer("parcels")
    assert [(one.change, one.old_fid, one.new_fid, one.geometry) for one in layer.features] == [
        ("added", None, 2, False),
        ("removed", 1, None, False),
        ("changed", 2, 1, False),
    ]
    assert layer.columns_changed == {"value": 1}


def test_every_row_changed_and_renumbered(tmp_path):
    old = write(tmp_path / "a.gpkg", {fid: (fid, 0, fid) for fid in range(1, 1001)})
    new = write(tmp_path / "b.gpkg", {fid: (1001 - fid, 1, 1001 - fid + fid % 2) for fid in range(1, 1001)})
    layer = diff(old, new, id_column="id").layer("parcels")
    assert (layer.changed, layer.attributes_changed, layer.geometry_changed) == (1000, 1000, 500)

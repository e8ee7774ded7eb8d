"""What every step promises about its input, its output and the rest of the file."""

import json
import shutil
import sqlite3
from contextlib import closing
from functools import partial

import pyogrio
import pytest
import shapely

from airflow_gpkg_quality import check
from airflow_gpkg_quality.diff.compare import diff
from airflow_gpkg_quality.errors import InputError, StorageError, UsageError
from airflow_gpkg_quality.steps.clip import clip
from airflow_gpkg_quality.steps.dissolve import dissolve
from airflow_gpkg_quality.steps.repair import repair
from airflow_gpkg_quality.steps.simplify import simplify
from airflow_gpkg_quality.storage import locate
from fixtures.parcels import SOUTH, WEST, write_parcels
from tests.builder import build, edit
from tests.steps.reading import assert_sound, rows, shapes

STEPS = {
    "clip": partial(clip, box=(-1, -1, 15, 99)),
    "dissolve": partial(dissolve, by="zone"),
    "simplify": partial(simplify, tolerance_m=1),
    "repair": repair,
}
every_step = pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)


@pytest.fixture
def source(tmp_path):
    geometries = [
        "POLYGON Z ((0 0 1, 5 0.1 2, 10 0 3, 10 10 4, 0 10 2, 0 0 1))",
        "POLYGON Z ((10 0 3, 20 0 5, 20 10 6, 10 10 4, 10 0 3))",
        "POLYGON Z ((0 20 1, 10 30 1, 10 20 1, 0 30 1, 0 20 1))",
        None,
        "POLYGON Z EMPTY",
    ]
    columns = {
        "zone TEXT(3) NOT NULL CHECK (zone != '')": list("aabcd"),
        "big INTEGER UNIQUE": [2**53 + 1, 5, None, 2**63 - 1, None],
        "seen DATETIME": ["2024-01-01T01:00:00+01:00", None, "junk", "2024-01-01 00:00", None],
    }
    path = build(tmp_path / "in.gpkg", geometries, columns=columns, fids=[3, 7, 8, 2**40, 2**41], z=1)
    build(path, 2, layer="roads")
    edit(path, "CREATE TABLE layer_styles AS SELECT 'parcels' AS name, x'00ff' AS style")
    edit(path, "CREATE VIEW zones AS SELECT zone FROM parcels")
    return edit(
        path, "CREATE TRIGGER stamp AFTER UPDATE ON parcels BEGIN UPDATE parcels SET seen = 'now'; END"
    )


@every_step
def test_the_rest_of_the_file_is_kept(step, source, tmp_path):
    before, target = source.read_bytes(), tmp_path / "out" / "out.gpkg"
    result = step(source, target, layer="PARCELS")
    assert source.read_bytes() == before
    assert list(target.parent.iterdir()) == [target]
    assert result.changed.count == 1
    assert (result.rows_in, result.rows_out) == (5, 5 - result.removed.count)
    assert_sound(target)
    for query in (
        "SELECT name, replace(replace(sql, 'MULTI', ''), '\"', '') FROM sqlite_master ORDER BY name",
        "SELECT * FROM roads",
        "SELECT * FROM layer_styles",
        "SELECT * FROM gpkg_spatial_ref_sys",
        "PRAGMA application_id",
        "PRAGMA user_version",
        f"SELECT fid, zone, big, seen FROM parcels WHERE fid NOT IN ({str(result.removed.fids)[1:-1]})",
    ):
        assert rows(target, query) == rows(source, query)
    after = shapes(target)
    assert after[2**40] is None
    assert after[2**41].is_empty
    assert after[result.changed.fids[0]].has_z


@every_step
def test_the_output_passes_the_check_and_gdal_finds_features_by_its_index(step, tmp_path):
    source, target = write_parcels(tmp_path / "in.gpkg", 3000), tmp_path / "out.gpkg"
    options = {clip: {"box": (WEST + 99, SOUTH, WEST + 9999, SOUTH + 9999)}, dissolve: {"by": "id"}}
    step(source, target, **options.get(getattr(step, "func", None), {}))
    assert_sound(target)
    assert [record.rule for record in check(target).results if record.status == "failed"] == []
    window = shapely.box(WEST + 300, SOUTH + 300, WEST + 500, SOUTH + 500)
    wanted = {fid for fid, shape in shapes(target).items() if shape.intersects(window)}
    assert set(pyogrio.read_dataframe(target, mask=window, fid_as_index=True).index) == wanted


@every_step
def test_the_target_may_not_be_the_source(step, source, tmp_path):
    (tmp_path / "link.gpkg").symlink_to(source)
    for target in (source, tmp_path / "link.gpkg", f"{source}-wal"):
        with pytest.raises(UsageError, match="is also the"):
            step(source, target, layer="parcels")


def test_commits_in_a_wal_are_read_and_the_input_is_left_alone(tmp_path):
    live, folder = build(tmp_path / "live.gpkg", 1, columns={"id INTEGER": [1]}, index=False), tmp_path / "in"
    folder.mkdir()
    with closing(sqlite3.connect(live, isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; UPDATE parcels SET id = 2")
        for suffix in ("", "-wal"):
            shutil.copyfile(f"{live}{suffix}", folder / f"a.gpkg{suffix}")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    repair(folder / "a.gpkg", tmp_path / "out.gpkg")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert rows(tmp_path / "out.gpkg", "SELECT id FROM parcels") == [(2,)]
    assert (tmp_path / "out.gpkg").read_bytes()[18] == 1


def test_a_failure_leaves_the_old_target(source, tmp_path):
    target = tmp_path / "out.gpkg"
    target.write_bytes(b"old")
    with pytest.raises(InputError, match="fid 8: Self-intersection"):
        clip(source, target, layer="parcels", box=(0, 0, 5, 99))
    (tmp_path / "out.gpkg-wal").write_bytes(b"commits")
    with pytest.raises(StorageError, match="would replay"):
        repair(source, target, layer="parcels")
    assert target.read_bytes() == b"old"


def test_bad_arguments_are_named(source, tmp_path):
    target = tmp_path / "out.gpkg"
    for options, message in (
        ({}, "several layers .parcels, roads."),
        ({"layer": "parcel"}, "did you mean 'parcels'"),
        ({"layer": "parcels", "id_column": "bug"}, "did you mean 'big'"),
    ):
        with pytest.raises(UsageError, match=message):
            repair(source, target, **options)
    source.write_text("<html>")
    with pytest.raises(InputError, match="HTML"):
        repair(source, target)
    assert not target.exists()


def test_long_lists_are_in_the_ledger_and_not_in_the_dump(tmp_path):
    source = build(tmp_path / "in.gpkg", 500, columns={"id TEXT": [f"secret{n}" for n in range(500)]})
    target, ledger = tmp_path / "out.gpkg", tmp_path / "ledger.json"
    result = clip(source, target, box=(0, 0, 450_010, 300_000), id_column="ID", ledger=ledger)
    assert len(result.model_dump_json()) < 2000
    assert result.removed.count == len(result.removed.all_ids) == 499
    assert json.loads(ledger.read_text())["removed"]["ids"] == [f"secret{n}" for n in range(1, 500)]
    assert "removed: 499 (ids 'secret1'," in result.summary()
    assert target.read_bytes().count(b"secret") == 1


def test_rows_that_refer_to_removed_ones_are_counted(tmp_path):
    source = build(tmp_path / "in.gpkg", 3)
    owners = {"parcel INTEGER REFERENCES parcels(fid)": [1, 3, 99]}
    build(source, 3, layer="owners", geometry_type=None, columns=owners)
    result = clip(source, tmp_path / "out.gpkg", box=(0, 0, 450_015, 300_000))
    assert result.counts["orphaned_rows"] == 1


@every_step
def test_an_empty_layer_stays_empty(step, tmp_path):
    result = step(build(tmp_path / "in.gpkg", [], columns={"zone TEXT": []}), tmp_path / "out.gpkg")
    assert (result.rows_in, result.rows_out) == (0, 0)
    assert_sound(tmp_path / "out.gpkg")


def test_a_view_on_the_layer_gets_its_new_count_extent_and_type(tmp_path):
    source, target = build(tmp_path / "in.gpkg", 3), tmp_path / "out.gpkg"
    for sql in (
        "CREATE VIEW shown AS SELECT fid, geom FROM parcels",
        "INSERT INTO gpkg_contents SELECT 'shown', data_type, 'shown', '', last_change, 0, 0, 1, 1, srs_id "
        "FROM gpkg_contents",
        "INSERT INTO gpkg_geometry_columns VALUES ('shown', 'geom', 'POLYGON', 27700, 0, 0)",
        "INSERT INTO gpkg_ogr_contents VALUES ('shown', 3)",
    ):
        edit(source, sql)
    dissolve(source, target)
    assert [record.message for record in check(target).results if record.status == "failed"] == []
    with pytest.raises(UsageError, match="is a view"):
        dissolve(source, target, layer="shown")


def test_source_target_and_ledger_in_object_storage(s3, tmp_path):
    locate(f"{s3}/in.gpkg").upload(build(tmp_path / "in.gpkg", 3))
    dissolve(f"{s3}/in.gpkg", f"{s3}/out.gpkg", ledger=f"{s3}/ledger.json")
    assert json.loads(locate(f"{s3}/ledger.json").read_bytes())["removed"]["fids"] == [2, 3]
    assert diff(f"{s3}/in.gpkg", f"{s3}/out.gpkg").layer("parcels").removed == 2
    with pytest.raises(UsageError, match="is also the source"):
        dissolve(f"{s3}/in.gpkg", f"{s3}/in.gpkg")


def test_names_that_need_quoting(tmp_path):
    name = 'my "odd` layer.x'
    columns = {'"a ""b" SMALLINT /* "a ""b" SMALLINT */': [1, 2]}
    source = build(tmp_path / "in.gpkg", 2, layer=name, columns=columns)
    dissolve(source, tmp_path / "out.gpkg", aggregations={'a "b': "mean"})
    assert pyogrio.read_dataframe(tmp_path / "out.gpkg")['a "b'].tolist() == [1.5]


@pytest.mark.parametrize("key", ["", "REFERENCES parcels(fid)"])
def test_links_of_related_tables_are_counted_once_at_either_end(key, tmp_path):
    source = build(tmp_path / "in.gpkg", 3)
    for statement in (
        "CREATE TABLE gpkgext_relations (base_table_name, base_primary_column, related_table_name,"
        " related_primary_column, mapping_table_name)",
        "INSERT INTO gpkgext_relations VALUES ('Parcels', 'fid', 'parcels', 'fid', 'links'),"
        " ('parcels', 'fid', 'gone', 'id', 'gone too')",
        f"CREATE TABLE links (base_id INTEGER {key}, related_id INTEGER)",
        "INSERT INTO links VALUES (1, 2), (1, 3), (3, 1), (3, 3), (99, 1)",
    ):
        edit(source, statement)
    result = clip(source, tmp_path / "out.gpkg", box=(0, 0, 450_015, 300_000))
    assert result.counts["orphaned_rows"] == 3


@pytest.mark.parametrize("output", ["target", "ledger"])
@pytest.mark.parametrize("victim", ["in.gpkg", "boundary.json"])
@pytest.mark.parametrize("way", ["symlink_to", "hardlink_to", "-wal"])
def test_no_output_replaces_an_input_by_another_name(output, victim, way, tmp_path):
    for name in ("in.gpkg", "boundary.json"):
        build(tmp_path / name, 1)
        (tmp_path / f"link to {name}").symlink_to(tmp_path / name)
    other = tmp_path / f"{victim}{way}"
    if way != "-wal":
        getattr(other, way)(tmp_path / victim)
    outputs = {"target": tmp_path / "out.gpkg", output: other}
    with pytest.raises(UsageError, match="is also"):
        clip(tmp_path / "link to in.gpkg", boundary=tmp_path / "link to boundary.json", **outputs)

"""Another export of the same data is unchanged, and does not undo a rollback."""

import json
import shutil
import sqlite3
import struct
import time
from contextlib import closing
from itertools import count

import pytest
import shapely

from airflow_gpkg_quality import publish
from airflow_gpkg_quality.gate.rollback import roll_back
from airflow_gpkg_quality.manifest import Override, Run, utc_now
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.storage import locate
from airflow_gpkg_quality.storage.remote import RemoteAddress
from airflow_gpkg_quality.triggers.publication import PublicationWatch
from tests.builder import blob, build, contract, edit, square

ROWS = 30
NO_DRIFT = contract(drift=False)
OTHER_TABLES = """
CREATE TABLE layer_styles (id INTEGER PRIMARY KEY, styleQML TEXT, update_time DATETIME);
INSERT INTO layer_styles VALUES (1, '<qgis/>', '2026-01-01T00:00:00Z');
CREATE TABLE gpkg_metadata (
  id INTEGER PRIMARY KEY, md_scope TEXT NOT NULL, md_standard_uri TEXT NOT NULL, mime_type TEXT NOT NULL,
  metadata TEXT NOT NULL);
INSERT INTO gpkg_metadata VALUES (1, 'dataset', 'https://example.org', 'text/plain', 'Surveyed');
CREATE TABLE gpkg_metadata_reference (
  reference_scope TEXT NOT NULL, table_name TEXT, column_name TEXT, row_id_value INTEGER,
  timestamp DATETIME NOT NULL, md_file_id INTEGER NOT NULL, md_parent_id INTEGER);
INSERT INTO gpkg_metadata_reference VALUES ('geopackage', NULL, NULL, NULL, '', 1, NULL);
"""
_LOOSE = blob(square(0))[:8] + struct.pack("<4d", 449_000, 451_000, 199_000, 201_000) + blob(square(0))[40:]
CORRECTIONS = {
    "value": ("UPDATE parcels SET area = 100.5 WHERE id = 1",),
    "form of a time": ("UPDATE parcels SET seen = '2026-01-01T00:00:00.000Z' WHERE id = 1",),
    "envelope": ("UPDATE parcels SET geom = ? WHERE id = 0", _LOOSE),
    "style": ("UPDATE layer_styles SET styleQML = '<qgis></qgis>'",),
    "description": ("UPDATE gpkg_contents SET description = 'Parcels'",),
    "metadata": ("UPDATE gpkg_metadata SET metadata = 'Estimated'",),
    "index": ("CREATE INDEX by_id ON parcels (id)",),
    "box of the spatial index": ("UPDATE rtree_parcels_geom SET maxx = maxx + 1 WHERE minx < 450005",),
    "view": ("CREATE VIEW large AS SELECT fid, id FROM parcels",),
    "empty table": ("CREATE TABLE notes (id INTEGER PRIMARY KEY, note TEXT)",),
}


@pytest.fixture
def export(tmp_path):
    """Write the same parcels in other bytes each time. `wrong` changes one value."""
    numbers = count()

    def export(*, wrong=False, order=range(ROWS), fids=None, **options):
        number = next(numbers)
        columns = {
            "id INTEGER": order,
            "area REAL": [101.0 if wrong and row == 7 else 100.0 for row in order],
            "seen DATETIME": ["2026-01-01T00:00:00Z"] * ROWS,
        }
        path = build(
            tmp_path / f"{number}.gpkg", [*map(square, order)], columns=columns, fids=fids, **options
        )
        with closing(sqlite3.connect(path)) as db:
            db.executescript(OTHER_TABLES)
            now = f"2026-02-01T00:00:{number:02}.000Z"
            db.executescript(f"""
                UPDATE gpkg_contents SET last_change = '{now}';
                UPDATE gpkg_metadata_reference SET timestamp = '{now}';
                PRAGMA page_size = {1024 << number % 3}; VACUUM""")
        return path

    return export


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "parcels.gpkg"


def status(delivery, out, terms=NO_DRIFT, **options):
    return publish(delivery, out, terms, workers=1, **options).publication.status


def withdraw(export, out, **options):
    assert [status(export(), out), status(export(wrong=True, **options), out)] == ["published"] * 2
    roll_back(Destination(out), reason="A wrong area")


def forget_digests(out):
    """Leave the destination as it would be had no digests or fingerprints been stored."""

    def without(stored):
        if isinstance(stored, dict):
            return {key: without(value) for key, value in stored.items() if key != "content"}
        return [*map(without, stored)] if isinstance(stored, list) else stored

    folder = locate(out).parent
    for file in (*folder.glob("*.json"), *folder.glob(".*.state/*/*.json")):
        if file.parent.name != "lock":
            file.write_bytes(json.dumps(without(json.loads(file.read_bytes()))).encode())
    for file in folder.glob(".*.state/fingerprints/*"):
        file.delete()


def test_a_new_export_replaces_nothing_and_pushes_out_no_version(export, out):
    first, second = export(), export(wrong=True)
    assert [status(first, out, keep=1), status(second, out, keep=1)] == ["published"] * 2
    sidecar = out.with_suffix(".manifest.json").read_bytes()
    report = publish(export(wrong=True), out, keep=1)
    assert report.publication.message == f"Unchanged: the delivery holds the same data as {out}."
    assert (out.read_bytes(), out.with_suffix(".manifest.json").read_bytes()) == (
        second.read_bytes(),
        sidecar,
    )
    roll_back(Destination(out))
    assert out.read_bytes() == first.read_bytes()


def test_the_same_data_in_a_far_larger_file_is_unchanged(export, out):
    status(export(), out)
    with closing(sqlite3.connect(padded := export())) as db:
        db.executescript("PRAGMA page_size = 65536; VACUUM")
    assert status(padded, out, None) == "unchanged"
    assert status(edit(padded, *CORRECTIONS["style"]), out, None) == "blocked"


def test_how_a_geometry_is_encoded_is_no_change(export, out):
    status(export(), out)
    big_endian = struct.pack(">2sBBi", b"GP", 0, 0, 27700) + shapely.to_wkb(square(3), byte_order=0)
    assert status(edit(export(), "UPDATE parcels SET geom = ? WHERE id = 3", big_endian), out) == "unchanged"


@pytest.mark.parametrize("correction", CORRECTIONS)
def test_what_a_reader_can_see_is_a_change_and_corrects_withdrawn_data(export, out, correction):
    withdraw(export, out)
    assert status(edit(export(wrong=True), *CORRECTIONS[correction]), out) == "published"
    assert status(export(wrong=True), out) == "blocked"
    roll_back(Destination(out))
    assert status(edit(export(), *CORRECTIONS[correction]), out) == "published"


@pytest.mark.parametrize(
    "other",
    [
        lambda export, **how: export(order=range(ROWS)[::-1], **how),
        lambda export, **how: export(fids=range(101, 101 + ROWS), **how),
        lambda export, **how: edit(export(**how), "UPDATE layer_styles SET id = 9, update_time = NULL"),
        lambda export, **how: edit(export(**how), "PRAGMA user_version = 10201"),
    ],
    ids=["order", "fids", "style saved again", "version"],
)
def test_order_and_fids_are_a_change_but_no_correction(export, out, other):
    withdraw(export, out)
    report = publish(other(export, wrong=True), out, NO_DRIFT)
    assert report.passed and "was rolled back" in report.publication.message
    assert status(other(export), out) == "published"


def test_a_spatial_index_corrects_withdrawn_data(export, out):
    terms = contract(drift=False, geometry={"spatial_index": False})
    stale = edit(export(wrong=True), "UPDATE parcels SET fid = 100 - fid")
    for number, faulty in enumerate((export(wrong=True, index=False), stale)):
        there = out.with_stem(f"parcels{number}")
        assert [status(export(), there, terms), status(faulty, there, terms)] == ["published"] * 2
        roll_back(Destination(there))
        assert status(export(wrong=True), there, terms) == "published"


def test_a_tile_is_a_change_and_its_number_no_correction(export, out):
    def tiled(fid, image):
        path = edit(export(), "CREATE TABLE gpkgext_tiles (id INTEGER PRIMARY KEY, tile_data BLOB)")
        return edit(path, "INSERT INTO gpkgext_tiles VALUES (?, ?)", fid, image)

    found = [status(tiled(1, image), out) for image in (b"land", b"land", b"sea")]
    roll_back(Destination(out))
    assert [*found, status(tiled(2, b"sea"), out)] == ["published", "unchanged", "published", "blocked"]


def test_a_rollback_of_new_fids_holds_against_them_and_not_against_the_restored_ones(export, out):
    renumbered = range(101, 101 + ROWS)
    assert [status(export(), out), status(export(fids=renumbered), out)] == ["published"] * 2
    roll_back(Destination(out))
    assert [status(export(), out), status(export(fids=renumbered), out)] == ["unchanged", "blocked"]


def test_a_rollback_holds_against_data_that_was_also_published_long_before(export, out):
    old = export(wrong=True)
    assert [status(delivery, out) for delivery in (old, export(), old)] == ["published"] * 3
    roll_back(Destination(out))
    assert [status(old, out), status(export(wrong=True), out)] == ["blocked"] * 2


def test_an_override_ends_the_hold(export, out):
    withdraw(export, out)
    assert status(export(wrong=True), out, override="It was right") == "published"
    assert status(export(wrong=True), out) == "unchanged"
    assert status(export(wrong=True, order=range(ROWS)[::-1]), out) == "published"


def test_an_override_stands_for_a_new_export_of_the_same_faults(export, out):
    terms, first = contract(columns={"area": {"range": [0, 100]}}), export(wrong=True)
    override = Override(reason="Known", sha256=locate(first).sha256())
    assert status(first, out, terms, override=override) == "published"
    assert status(export(wrong=True), out, terms) == "unchanged"
    stricter = publish(export(wrong=True), out, contract(columns={"area": {"range": [0, 99]}}))
    assert (stricter.outcome, stricter.publication.already_published) == ("failed", True)


def test_a_new_export_mends_a_file_that_is_not_intact(export, out):
    status(export(), out)
    edit(out, "UPDATE gpkg_contents SET last_change = '2026-03-01T00:00:00.000Z'")
    assert status(export(), out) == "published"
    out.unlink()
    assert status(export(), out) == "published"
    assert Destination(out).verify().ok


def test_only_a_new_export_by_a_new_run_makes_the_file_fresh(export, out):
    def is_fresh_after(delivery, **options):
        watch = PublicationWatch(str(out), since=time.time())
        assert status(delivery, out, **options) == "unchanged"
        return not watch.look().waiting

    early, first, second = Run(id="early", at=utc_now()), export(), export()
    status(first, out)
    assert [is_fresh_after(one) for one in (first, second, second)] == [False, True, False]
    assert not is_fresh_after(export(), run=early)


def test_a_sampled_run_knows_the_data_too_and_a_full_one_then_counts(export, out):
    sampled = {"sample": 5, "publish_sampled": True}
    found = [status(export(wrong=wrong), out, **sampled) for wrong in (False, False, True)]
    roll_back(Destination(out))
    assert [*found, status(export(wrong=True), out, **sampled)] == [
        "published",
        "unchanged",
        "published",
        "blocked",
    ]
    watch = PublicationWatch(str(out), full_only=True)
    assert watch.look().waiting
    assert status(export(), out) == "unchanged"
    assert not watch.look().waiting


def test_a_destination_without_digests_is_read_once(export, store, monkeypatch):
    out, downloads, local_file = f"{store}/parcels.gpkg", [], RemoteAddress.local_file
    monkeypatch.setattr(RemoteAddress, "local_file", lambda file: downloads.append(file) or local_file(file))
    withdraw(export, out)
    assert [status(export(), out), status(export(wrong=True), out), downloads] == ["unchanged", "blocked", []]
    forget_digests(out)
    assert [status(export(wrong=True), out), status(export(), out)] == ["blocked", "unchanged"]
    assert len(downloads) == len(set(downloads)) <= 2


def test_the_sidecar_alone_knows_the_data(export, out):
    status(export(), out)
    shutil.rmtree(out.with_name(".parcels.gpkg.state"))
    assert status(export(), out) == "unchanged"

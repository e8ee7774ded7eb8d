import numpy as np
import pyogrio.raw
import pytest
import shapely

from airflow_gpkg_quality import check
from tests.blobs import container, header, string
from tests.builder import blob, build, contract, edit, square

INDEX = "rtree_parcels_geom"


@pytest.fixture
def path(tmp_path):
    geometries = [square(0), square(1), None, "POLYGON EMPTY", square(4)]
    return build(tmp_path / "delivery.gpkg", geometries, columns={"id INTEGER": [11, 12, 13, 14, 15]})


def index(path, **keys):
    return check(path, contract(**keys) if keys else None).record("geometry.spatial_index")


def test_null_and_empty_rows_need_no_entry(path):
    record = index(path)
    assert (record.status, record.checked) == ("passed", 3)


def test_a_moved_feature_is_caught_though_the_counts_agree(path):
    record = index(edit(path, "UPDATE parcels SET geom = ? WHERE fid = 2", blob(square(2))), id_column="id")
    assert (record.fids, record.ids, record.blocks) == ((2,), (12,), True)
    assert "it lies at [450020, 200000, 450030, 200010]" in record.examples[0].message


def test_a_moved_feature_is_caught_though_its_header_still_agrees_with_the_index(path):
    moved = blob(square(1))[:40] + blob(square(2))[40:]
    assert index(edit(path, "UPDATE parcels SET geom = ? WHERE fid = 2", moved)).fids == (2,)


def test_a_renumbered_feature_is_missing_and_leaves_a_surplus_entry(path):
    record = index(edit(path, "UPDATE parcels SET fid = 99 WHERE fid = 2"))
    assert (record.fids, record.blocks) == ((99, 2), True)
    assert record.details == {"missing": 1, "misplaced": 0, "bulging": 0, "surplus": 1}


@pytest.mark.parametrize("change", ["DELETE FROM parcels", "UPDATE parcels SET geom = NULL"])
def test_a_surplus_entry_is_a_warning(path, change):
    record = index(edit(path, f"{change} WHERE fid = 5"))
    assert (record.fids, record.warns) == ((5,), True)


def test_an_emptied_index_misses_every_feature(path):
    record = index(edit(path, f"DELETE FROM {INDEX}"))
    assert (record.fids, record.blocks) == ((1, 2, 5), True)


def test_an_unreadable_row_is_not_held_against_the_index(path):
    assert index(edit(path, "UPDATE parcels SET geom = x'00' WHERE fid IN (2, 3)")).status == "passed"


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (f"UPDATE {INDEX}_rowid SET nodeno = 7 WHERE rowid = 2", "rtreecheck"),
        (f"UPDATE {INDEX}_node SET data = x'00'", "root node"),
        (f"DROP TABLE {INDEX}_parent", "no such table"),
        (f"DROP TABLE {INDEX}", "its table is missing"),
    ],
)
def test_a_damaged_index_is_an_error(path, change, why):
    record = index(edit(path, change), geometry={"spatial_index": {"max_count": 5}})
    assert (record.status, record.severity) == ("failed", "error")
    assert why in record.message


def test_a_missing_trigger_is_a_warning(path):
    record = index(edit(path, f"DROP TRIGGER {INDEX}_update3"))
    assert record.warns
    assert record.message.endswith("triggers: update3")


@pytest.mark.parametrize("version", ["1.2", "1.4"])
def test_a_large_index_from_gdal_passes_with_either_set_of_triggers(tmp_path, version):
    path = tmp_path / "delivery.gpkg"
    points = shapely.to_wkb(shapely.points(np.random.default_rng(0).uniform(-80, 80, (10_000, 2))))
    pyogrio.raw.write(
        path, points, [], [], geometry_type="Point", crs="EPSG:4326", dataset_options={"VERSION": version}
    )
    record = index(path)
    assert (record.status, record.checked) == ("passed", 10_000)
    assert index(edit(path, "DELETE FROM rtree_delivery_geom WHERE id IN (7, 9000)")).fids == (7, 9000)


def test_the_box_of_an_arc_holds_its_chords(tmp_path):
    path = tmp_path / "delivery.gpkg"
    arc = (header() + container(11, string(8, (-3, 4), (3, 4), (4, -3))))[8:]
    pyogrio.raw.write(path, np.array([arc], dtype=object), [], [], geometry_type="Unknown", crs="EPSG:3857")
    report = check(path)
    assert report.record("geometry.valid").details == {"linearised": 1}
    assert not [record for record in report.results if record.level == "geometry" and record.count != 0]


@pytest.mark.parametrize(("top", "severity"), [(4, "warning"), (3.9, "error")])
def test_a_box_that_leaves_out_only_the_bulge_of_an_arc_is_a_warning(tmp_path, top, severity):
    arc = header() + string(8, (-3, 4), (3, 4), (4, -3))
    path = build(tmp_path / "delivery.gpkg", [arc], geometry_type="CIRCULARSTRING")
    record = index(edit(path, f"UPDATE {INDEX} SET maxy = ?", top))
    assert (record.fids, record.severity) == ((1,), severity)


def test_a_sample_does_not_take_the_other_rows_entries_for_surplus(tmp_path):
    record = check(build(tmp_path / "delivery.gpkg", 50), sample=5).record("geometry.spatial_index")
    assert (record.count, record.checked) == (0, 5)


def test_a_sample_walks_the_nodes_and_says_so(tmp_path):
    path = edit(
        build(tmp_path / "delivery.gpkg", 200), f"UPDATE {INDEX}_rowid SET nodeno = 99 WHERE rowid = 2"
    )
    record = check(path, sample=5).record("geometry.spatial_index")
    assert (record.count, record.details["structure"]) == (0, "nodes only")
    assert index(path).blocks
    edit(path, f"DELETE FROM {INDEX}_node WHERE nodeno = 3")
    assert check(path, sample=5).record("geometry.spatial_index").blocks


def test_no_index_is_a_warning_unless_the_contract_asks_for_one(tmp_path):
    path = build(tmp_path / "delivery.gpkg", index=False)
    assert index(path).warns
    assert index(path, geometry={"spatial_index": True}).blocks


def test_a_view_needs_no_index(path):
    edit(path, "CREATE VIEW some AS SELECT fid, geom FROM parcels")
    edit(path, "INSERT INTO gpkg_contents (table_name, data_type, srs_id) VALUES ('some', 'features', 27700)")
    edit(path, "INSERT INTO gpkg_geometry_columns VALUES ('some', 'geom', 'POLYGON', 27700, 0, 0)")
    report = check(path)
    assert report.record("geometry.spatial_index", "some").status == "skipped"
    assert report.record("geometry.valid", "some").checked == 3

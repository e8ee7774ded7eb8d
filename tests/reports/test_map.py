import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality import check
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.reports.map import gathering, outline
from airflow_gpkg_quality.reports.map.sketching import sketch
from tests.builder import build, contract, square
from tests.reports.scenes import BOWTIE, CONTRACT, data_of, faulty, grid, text_of


def rings(one, unit):
    return [np.reshape(ring[1:], (-1, 2)).cumsum(axis=0) * unit for ring in one]


@pytest.fixture
def page(tmp_path):
    def write(path, terms=None):
        check(path, terms, report_dir=tmp_path / "report")
        return tmp_path / "report" / "report.html"

    return write


def test_a_sketch_keeps_every_vertex_of_an_invalid_shape():
    shapes = [shapely.from_wkt(BOWTIE), None, shapely.MultiPoint([(1, 2), (3, 4)]), shapely.Point(1e300, 0)]
    bowtie, null, points, far = sketch(Geometries.from_shapes(shapes), 0.001, 100)
    assert np.allclose(rings(bowtie, 0.001)[0], shapely.get_coordinates(shapes[0]), rtol=0)
    assert np.allclose(rings(points, 0.001), [[[1, 2]], [[3, 4]]])
    assert null == far == []


@pytest.mark.parametrize("rough", [False, True])
def test_a_sketch_keeps_to_its_budget_and_near_the_shape(rough):
    discs = shapely.buffer(shapely.points([(0, 0), (500, 0), (900, 0)]), 100, quad_segs=5000)
    drawn = [rings(one, 0.001) for one in sketch(Geometries.from_shapes(discs), 0.001, 4000, rough=rough)]
    assert sum(len(ring) for one in drawn for ring in one) <= 4000
    assert all(drawn) == rough
    assert shapely.Polygon(drawn[0][0]).symmetric_difference(discs[0]).area < 0.001 * discs[0].area


def test_a_footprint_shows_a_real_hole_and_no_hole_by_chance():
    points = np.random.default_rng(0).uniform(0, 1000, (12_000, 2))
    points = points[np.hypot(*(points - 500).T) > 150]
    covered = outline.footprint(Geometries.from_shapes(shapely.points(points)))
    truth = shapely.box(0, 0, 1000, 1000).difference(shapely.Point(500, 500).buffer(150))
    assert len(covered.interiors) == 1
    assert covered.symmetric_difference(truth).area < 0.04 * truth.area


@pytest.mark.parametrize("fid_step", [1, 3, 10**12])
def test_a_large_layer_is_outlined_from_a_sample_with_neighbours_at_findings(
    path, page, monkeypatch, fid_step
):
    monkeypatch.setattr(outline, "_MOST_DRAWN", 100)
    monkeypatch.setattr(outline, "_MOST_SAMPLED", 300)
    shapes = [
        shapely.box(x, y, x + 10, y + 10) for x in range(450_000, 450_300, 10) for y in range(0, 300, 10)
    ]
    build(path, shapes, fids=range(1, 900 * fid_step + 1, fid_step), columns={"n INTEGER": [0] + [1] * 899})
    (layer,) = data_of(page(path, contract(columns={"n": {"range": [1, 2]}})))["layers"]
    assert layer["is_footprint"]
    assert "of 900 features" in layer["note"]
    assert shapely.Polygon(rings(layer["outline"][0], layer["unit"])[0]).area > 0.85 * 300**2
    assert len(layer["neighbours"]) == 9


def test_detailed_boundaries_are_simplified_batch_by_batch(path, page, monkeypatch):
    monkeypatch.setattr(outline, "BATCH_BYTES", 300_000)
    centres = shapely.points([(450_000 + 300 * n, 200_000) for n in range(40)])
    (layer,) = data_of(page(build(path, list(shapely.buffer(centres, 100, quad_segs=1000)))))["layers"]
    areas = [shapely.Polygon(rings(one, layer["unit"])[0]).area for one in layer["outline"]]
    assert areas == pytest.approx([np.pi * 100**2] * 40, rel=0.001)
    assert layer["note"] == "The outline is simplified."


def test_many_findings_are_thinned_evenly_and_the_page_says_so(path, page, monkeypatch):
    monkeypatch.setattr(gathering, "_MOST_MARKS", 100)
    written = page(grid(path, 30, bad=900), CONTRACT)
    fids = [int(mark[0]) for mark in data_of(written)["groups"][0]["marks"]]
    assert fids[:20] == list(range(1, 21))
    assert len(fids) <= 100
    assert max(np.diff([*fids, 900])) <= 12
    assert f"has {len(fids)} of the 900 findings, and leaves out {900 - len(fids)}" in text_of(written)


def test_long_values_cannot_make_the_page_large(path, page):
    build(path, 5000, columns={"id TEXT": [f"{n}{'<' * 900}" for n in range(5000)]})
    written = page(path, contract(id_column="id", columns={"id": {"allowed": ["x"]}}))
    assert written.stat().st_size < 5_000_000
    assert "leaves out" in text_of(written)


def test_a_stray_feature_does_not_cost_the_others_their_precision(path, page):
    build(path, [square(0), square(1), shapely.box(1e30, 0, 2e30, 1e30)], index=False)
    (layer,) = data_of(page(path))["layers"]
    assert layer["unit"] == 0.001
    assert "2 of 3 features" in layer["note"]


def test_degrees_are_narrowed_by_latitude_and_no_crs_has_no_metres(path, page):
    build(path, [shapely.box(10, 59.9, 10.1, 60.1)], layer="north", srs_id=4326)
    faulty(path, srs_id=-1)
    layers = {layer["name"]: layer for layer in data_of(page(path))["layers"]}
    assert layers["north"]["aspect"] == pytest.approx(0.5)
    assert layers["north"]["metres"] / layers["north"]["unit"] == pytest.approx(111_195, abs=1)
    assert layers["parcels"]["metres"] is None


def test_a_view_without_fids_is_drawn(path, page):
    with closing(sqlite3.connect(faulty(path))) as connection:
        connection.executescript(
            "CREATE VIEW shown AS SELECT 'x' || id AS name, geom FROM parcels;"
            "INSERT INTO gpkg_contents (table_name, data_type, srs_id) VALUES ('shown', 'features', 27700);"
            "INSERT INTO gpkg_geometry_columns VALUES ('shown', 'geom', 'POLYGON', 27700, 0, 0);"
        )
    assert {one["name"]: len(one["outline"]) for one in data_of(page(path))["layers"]} == {
        "parcels": 5,
        "shown": 5,
    }


def test_layers_past_the_limit_keep_their_lists(path, page, monkeypatch):
    monkeypatch.setattr(gathering, "_MOST_LAYERS", 1)
    written = page(faulty(faulty(path), layer="roads"))
    assert [(group["layer"], len(group["marks"])) for group in data_of(written)["groups"]] == [
        (0, 1),
        (None, 1),
    ]
    assert "The map has 1 of the 2 layers" in text_of(written)

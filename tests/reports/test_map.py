import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality import check
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.reports.map import closeups, gathering, outline
from airflow_gpkg_quality.reports.map.sketching import sketch
from tests.builder import build, contract, square
from tests.reports.scenes import BOWTIE, faulty, groups_of, holed, layers_of, text_of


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
    drawn = [rings(one, 0.001) for one in sketch(Geometries.from_shapes(discs), 0.001, 1100, rough=rough)]
    assert sum(len(ring) for one in drawn for ring in one) <= 1100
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
    (layer,) = layers_of(page(path, contract(columns={"n": {"range": [1, 2]}})))
    assert "of 900 features" in layer["note"]
    assert shapely.Polygon(rings(layer["footprint"], layer["unit"])[0]).area > 0.85 * 300**2
    assert len(layer["features"]) == 9


def test_detailed_boundaries_are_simplified_batch_by_batch(path, page, monkeypatch):
    monkeypatch.setattr(outline, "BATCH_BYTES", 300_000)
    centres = shapely.points([(450_000 + 300 * n, 200_000) for n in range(40)])
    (layer,) = layers_of(page(build(path, list(shapely.buffer(centres, 100, quad_segs=1000)))))
    areas = [shapely.Polygon(rings(one, layer["unit"])[0]).area for one in layer["features"].values()]
    assert areas == pytest.approx([np.pi * 100**2] * 40, rel=0.001)
    assert layer["note"] == "The outline is simplified."


@pytest.mark.parametrize("index", [True, False])
def test_a_gap_on_a_large_layer_is_framed_with_the_neighbours_that_it_names(path, page, monkeypatch, index):
    monkeypatch.setattr(outline, "_MOST_DRAWN", 10)
    written = page(path, holed(path, 8, index=index))
    (layer,) = layers_of(written)
    ((x, y, side, place, is_spot, has_surroundings),) = next(
        some for some in layer["closeups"].values() if some
    )
    assert np.multiply([x, y, side], layer["unit"]) == pytest.approx([451_000, 201_000, 48.4])
    assert shapely.Polygon(rings(place, layer["unit"])[0]).area == pytest.approx(16 * 22)
    assert (sorted(layer["features"]), is_spot, has_surroundings) == (["1", "10", "2", "9"], False, index)
    assert "; with fid 2 (id P1), fid 9 (id P8), fid 10 (id P9)" in text_of(written)


def test_simplified_neighbours_keep_their_vertices_beside_a_gap(path, page, monkeypatch):
    monkeypatch.setattr(outline, "_MOST_DRAWN", 10)
    monkeypatch.setattr(closeups, "_FEATURE_VERTICES", 3000)
    (layer,) = layers_of(page(path, holed(path, 6, vertices_apart=2)))
    drawn = [rings(one, layer["unit"])[0] for one in layer["features"].values()]
    assert sum(map(len, drawn)) < 3000
    (hole,) = shapely.union_all([*map(shapely.Polygon, drawn)]).interiors
    assert shapely.Polygon(hole).area == pytest.approx(16 * 22, abs=0.01)


def test_a_faulty_vertex_of_a_large_feature_is_framed_closely(path, page):
    ring = shapely.get_coordinates(shapely.Point(450_000, 200_000).buffer(5000, quad_segs=1000))
    ring[[10, 11]] = ring[[11, 10]]
    (layer,) = layers_of(page(build(path, [shapely.Polygon(ring)])))
    ((x, y, side, _, is_spot, _),) = layer["closeups"]["0"]
    assert is_spot and side * layer["unit"] < 200
    assert np.multiply([x, y], layer["unit"]) == pytest.approx(ring[10], abs=20)


@pytest.mark.parametrize(("count", "width"), [(3, 100), (400, 100), (400, 200_000)])
def test_a_feature_at_the_origin_is_left_out_of_the_opening_view(path, page, count, width):
    points = shapely.points(np.linspace(450_000, 450_000 + width, count), 200_000)
    (layer,) = layers_of(page(build(path, [*points, shapely.Point(0, 0)], geometry_type="POINT")))
    assert np.multiply(layer["home"], layer["unit"]) == pytest.approx(
        [450_000, 200_000, 450_000 + width, 200_000]
    )


def test_a_stray_feature_does_not_cost_the_others_their_precision(path, page):
    build(path, [square(0), square(1), shapely.box(1e30, 0, 2e30, 1e30)], index=False)
    (layer,) = layers_of(page(path))
    assert layer["unit"] == 0.001
    assert "2 of 3 features" in layer["note"]


def test_degrees_are_narrowed_by_latitude_and_no_crs_has_no_metres(path, page):
    build(path, [shapely.box(10, 59.9, 10.1, 60.1)], layer="north", srs_id=4326)
    faulty(path, srs_id=-1)
    layers = {layer["name"]: layer for layer in layers_of(page(path))}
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
    assert {one["name"]: len(one["features"]) for one in layers_of(page(path))} == {
        "parcels": 5,
        "shown": 5,
    }


def test_layers_past_the_limit_keep_their_lists(path, page, monkeypatch):
    monkeypatch.setattr(gathering, "_MOST_LAYERS", 1)
    written = page(faulty(faulty(path), layer="roads"))
    assert [group["fid"] for group in groups_of(written)] == [["5"], ["5"]]
    assert [list(layer["closeups"]) for layer in layers_of(written)] == [["0"]]
    assert "The map has 1 of the 2 layers" in text_of(written)

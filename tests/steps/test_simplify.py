import struct

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality.errors import InputError, UsageError
from airflow_gpkg_quality.steps import vertex_graph
from airflow_gpkg_quality.steps.simplify import simplify
from fixtures.parcels import parcel_shapes
from tests.builder import build
from tests.steps.reading import assert_sound, shapes


def simplified(tmp_path, geometries, tolerance_m, method="shared", **options):
    options.setdefault("geometry_type", "GEOMETRY")
    source, target = build(tmp_path / f"{method}.gpkg", list(geometries), **options), tmp_path / "out.gpkg"
    result = simplify(source, target, tolerance_m=tolerance_m, method=method)
    assert_sound(target)
    found = np.array(list(shapes(target).values()))
    assert result.counts["vertices_after"] == shapely.get_num_coordinates(found).sum()
    return result, found


def ragged_partition(seed):
    """Regions with winding edges, enclaves, exclaves and lakes."""
    chance = np.random.default_rng(seed)
    xy = chance.uniform(0, 100, (500, 2))
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(xy), ordered=True))
    blurred = xy + chance.normal(0, 6, xy.shape)
    region = np.linalg.norm(blurred[:, None] - chance.uniform(0, 100, (9, 2)), axis=2).argmin(axis=1)
    land = chance.random(500) > 0.03
    regions = [shapely.union_all(cells[land & (region == n)]) for n in np.unique(region[land])]
    return np.array([shape.reverse() if chance.random() < 0.5 else shape for shape in regions])


def overlaps(found):
    first, second = np.triu_indices(len(found), 1)
    return shapely.area(shapely.intersection(found[first], found[second]))


def holes(found):
    parts = shapely.get_parts(shapely.union_all(found))
    return [shapely.Polygon(ring).area for part in parts for ring in part.interiors]


@pytest.mark.parametrize("tolerance", [2, 10, 1000])
@pytest.mark.parametrize("seed", range(5))
def test_a_partition_stays_one(tmp_path, seed, tolerance):
    before = ragged_partition(seed)
    result, after = simplified(tmp_path, before, tolerance)
    assert result.counts["vertices_after"] < 0.85 * result.counts["vertices_before"]
    assert shapely.is_valid(after).all()
    assert shapely.coverage_is_valid(after)
    assert len(holes(after)) == len(holes(before))
    assert (shapely.get_num_geometries(after) == shapely.get_num_geometries(before)).all()
    assert (shapely.hausdorff_distance(shapely.boundary(before), shapely.boundary(after)) <= tolerance).all()


@pytest.mark.parametrize("seed", range(3))
def test_feature_by_feature_keeps_each_valid_but_not_the_partition(tmp_path, seed):
    _, after = simplified(tmp_path, ragged_partition(seed), 10, "feature")
    assert shapely.is_valid(after).all()
    assert overlaps(after).max() > 1


@pytest.mark.parametrize("seed", range(3))
def test_hairline_mismatches_do_not_open_up(tmp_path, seed):
    before = ragged_partition(seed)
    before[0] = shapely.transform(before[0], lambda xy: xy.round(3))
    before[1] = shapely.segmentize(before[1], 1.5)
    result, after = simplified(tmp_path, before, 10)
    assert {1, 2} <= set(result.noted["mismatched"].fids)
    assert result.changed.count
    assert overlaps(after).sum() == pytest.approx(overlaps(before).sum(), abs=1e-9)
    assert sum(area > 0.1 for area in holes(after)) == sum(area > 0.1 for area in holes(before))


def test_separate_features_do_not_come_to_overlap(tmp_path):
    bay = "POLYGON ((0 0, 40 0, 50 9, 60 0, 100 0, 100 50, 50 51, 0 50, 0 0))"
    result, after = simplified(tmp_path, [bay, shapely.box(49, 2, 51, 4)], 10)
    assert result.changed.fids == [1]
    assert after[0].disjoint(after[1])


def test_lines_keep_their_junctions_and_their_z_and_m(tmp_path):
    lines = [
        "LINESTRING ZM (0 0 1 2, 20 1 3 4, 50 1 5 6, 100 0 7 8)",
        "MULTILINESTRING ZM ((50 1 0 0, 51 20 0 0, 50 50 9 9))",
        "POINT ZM (3 3 3 3)",
    ]
    _, after = simplified(tmp_path, lines, 5, z=1, m=1)
    assert [shape.wkt for shape in after] == [
        "LINESTRING ZM (0 0 1 2, 50 1 5 6, 100 0 7 8)",
        "MULTILINESTRING ZM ((50 1 0 0, 50 50 9 9))",
        lines[2],
    ]


def test_a_big_endian_ring_can_lose_its_first_vertex(tmp_path):
    ring = shapely.from_wkt("POLYGON ((5 0, 10 0, 10 10, 0 10, 0 0, 5 0))")
    stored = struct.pack(">2sBBi", b"GP", 0, 0, 27700) + shapely.to_wkb(ring, byte_order=0)
    assert simplified(tmp_path, [stored], 1)[1][0].wkt == "POLYGON ((10 0, 10 10, 0 10, 0 0, 10 0))"


@pytest.mark.parametrize(
    ("srs_id", "x", "y", "metres_a_unit"),
    [(4326, 10, 60, 55_800), (2263, 1e6, 2e5, 0.3048), (3857, 0, 8_399_738, 0.5)],
)
@pytest.mark.parametrize("method", ["shared", "feature"])
def test_the_tolerance_is_metres_on_the_ground(tmp_path, srs_id, x, y, metres_a_unit, method):
    def bent(start_m, bend_m):
        metres = np.array([(start_m, 0), (start_m + bend_m, 100), (start_m, 200)])
        return shapely.LineString(metres / metres_a_unit + (x, y))

    result, _ = simplified(tmp_path, [bent(0, 9.7), bent(100, 10.3)], 10, method, srs_id=srs_id)
    assert result.changed.fids == [1]


@pytest.mark.parametrize("method", ["shared", "feature"])
def test_an_invalid_feature_is_left_and_noted(tmp_path, method):
    bowtie = "POLYGON ((0 0, 5 5, 9 9, 9 0, 0 9, 0 0))"
    result, after = simplified(tmp_path, [bowtie], 1, method)
    assert (after[0].wkt, result.noted["invalid"].fids) == (bowtie, [1])


def test_unknown_units_and_bad_settings_are_refused(tmp_path):
    with pytest.raises(InputError, match="units are unknown"):
        simplified(tmp_path, ["POINT (0 0)"], 1, srs_id=0)
    for options in ({"tolerance_m": -1}, {"tolerance_m": float("nan")}, {"tolerance_m": 1, "method": "best"}):
        with pytest.raises(UsageError, match="must be"):
            simplify(tmp_path / "a.gpkg", tmp_path / "b.gpkg", **options)


def test_edges_stay_shared_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("airflow_gpkg_quality.geopackage.spans._SPAN_BYTES", 20_000)
    result, after = simplified(tmp_path, parcel_shapes(np.arange(400), 400), 3)
    assert result.changed.count > 390
    assert shapely.coverage_is_valid(after)
    assert holes(after) == []


@pytest.mark.parametrize("hashes", [vertex_graph.hash_columns, lambda x, _: np.zeros(len(x), np.uint64)])
def test_vertices_are_told_apart_even_if_all_their_hashes_collide(monkeypatch, hashes):
    monkeypatch.setattr(vertex_graph, "hash_columns", hashes)
    x, y = np.random.default_rng(0).integers(-4, 4, (2, 300)) * 0.5
    places = list(zip(x, y, strict=True))
    assert vertex_graph._first_alike(x, y).tolist() == list(map(places.index, places))

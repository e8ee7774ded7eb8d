"""The ways round what would cost too much, each held to the plain way."""

import numpy as np
import pytest
import shapely
from shapely import affinity

from airflow_gpkg_quality.rules.base import CannotJudge
from airflow_gpkg_quality.rules.topology.measures import find_defects
from airflow_gpkg_quality.spatial import boxes, self_crossings, widths
from airflow_gpkg_quality.spatial.coverage import nearness
from airflow_gpkg_quality.spatial.edges import edges_of
from airflow_gpkg_quality.spatial.scale import MetricScale


def test_a_tangle_is_reported_with_its_first_crossings():
    tangle = shapely.LineString(np.random.default_rng(0).normal(0, 5, (3000, 2)))
    shapes = [tangle, shapely.LineString([(0, 0), (9, 9), (9, 0), (0, 9)])]
    first, second = find_defects(shapes, ["self_intersections"])["self_intersections"].findings
    assert first.message.endswith("places: 1000 or more")
    assert shapely.distance(shapely.get_parts(shapely.from_wkb(first.place))[::50], tangle).max() < 1e-9
    assert (second.fid, second.size) == (1, 1)


def test_a_polygon_that_is_too_tangled_to_mend_is_refused(monkeypatch):
    monkeypatch.setattr(self_crossings, "MOST_MENDED_CROSSINGS", 100)
    with pytest.raises(CannotJudge, match="crosses itself 100 times or more"):
        find_defects([shapely.Polygon(np.random.default_rng(0).normal(0, 5, (99, 2)))], ["gaps"], crs=27700)


def test_lines_from_one_depot_are_not_all_compared(monkeypatch):
    monkeypatch.setattr(nearness, "_PAIRS_AT_ONCE", 500)
    ends = np.random.default_rng(0).uniform(0, 900, (1500, 2))
    lines = shapely.linestrings(np.stack([0 * ends, ends], 1))
    portions = nearness.edges_near(edges_of(lines), boxes.padded(boxes.around(*ends.T), 0.5))
    pairs = {pair for portion in portions for pair in zip(*portion, strict=True)}
    near = shapely.STRtree(lines).query(shapely.points(ends), "dwithin", 0.5)
    assert set(zip(*near, strict=True)) <= pairs
    assert len(pairs) < len(ends) ** 2 / 20


@pytest.mark.parametrize("seed", range(4))
def test_width_does_not_depend_on_the_first_vertex(seed):
    random, ground = np.random.default_rng(seed), MetricScale(None)
    angles = np.linspace(0, 2 * np.pi, 9)[:-1] + random.uniform(0, 0.7, 8)
    star = np.c_[np.cos(angles), np.sin(angles)] * random.uniform(0.3, 1, (8, 1)) * [1 + 20 * (seed % 2), 1]
    wedge = np.array([(7.2, 0.183), (0.001, 0), (0.00099, 0.00004), (0, 0.01)])
    for ring in (star, wedge):
        shapes = shapely.polygons([np.roll(ring, turn, axis=0) for turn in range(len(ring))])
        width = 2 * shapely.maximum_inscribed_circle(shapes[0], 1e-7).length
        assert widths.wider_than(shapes, width * 0.9997, ground).all()
        assert not widths.wider_than(shapes, width * 1.0003, ground).any()


def test_widths_of_small_rings_agree_with_the_largest_circle():
    random, ground = np.random.default_rng(0), MetricScale(None)
    angles = np.sort(random.uniform(0, 2 * np.pi, (150, 6)))
    shapes = shapely.polygons(
        np.dstack([np.cos(angles), np.sin(angles)]) * random.uniform(0.4, 1, (150, 6, 1))
    )
    shapes = shapes[shapely.is_valid(shapes)]
    radii = shapely.length(shapely.maximum_inscribed_circle(shapes, 1e-4))
    shapes = np.array([affinity.scale(shape, 1 / r, 1 / r) for shape, r in zip(shapes, radii, strict=True)])
    assert widths.wider_than(shapes, 1.99, ground).all()
    assert not widths.wider_than(shapes, 2.02, ground).any()


@pytest.mark.parametrize("at", [0.1, 25, 50, 50.004])
def test_one_wide_place_in_a_long_thin_shape(at):
    strip = shapely.segmentize(shapely.box(0, -0.001, 100, 0.001), 0.1)
    shapes = [affinity.rotate(strip | shapely.Point(at, 0).buffer(r), 30) for r in (0.0049, 0.0051)]
    assert widths.wider_than(np.array(shapes), 0.01, MetricScale(None)).tolist() == [False, True]

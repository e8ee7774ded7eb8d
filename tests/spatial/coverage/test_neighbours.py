"""The shortcut and the tiles, held to pairwise intersection and a plain union."""

import pickle
from itertools import combinations, pairwise

import numpy as np
import pytest
import shapely
from shapely import affinity

from airflow_gpkg_quality.geopackage.geometry import Geometries, mixing
from airflow_gpkg_quality.rules.base import CannotJudge
from airflow_gpkg_quality.rules.topology.measures import find_defects
from airflow_gpkg_quality.spatial import boxes, paths, widths
from airflow_gpkg_quality.spatial.coverage import faces, gaps, tiles
from airflow_gpkg_quality.spatial.scale import MetricScale
from fixtures.fabrics import DAMAGE, damaged, random_fabric, with_bowties
from fixtures.parcels import parcel_shapes


def find(shapes, metres=0, rules=("overlaps", "gaps")):
    return find_defects(shapes, rules, crs=27700, tolerance_m=metres)


def involved(finding):
    return (finding.fid, *finding.other_fids)


def plain_overlaps(shapes):
    first, second = np.array(list(combinations(range(len(shapes)), 2))).T
    shared = shapely.intersection(shapes[first], shapes[second])
    return {(a, b): place for a, b, place in zip(first, second, shared, strict=True) if place.area > 0}


def plain_gaps(shapes):
    parts = shapely.get_parts(shapely.union_all(shapes))
    holes = [shapely.Polygon(ring) for part in parts for ring in part.interiors]
    shells = shapely.polygons(shapely.get_exterior_ring(parts))
    return [hole - shapely.union_all(shells[shapely.covers(hole, shells)]) for hole in holes]


def assert_agrees(shapes, valid=None, least_area=0):
    """A plain union rounds at each of its steps, which can leave false holes below `least_area`."""
    valid = shapes if valid is None else valid
    found = find(shapes)
    overlaps = [one for one in found["overlaps"].findings if one.size > least_area]
    expected = {pair: place.area for pair, place in plain_overlaps(valid).items() if place.area > least_area}
    assert len(overlaps) == len(expected)
    assert {involved(one): one.size for one in overlaps} == pytest.approx(expected, abs=1e-6)
    sizes = sorted(one.size for one in found["gaps"].findings if one.size > least_area)
    assert sizes == pytest.approx(
        sorted(gap.area for gap in plain_gaps(valid) if gap.area > least_area), abs=1e-6
    )
    return found


@pytest.mark.parametrize("square", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_plain_overlay(seed, square, tiling):
    assert_agrees(random_fabric(seed, square=square, damage=[0, 0.1, 0.3, 0.6][seed % 4]), least_area=1e-7)


@pytest.mark.parametrize("turn", [17, 40])
@pytest.mark.parametrize("seed", range(10))
def test_agrees_even_on_what_rounding_makes(seed, turn):
    shapes = random_fabric(seed, square=seed % 2, damage=0.2)
    assert_agrees(np.array([affinity.rotate(shape, turn, origin=(450_000, 200_000)) for shape in shapes]))


@pytest.mark.parametrize("seed", range(6))
def test_doubtful_places_are_patched_into_the_faces(seed, monkeypatch):
    monkeypatch.setattr(gaps, "_PATCH_ONE_IN", 0)
    shapes = [affinity.rotate(shape, 17, origin=(450_000, 200_000)) for shape in random_fabric(seed)]
    assert_agrees(np.array(shapes), least_area=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_invalid_polygons_hide_nothing(seed, tiling):
    shapes = with_bowties(random_fabric(seed), seed)
    assert not shapely.is_valid(shapes).all()
    assert len(assert_agrees(shapes, shapely.make_valid(shapes), least_area=1e-6)["gaps"].findings)


@pytest.mark.parametrize("how", ["vertex", "shift"])
def test_widths_agree_with_the_largest_circle(how, tiling):
    shapes = damaged(parcel_shapes(np.arange(36), 36), 0.5, how, seed=1)
    # A frame closes every bay, so that all the gaps are holes.
    extent = shapely.box(*shapely.total_bounds(shapes))
    shapes = np.append(shapes, extent.buffer(9, join_style="mitre") - extent.buffer(1, join_style="mitre"))
    found = find(shapes, 0.01)
    for rule, places in (("overlaps", plain_overlaps(shapes).values()), ("gaps", plain_gaps(shapes))):
        areas = [shapely.multipolygons([p for p in shapely.get_parts(place) if p.area]) for place in places]
        wide = 2 * shapely.length(shapely.maximum_inscribed_circle(areas, 2e-4)) > 0.01
        assert (len(found[rule].findings), found[rule].narrower) == (wide.sum(), (~wide).sum())
        assert wide.any()


@pytest.mark.parametrize("seed", range(6))
def test_a_gap_names_the_features_along_it(seed, tiling):
    shapes = random_fabric(seed, square=True, damage=0.25)
    findings = list(find(shapes)["gaps"].findings)
    assert findings
    for finding in findings:
        shore = shapely.from_wkb(finding.place).boundary
        along = shapely.length(shapely.intersection(shapely.boundary(shapes), shore)) > 0
        assert list(involved(finding)) == np.flatnonzero(along).tolist()


def plain_mismatches(shapes):
    """Neighbours whose common boundary is longer than the edges that both have, facing each other."""
    sides = []
    for shape in shapely.orient_polygons(shapes):
        rings = [list(ring.coords) for ring in shapely.get_rings(shapely.get_parts(shape))]
        sides.append({(a, b) for ring in rings for a, b in pairwise(ring)})
    lengths = {}
    for first, second in combinations(range(len(shapes)), 2):
        twins = sum(shapely.LineString(side).length for side in sides[first] if side[::-1] in sides[second])
        if (length := shapes[first].intersection(shapes[second]).length - twins) > 1e-6:
            lengths[first, second] = length
    return lengths


@pytest.mark.parametrize("seed", range(4))
def test_t_junctions_are_mismatched_edges(seed, tiling):
    shapes = random_fabric(seed, side=6, damage=0)
    found = find(shapes, 0.01, ["mismatched_edges"])["mismatched_edges"].findings
    assert found
    assert {involved(one): one.size for one in found} == pytest.approx(plain_mismatches(shapes))


@pytest.mark.parametrize("seed", range(4))
def test_tiles_do_not_change_mismatched_edges(seed, monkeypatch):
    def sizes():
        found = find(random_fabric(seed, damage=0.5), 0.01, ["mismatched_edges"])["mismatched_edges"]
        return {involved(one): one.size for one in found.findings}

    whole = sizes()
    monkeypatch.setattr(tiles, "TILE_VERTICES", 120)
    monkeypatch.setattr(tiles, "_MOST_GROWTH", 1.8)
    assert sizes() == pytest.approx(whole)


@pytest.mark.parametrize("seed", range(4))
def test_dangles_agree_with_distances(seed, tiling):
    random = np.random.default_rng(seed)
    points = 450_000 + random.integers(0, 30, (80, 1, 2)) + random.integers(-3, 4, (80, 2, 2))
    lines = shapely.linestrings(points + random.choice([0, 0, 0.004, 0.03], points.shape))
    lines = lines[shapely.length(lines) > 0]
    expected = [
        (row, end)
        for row, line in enumerate(lines)
        for end in line.coords
        if shapely.distance(shapely.Point(end), np.delete(lines, row)).min() > 0.01
    ]
    found = find(lines, 0.01, ["dangles"])["dangles"].findings
    assert sorted((one.fid, one.at) for one in found) == sorted(expected)


def test_colliding_hashes_cancel_nothing(monkeypatch):
    sound_round = mixing._round
    monkeypatch.setattr(
        mixing, "_round", lambda values: sound_round(values) >> np.uint64(56) << np.uint64(56)
    )
    for seed in range(4):
        assert_agrees(random_fabric(seed))


def test_geos_takes_over_when_noding_fails(monkeypatch):
    failed = []
    monkeypatch.setattr(faces, "_polygonize", failed.append)
    assert_agrees(random_fabric(1, damage=0.3))
    assert failed


def test_a_sound_fabric_needs_no_overlay(monkeypatch):
    intersected = []
    monkeypatch.setattr(shapely, "union_all", None)
    monkeypatch.setattr(shapely, "intersection", lambda first, _: intersected.extend(first) or first)
    found = find(parcel_shapes(np.arange(400), 400))
    assert not (intersected or found["overlaps"].findings or found["gaps"].findings)


def test_two_sound_fabrics_on_top_of_each_other(tiling):
    lower = parcel_shapes(np.arange(36), 36)
    assert_agrees(np.concatenate([lower, shapely.transform(lower, lambda xy: xy + 13.7)]))


def test_a_vertex_out_by_the_last_bit_is_not_cancelled():
    left = shapely.Polygon([(0, 0), (1000, 0), (np.nextafter(1000, 2000), 5), (1000, 10), (0, 10)])
    right = shapely.Polygon([(1000, 0), (2000, 0), (2000, 10), (1000, 10), (1000, 5)])
    assert len(find([left, right])["overlaps"].findings) == 1


def test_a_heap_of_polygons_is_refused(monkeypatch):
    monkeypatch.setattr(boxes, "MOST_PAIRS", 1000)
    with pytest.raises(CannotJudge, match="on top of each other"):
        find([shapely.box(0, 0, 1, 1)] * 100)


@pytest.mark.parametrize("seed", range(6))
def test_closed_loops_under_over_and_beside_other_damage(seed, tiling):
    shapes = damaged(parcel_shapes(np.arange(49), 49), 0.6, "vertex", seed)
    blanket = shapely.box(420_050, 120_050, 420_170, 120_130 + seed)
    assert_agrees(np.append(np.delete(shapes, [8 + seed, 30]), blanket), least_area=1e-7)


def test_a_closed_loop_that_reaches_through_a_thin_neighbour():

    def left(*bulge):
        return shapely.Polygon([(0, 0), (10, 0), (10, 4), *bulge, (10, 6), (10, 10), (0, 10)])

    thin = shapely.Polygon([(10, 0), (11, 0), (11, 10), (10, 10), (10, 6), (10, 4)])
    found = assert_agrees(np.array([left((13, 5)), thin, shapely.box(11, 0, 20, 10)]))
    assert [involved(one) for one in found["overlaps"].findings] == [(0, 1), (0, 2)]


def test_a_lake_across_tiles_keeps_its_islands(tiling):
    numbers = np.arange(225)
    column, row = numbers % 15, numbers // 15
    land = (np.minimum(column, row) < 1) | (np.maximum(column, row) > 13) | (column % 4 == 3) & (row % 4 == 3)
    shapes = parcel_shapes(numbers[land], 225)
    (lake,) = assert_agrees(shapes)["gaps"].findings
    assert len(shapely.from_wkb(lake.place).interiors) == 9
    assert len(involved(lake)) == len(shapes) - 4  # The corners do not border it.


@pytest.mark.parametrize("seed", range(3))
def test_scattered_polygons(seed, tiling):
    random = np.random.default_rng(seed)
    centres = shapely.points(random.uniform(0, 150, (80, 2)))
    rings = shapely.difference(*(shapely.buffer(centres, radius, quad_segs=2) for radius in (4, 1)))
    assert_agrees(rings, least_area=1e-7)
    alone = find(rings, rules=["overlaps"])["overlaps"].findings
    assert sorted(map(involved, alone)) == sorted(plain_overlaps(rings)) != []


def test_a_mismatch_is_found_between_long_coasts():
    left, right = shapely.segmentize([shapely.box(0, 0, 100, 100), shapely.box(100.005, 98, 200, 200)], 0.7)
    (finding,) = find([left, right], 0.01, ["mismatched_edges"])["mismatched_edges"].findings
    assert finding.size == pytest.approx(2)


@pytest.mark.parametrize("seed", range(8))
def test_closed_loops_that_touch_and_cross(seed, tiling):
    random = np.random.default_rng(seed)
    around = [(0, 0), (4, 0), (8, 0), (8, 4), (8, 8), (4, 8), (0, 8), (0, 4)]
    rings = np.argwhere(np.ones((5, 5)))[:, None] * 8.0 + around
    moved = random.random(rings.shape[:2]) < 0.25
    moves = random.uniform(-1.4, 1.4, (moved.sum(), 2))
    rings[moved] += moves.round() if seed % 2 else moves
    assert_agrees(shapely.polygons(rings), least_area=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_triangles_in_heaps(seed, tiling):
    random = np.random.default_rng(seed)
    triangles = shapely.polygons(random.uniform(0, 8, (30, 1, 2)) + random.uniform(0, 3, (30, 3, 2)))
    assert_agrees(np.append(triangles, shapely.box(1, 1, 6, 6)), least_area=1e-7)


def test_gaps_that_touch_all_around_a_polygon_are_one():
    shapes = [shapely.box(x, y, x + 8, y + 8) for x in (0, 8, 16) for y in (0, 8, 16)]
    shapes[4] = shapely.Polygon([(8, 8), (12, 9), (16, 8), (15, 12), (16, 16), (12, 15), (8, 16), (9, 12)])
    (gap,) = assert_agrees(np.array(shapes))["gaps"].findings
    assert gap.size == 16


@pytest.mark.parametrize("how", DAMAGE)
def test_plain_damage_is_not_left_to_geos(how, monkeypatch):
    shapes = damaged(parcel_shapes(np.arange(100), 100), 0.5, how)
    expected = assert_agrees(shapes, least_area=1e-7)
    assert expected["gaps"].findings or expected["overlaps"].findings
    intersected, intersection = [], shapely.intersection
    monkeypatch.setattr(faces, "_polygonize", None)
    monkeypatch.setattr(shapely, "intersection", lambda a, b: intersected.extend(a) or intersection(a, b))
    assert len(find(shapes)["gaps"].findings) == len(expected["gaps"].findings)
    assert len(intersected) < 3


def stars(random):
    """On a coarse grid, many vertices fall on each other and on other edges."""
    angles, radii = np.sort(random.uniform(0, 2 * np.pi, (14, 7))), random.uniform(1, 6, (14, 7, 1))
    corners = np.stack([np.cos(angles), np.sin(angles)], -1) * radii + random.uniform(0, 14, (14, 1, 2))
    shapes = shapely.polygons(corners.round())
    return shapes[shapely.is_valid(shapes)]


def blots(random):
    """Multiparts with holes that touch, and sides that run together."""
    cells = [np.argwhere(random.random((5, 5)) < 0.6) + random.integers(0, 5, 2) for _ in range(4)]
    shapes = [shapely.union_all(shapely.box(*some.T, *(some + 1).T)) for some in cells]
    return shapely.transform(shapely.simplify(shapes, 0), lambda xy: xy @ [[3, 1], [-1, 2]] + 450_000)


@pytest.mark.parametrize("draw", [stars, blots])
@pytest.mark.parametrize("seed", range(12))
def test_shapes_that_touch_in_every_way(draw, seed, tiling):
    found = assert_agrees(draw(np.random.default_rng(seed)), least_area=1e-7)
    places = [one.place for rule in found.values() for one in rule.findings]
    assert places
    assert shapely.is_valid(shapely.from_wkb(places)).all()


def test_an_overlap_that_is_pinched_around_a_hole():
    frame = shapely.Polygon(
        [(0, 0), (5, 1), (2, 2), (2, 8), (8, 8), (8, 2), (6, 1), (10, 0), (10, 10), (0, 10)]
    )
    notched = shapely.Polygon([(0, -1), (5, 1), (10, -1), (10, 11), (0, 11)])
    assert_agrees(np.array([frame, notched]))
    cup = shapely.Polygon([(0, 0), (10, 0), (10, 10), (5, 8), (8, 2), (2, 2), (4, 7), (0, 10)])
    lid = shapely.Polygon([(-1, 1), (11, 1), (11, 11), (5, 8), (3, 7.5), (-1, 11)])
    assert_agrees(np.array([cup, lid]))


def test_blocks_that_do_not_quite_fit_the_holes_of_a_street_network(monkeypatch):
    monkeypatch.setattr(paths, "_MOST_EDGE_TESTS", 0)
    corners = np.argwhere(np.ones((5, 5))) * 10.0 + 2
    blocks = shapely.box(*corners.T, *(corners + 6).T)
    streets = shapely.box(0, 0, 50, 50) - shapely.multipolygons(blocks)
    moved = shapely.transform(blocks, lambda xy: xy + np.array([0.3, 0.1]))
    found = assert_agrees(np.array([streets, *moved, shapely.box(3, 3, 4, 4), shapely.box(9, 9, 31, 11)]))
    assert len(found["overlaps"].findings) == 27


def test_islands_in_lakes_on_islands():
    bands = [shapely.box(-r, -r, r, r) - shapely.box(1 - r, 1 - r, r - 1, r - 1) for r in (9, 6, 3)]
    found = assert_agrees(np.array([*bands, shapely.box(-1, -1, 1, 1)]))
    assert sorted(map(involved, found["gaps"].findings)) == [(0, 1), (1, 2), (2, 3)]


def test_findings_that_are_built_late_start_with_the_lowest_fids():
    findings = find(damaged(parcel_shapes(np.arange(100), 100), 0.5, "grow"))["overlaps"].findings
    everything = sorted(pickle.loads(pickle.dumps(findings)), key=involved)
    assert len(findings) == len(everything) > 100
    assert findings.first == everything[:20]


@pytest.mark.parametrize("seed", range(4))
def test_no_circle_is_wider_than_the_longest_chord(seed):
    random, ground = np.random.default_rng(seed), MetricScale(None)
    shapes = np.r_[
        stars(random), [affinity.scale(star, 1, 0.01) for star in stars(random)], [shapely.box(0, 0, 9, 2)]
    ]
    rings = Geometries.from_shapes(shapes).vertices
    chords = widths._longest_chords(rings, np.arange(len(shapes)), ground.at_shapes(shapes))
    circles = 2 * shapely.length(shapely.maximum_inscribed_circle(shapes, 1e-4))
    assert (chords >= circles).all()
    assert np.median(chords / circles) < 1.5


@pytest.mark.parametrize("seed", range(4))
def test_rows_that_were_appended_again(seed, tiling):
    shapes, random = (
        damaged(parcel_shapes(np.arange(36), 36), 0.2, "shift", seed),
        np.random.default_rng(seed),
    )
    found = assert_agrees(
        shapes[random.permutation(np.arange(36).repeat(random.integers(1, 4, 36)))], least_area=1e-7
    )
    assert sum(one.size > 1000 for one in found["overlaps"].findings) > 20

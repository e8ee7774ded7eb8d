"""The relations that work on edges and points, held to plain shapely."""

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality import check
from tests.builder import contract
from tests.rules.relations.test_spatial import X, Y, add, scene

pytestmark = pytest.mark.usefixtures("unforked")
SEEDS = pytest.mark.parametrize(("seed", "metres"), [(1, 0), (2, 0.01), (3, 0.3)])


def walks(chance, count):
    """Lines on a coarse lattice, which often share stretches, vertices and ends."""
    steps = chance.integers(-1, 2, (count, 3, 2)) * chance.integers(1, 3, (count, 3, 1))
    xy = np.concatenate([chance.integers(0, 14, (count, 1, 2)), steps], axis=1).cumsum(axis=1)
    lines = shapely.linestrings(xy * 8.0 + [X, Y])
    return lines[shapely.is_simple(lines) & (shapely.length(lines) > 0) & ~shapely.is_closed(lines)]


def tiles(chance, count):
    corners = chance.integers(0, 14, (count, 2)) * 8.0 + [X, Y]
    return shapely.box(*corners.T, *(corners + chance.integers(1, 4, (count, 2)) * 8).T)


def shaken(shapes, chance, metres):
    """Move each shape by a quarter of the tolerance at most, which must change no verdict."""
    shifts = chance.uniform(-1, 1, (len(shapes), 2)) * metres / 6
    return [shapely.affinity.translate(shape, *shift) for shape, shift in zip(shapes, shifts, strict=True)]


def findings(tmp_path, ours, theirs, relations, metres):
    path = add(add(tmp_path / "in.gpkg", ours, "parcels"), theirs)
    relations = {name: {**setting, "tolerance_m": metres} for name, setting in relations.items()}
    report = check(path, contract(relations=relations), levels=["topology"])
    assert {record.status for record in report.results} == {"failed"}
    return {name: list(report.findings[f"relation.{name} parcels"]) for name in relations}


def rows(found):
    return [one.fid - 1 for one in found]


def part_of(shapes, part):
    return shapely.boundary(shapes) if part else shapes


@SEEDS
@pytest.mark.parametrize(
    ("make_ours", "our_part", "make_theirs", "their_part"),
    [
        (walks, None, walks, None),
        (walks, None, tiles, "boundary"),
        (walks, None, tiles, None),
        (walks, "ends", walks, None),
        (walks, "ends", walks, "ends"),
        (walks, "ends", tiles, None),
        (tiles, "boundary", tiles, "boundary"),
        (tiles, None, tiles, None),
    ],
)
def test_what_is_not_covered(tmp_path, seed, metres, make_ours, our_part, make_theirs, their_part):
    chance = np.random.default_rng(seed)
    ours, theirs = make_ours(chance, 150), make_theirs(chance, 200 if make_theirs is walks else 60)
    theirs = np.r_[theirs, ours[:9]] if make_ours is make_theirs else theirs
    theirs[::9] = shapely.segmentize(theirs[::9], 0.125) if make_theirs is tiles else theirs[::9]
    setting = {"covered_by": {"layer": "zones", "part": their_part}, "part": our_part}
    found = findings(tmp_path, shaken(ours, chance, metres), theirs, {"r": setting}, metres)["r"]
    cover = shapely.union_all(shapely.buffer(part_of(theirs, their_part), 1e-6))
    left = shapely.difference(part_of(ours, our_part), cover)
    assert 0 < len(found) < len(ours)
    assert rows(found) == np.flatnonzero(~shapely.is_empty(left)).tolist()
    if not metres:
        left = left[rows(found)]
        sizes = [shapely.get_num_geometries(left), shapely.length(left), shapely.area(left)]
        expected = sizes[shapely.get_dimensions(left).max()]
        assert [one.size for one in found] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("metres", [0.5, 3])
def test_the_uncovered_length_of_lines_at_any_angle(tmp_path, metres):
    chance = np.random.default_rng(4)
    ours, theirs = shapely.linestrings(chance.uniform(0, 100, (2, 30, 3, 2)) + np.array([X, Y]))
    found = findings(tmp_path, ours, theirs, {"r": {"covered_by": "zones"}}, metres)["r"]
    left = shapely.length(ours - shapely.union_all(shapely.buffer(theirs, metres, quad_segs=200)))
    assert [one.size for one in found] == pytest.approx(left[left > 0], abs=0.02)


@SEEDS
def test_covers_is_covered_by_the_other_way_round(tmp_path, seed, metres):
    chance = np.random.default_rng(seed)
    ours, theirs = tiles(chance, 60), tiles(chance, 40)
    found = findings(tmp_path, ours, shaken(theirs, chance, metres), {"r": {"covers": "zones"}}, metres)["r"]
    expected = np.flatnonzero(~shapely.covers(shapely.union_all(ours), theirs))
    assert [int(one.message.split()[2]) - 1 for one in found] == expected.tolist()


@SEEDS
def test_how_lines_may_meet(tmp_path, seed, metres):
    chance = np.random.default_rng(seed)
    ours, theirs = walks(chance, 250), walks(chance, 25)
    relations = {way: {"avoids": "zones", "allow": way} for way in ("crossing", "touching", "end_to_end")}
    found = findings(tmp_path, shaken(ours, chance, metres), theirs, relations, metres)
    patterns = {
        "crossing": ["1********"],
        "touching": ["T********"],
        "end_to_end": ["T********", "*T*******", "***T*****"],
    }
    for way, forbidden in patterns.items():
        breaks = [shapely.relate_pattern(ours[:, None], theirs, one).any(axis=1) for one in forbidden]
        assert rows(found[way]) == np.flatnonzero(np.any(breaks, axis=0)).tolist(), way


@pytest.mark.parametrize(("seed", "metres"), [(1, 0), (2, 6)])
def test_points_properly_inside_polygons(tmp_path, seed, metres):
    _, zones, chance = scene(seed)
    areas = np.r_[zones[shapely.area(zones) > 0], tiles(chance, 30)]
    areas[::2] = shapely.segmentize(areas[::2], 2)  # Detailed polygons take another route.
    spots = np.r_[chance.uniform(0, 1000, (150, 2)), chance.integers(0, 30, (150, 2)) * 4]
    points = shapely.points(spots + np.array([X, Y]))
    holds = shapely.contains(areas[:, None], points)
    holds &= shapely.distance(shapely.boundary(areas)[:, None], points) > metres
    for relation, ours, theirs, axis in (("contains", areas, points, 1), ("inside", points, areas, 0)):
        (folder := tmp_path / relation).mkdir()
        relations = {"one": {relation: "zones", "count": 1}, "all": {relation: "zones", "count": 999}}
        found, counts = findings(folder, ours, theirs, relations, metres), holds.sum(axis=axis)
        assert rows(found["one"]) == np.flatnonzero(counts != 1).tolist()
        worded = [one.message.partition(" of ")[0].split()[-1] for one in found["all"]]
        assert worded == [str(count or "none") for count in counts]

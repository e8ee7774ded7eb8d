"""The network rules against plain shapely, on random lines that often share vertices and stretches."""

from collections import Counter
from itertools import combinations, pairwise, permutations

import numpy as np
import pytest
import shapely
import shapely.ops

from airflow_gpkg_quality.rules.topology.measures import find_defects
from airflow_gpkg_quality.spatial.coverage import tiles
from airflow_gpkg_quality.spatial.network import pairs

TOUCH = 1e-6


@pytest.fixture(params=range(6))
def seed(request, monkeypatch):
    """Some seeds also cut the layer into tiles, halve every region, or take every node for a hub."""
    if request.param % 2:
        monkeypatch.setattr(tiles, "TILE_VERTICES", 80)
        monkeypatch.setattr(tiles, "_MOST_GROWTH", 1.9)
    if request.param in (0, 4):
        monkeypatch.setattr(pairs, "_CANDIDATES", 500)
        monkeypatch.setattr(pairs, "_CANDIDATES_AN_EDGE", 1)
    if request.param % 3 == 2:
        monkeypatch.setattr(pairs, "HUB_LINES", 1)
    return request.param


def random_lines(seed, count=60, simple=True):
    random, lines = np.random.default_rng(seed), []
    while len(lines) < count:
        steps = random.integers(-3, 4, (random.integers(1, 4), 2))
        xy = np.vstack([random.integers(0, 8 + 4 * seed, 2), steps]).cumsum(axis=0)
        line = shapely.LineString(xy * 1.75 + (450_000, 200_000))
        if line.length and (line.is_simple or not simple):
            lines.append(line)
    return lines


def found(lines, rule):
    return list(find_defects(lines, [rule], crs=27700)[rule].findings)


def ends(line):
    return shapely.get_point(line, [0, -1])


def place(point):
    x, y = point if isinstance(point, tuple) else point.coords[0]
    return round(x, 5), round(y, 5)


def on_inside(point, line):
    return point.distance(line) < TOUCH and point.distance(shapely.multipoints(ends(line))) > TOUCH


def points_in_common(first, second):
    return [
        part for part in shapely.get_parts(first & second) if part.geom_type == "Point" and not part.is_empty
    ]


def groups(count, connected):
    """The sets of numbers that reach each other, given which pairs are connected one way."""
    reach = np.eye(count, dtype=bool)
    for first, second in connected:
        reach[first, second] = True
    for middle in range(count):
        reach |= reach[:, [middle]] & reach[middle]
    return {frozenset(np.flatnonzero(row).tolist()) for row in reach & reach.T}


def test_shared_stretches(seed):
    lines = random_lines(seed)
    lengths = {(a, b): (lines[a] & lines[b]).length for a, b in combinations(range(len(lines)), 2)}
    ours = found(lines, "shared_stretches")
    assert {(one.fid, *one.other_fids): one.size for one in ours} == pytest.approx(
        {pair: length for pair, length in lengths.items() if length}
    )
    assert [shapely.from_wkb(one.place).length for one in ours] == pytest.approx([one.size for one in ours])


def test_self_overlaps(seed):
    lines = random_lines(seed, 100, simple=False)
    edges = [
        shapely.linestrings([line.coords[at : at + 2] for at in range(len(line.coords) - 1)])
        for line in lines
    ]
    twice = [sum((a & b).length for a, b in combinations(some, 2)) for some in edges]
    ours = {one.fid: one.size for one in found(lines, "self_overlaps")}
    assert ours == pytest.approx({fid: length for fid, length in enumerate(twice) if length})


def test_crossings(seed):
    lines = random_lines(seed)
    expected = [
        (a, b, place(point))
        for a, b in combinations(range(len(lines)), 2)
        for point in points_in_common(lines[a], lines[b])
        if on_inside(point, lines[a]) and on_inside(point, lines[b])
    ]
    ours = [(one.fid, *one.other_fids, place(one.at)) for one in found(lines, "crossings")]
    assert sorted(ours) == sorted(expected) != []


def test_unsplit_junctions(seed):
    lines = random_lines(seed)
    expected = {
        (a, b, place(end))
        for a, b in permutations(range(len(lines)), 2)
        for end in ends(lines[a])
        if on_inside(end, lines[b])
    }
    ours = [(one.fid, *one.other_fids, place(one.at)) for one in found(lines, "unsplit_junctions")]
    assert sorted(ours) == sorted(expected) != []


def test_pseudo_nodes(seed):
    lines = random_lines(seed)
    degrees = Counter(end for line in lines for end in ends(line))
    meeting = {end: np.flatnonzero(shapely.distance(end, lines) < TOUCH).tolist() for end in degrees}
    expected = [
        (*fids, place(end))
        for end, fids in meeting.items()
        if degrees[end] == len(fids) == 2 and not any(on_inside(end, lines[fid]) for fid in fids)
    ]
    ours = [(one.fid, *one.other_fids, place(one.at)) for one in found(lines, "pseudo_nodes")]
    assert sorted(ours) == sorted(expected)


def test_islands(seed):
    lines = random_lines(seed)
    connected = [
        pair
        for a, b in permutations(range(len(lines)), 2)
        if shapely.distance(ends(lines[a]), lines[b]).min() < TOUCH
        or (lines[a] & lines[b]).length
        or {*lines[a].coords} & {*lines[b].coords}
        for pair in ((a, b), (b, a))
    ]
    lengths = {part: sum(lines[fid].length for fid in part) for part in groups(len(lines), connected)}
    del lengths[max(lengths, key=lengths.get)]
    ours = found(lines, "islands")
    assert {frozenset([one.fid, *one.other_fids]): one.size for one in ours} == pytest.approx(lengths)
    for one in ours:
        members = shapely.multilinestrings([lines[fid] for fid in (one.fid, *one.other_fids)])
        assert shapely.from_wkb(one.place) == members


def test_near_misses(seed):
    lines, expected = random_lines(seed), {}
    for line in lines:
        others = [other for other in lines if other is not line]
        if line.is_closed or any((line & other).length for other in others):
            continue
        for end, far in permutations(ends(line)):
            if shapely.distance(end, others).min() < TOUCH:
                continue
            ways = [
                min(
                    (abs(line.project(at) - line.project(end)) for at in points_in_common(line, other)),
                    default=np.inf,
                )
                for other in others
            ]
            gaps = [end.distance(other) for other, way in zip(others, ways, strict=True) if way >= 3]
            rest = shapely.ops.substring(line, abs(line.project(end) - 3), line.project(far))
            gaps += [end.distance(rest)] if line.length > 3 else []
            expected[lines.index(line), place(end)] = (
                ("overshoots", min(ways)) if min(ways) < 1 else ("undershoots", min(gaps))
            )
    ours = {
        (one.fid, place(one.at)): (one.message.split()[0], one.size) for one in found(lines, "near_misses")
    }
    assert any(size < 1 for _, size in expected.values())
    for end, (kind, size) in expected.items():
        assert ours.get(end) == ((kind, pytest.approx(size)) if size < 1 - 1e-4 else None)


def test_cycles_and_sinks(seed):
    lines = random_lines(seed)
    nodes = list({end for line in lines for end in ends(line)})
    arcs = []
    for fid, line in enumerate(lines):
        inside = sorted((node for node in nodes if on_inside(node, line)), key=line.project)
        stops = [nodes.index(node) for node in (ends(line)[0], *inside, ends(line)[1])]
        arcs += [(fid, tail, head) for tail, head in pairwise(stops)]
    parts = groups(len(nodes), [arc[1:] for arc in arcs])
    circling = {fid for fid, tail, head in arcs if any({tail, head} <= part for part in parts)}
    assert {fid for one in found(lines, "cycles") for fid in (one.fid, *one.other_fids)} == circling
    sinks = {head for _, _, head in arcs} - {tail for _, tail, _ in arcs}
    assert sorted(place(one.at) for one in found(lines, "sinks")) == sorted(place(nodes[at]) for at in sinks)

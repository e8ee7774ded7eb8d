"""The network rules as a user meets them: a file, a contract and a report."""

import struct

import numpy as np
import pyproj
import pytest
import shapely

from airflow_gpkg_quality import check
from airflow_gpkg_quality.errors import ContractError
from airflow_gpkg_quality.spatial.network import pairs
from tests.builder import build, contract

pytestmark = pytest.mark.usefixtures("unforked")
NODES = {"layer": "node", "column": "toid", "start": "a", "end": "b"}
ORIGIN = np.array([450_000, 200_000])


def line(text):
    return shapely.from_wkt(text if text[0].isalpha() else f"LINESTRING ({text})")


@pytest.fixture
def checked(tmp_path):
    def run(lines, columns=None, *, srs_id=27700, points=None, **keys):
        path, project = tmp_path / "roads.gpkg", pyproj.Transformer.from_crs(27700, srs_id, always_xy=True)

        def placed(shape):
            if isinstance(shape, bytes):
                return shape
            xyz = shapely.get_coordinates(shape, include_z=shape.has_z)
            xyz[:, 0], xyz[:, 1] = project.transform(*(xyz[:, :2] + ORIGIN).T.tolist())
            return shapely.set_coordinates(shape, xyz)

        path.unlink(missing_ok=True)
        shapes = [placed(line(one) if isinstance(one, str) else one) for one in lines]
        columns = {"id TEXT": [f"r{n + 1}" for n in range(len(lines))], **(columns or {})}
        build(path, shapes, layer="link", columns=columns, srs_id=srs_id, geometry_type="GEOMETRY", z=2)
        if points:
            shapes = [placed(shapely.Point(xy)) for _, xy in points]
            names = {"toid TEXT": [name for name, _ in points]}
            build(path, shapes, layer="node", columns=names, srs_id=srs_id, geometry_type="POINT")
        return check(path, contract("link", id_column="id", **{"class": "network", **keys}))

    return run


def record(report, rule):
    return report.record(f"topology.{rule}", "link")


def said(report, rule):
    found = record(report, rule)
    assert found.count is not None, found.message
    return [(one.id, one.message) for one in found.examples]


def size(report, rule):
    (finding,) = report.findings[record(report, rule).key]
    return finding.size


FAULTY = [
    *("0 0, 100 0", "100 0, 200 0", "100 0, 100 100", "100 100, 100 0"),
    *("0 0, 20 -20, 40 20", "150 0, 150 -50", "100 100, 180 50, 180 0.4", "500 0, 530 40", "200 0, 250 0"),
]


@pytest.mark.parametrize("srs_id", [27700, 4326, 3857, 2263])
def test_each_fault_is_found_once_at_its_severity_in_any_crs(checked, srs_id):
    report = checked(FAULTY, srs_id=srs_id, topology={"dangles": True})
    expected = {
        "shared_stretches": ("error", ["r3", "r4"], 100),
        "crossings": ("warning", ["r1", "r5"], None),
        "unsplit_junctions": ("warning", ["r6", "r2"], None),
        "near_misses": ("warning", ["r7", "r2"], 0.4),
        "islands": ("warning", ["r8"], 50),
        "pseudo_nodes": ("record", ["r1", "r5"], None),
    }
    for rule, (severity, ids, size) in expected.items():
        found = record(report, rule)
        first, *others = report.findings[found.key]
        assert (found.severity, [first.id, *first.other_ids]) == (severity, ids)
        assert first.size == (size and pytest.approx(size, rel=0.01))
        assert first.place and len(others) == (rule == "pseudo_nodes")
    assert (record(report, "dangles").severity, report.passed) == ("record", False)


@pytest.mark.parametrize(
    ("height", "levels", "count"),
    [(0, [0, 0], 1), (0.05, [None, "0"], 1), (5, [0, 0], 0), (0, [None, 1], 0), (0, ["1", 1.0], 1)],
)
def test_heights_and_levels_set_lines_apart(checked, height, levels, count):
    over = f"50 -9 {height}, 50 0.5 {height}, 80 9 {height}", f"10 0 {height}, 20 0 {height}"
    columns = {"level BLOB": [*levels, levels[1]]}
    report = checked(["0 0 0, 100 0 0", *over], columns, level_column="LEVEL")
    counts = [record(report, rule).count for rule in ("crossings", "shared_stretches", "unsplit_junctions")]
    assert counts == [count, count, 2 * count]


def test_a_missing_level_column_blocks(checked):
    found = record(checked(["0 0, 9 0"], level_column="floor"), "crossings")
    assert found.blocks and "no column 'floor'" in found.message


@pytest.mark.parametrize(
    ("other", "count"),
    [
        ("20 0.004, 40 -0.004, 60 30", 1),
        ("20 0.02, 40 0.02", 0),
        ("0 0, 100 1", 0),
        (shapely.LineString([(x, x * x / 6000) for x in range(100)]), 0),
        ("100 0, 200 0", 0),
        ("MULTILINESTRING ((0 9, 9 9), (9 9, 5 9))", 1),
    ],
)
def test_a_stretch_is_shared_within_the_tolerance_but_not_at_a_fork(checked, other, count):
    assert record(checked(["0 0, 100 0", other]), "shared_stretches").count == count


@pytest.mark.parametrize(
    ("others", "messages"),
    [
        (["50 30, 50 -0.25"], ["overshoots fid 1 (id r1) by 0.25 m"]),
        (["50 30, 50 0", "50 0, 50 -0.25"], ["overshoots fid 1 (id r1) by 0.25 m"]),
        (["100.5 0, 200 0"], ["undershoots fid 2 (id r2) by 0.5 m"]),
        (["0 9, 9 9, 9 19, 0 9.5"], ["undershoots fid 2 (id r2) by 0.5 m"]),
        (["100 0, 100.5 0"], []),
        (["50 30, 50 1"], []),
        (["50 30, 50 0.005"], []),
    ],
)
def test_near_misses(checked, others, messages):
    assert [message for _, message in said(checked(["0 0, 100 0", *others]), "near_misses")] == messages


def test_the_distance_of_a_near_miss_is_its_own(checked):
    lines = ["0 0, 100 0", "50 30, 50 1.5"]
    assert record(checked(lines, tolerance_m=0.1), "near_misses").details["tolerance_m"] == 1
    assert record(checked(lines, topology={"near_misses": {"tolerance_m": 2}}), "near_misses").count == 1


def test_arcs_are_followed(checked):
    def arc(*points):
        header = struct.pack("<2sBBiBII", b"GP", 0, 1, 27700, 1, 8, 3)
        return header + (np.array(points, float) + ORIGIN).tobytes()

    lines = [arc((-500, 0), (0, 500), (500, 0)), arc((400, 300), (300, 400), (140, 480)), "0 0, -300 400"]
    report = checked([*lines, "0 0, -139.86 479.52"])
    assert size(report, "shared_stretches") == pytest.approx(321.75, abs=0.01)
    assert "r3" in dict(said(report, "unsplit_junctions"))
    assert size(report, "near_misses") == pytest.approx(0.5, abs=0.001)


def test_pseudo_nodes_can_need_columns_to_agree(checked):
    lines, names = ["0 0, 9 0", "9 0, 19 0", "29 0, 19 0"], {"name TEXT": ["High St", "High St", "Low St"]}
    assert record(checked(lines, names), "pseudo_nodes").count == 2
    report = checked(lines, names, topology={"pseudo_nodes": {"columns": "name"}})
    assert said(report, "pseudo_nodes") == [("r1", "meets fid 2 (id r2) and nothing else")]


def test_short_lines(checked):
    report = checked(["0 0, 9 0", "9 0, 9.005 0"], topology={"short_lines": True})
    assert record(report, "short_lines").ids == ("r2",)


def test_links_start_and_end_at_their_nodes(checked):
    points = [("1", (0, 0)), ("2", (9, 0)), ("3", (9, 9)), ("4", (0, 9)), ("5", (50, 50))]
    lines = ["0 0, 9 0", "9 0, 9 9", "9 9, 0 9", "0 9, 0 0", "MULTILINESTRING ((5 5, 9 9), (0 0, 5 5))"]
    named = {"a INTEGER": [1, 3, 3, None, 1], "b INTEGER": [2, 2, 1, 7, 3]}
    report = checked(lines, named, points=points, nodes=NODES)
    assert said(report, "link_ends") == [
        ("r2", "has its nodes swapped: it starts at 2 and ends at 3"),
        ("r3", "ends 9 m from its end node 1"),
        ("r4", "names no start node: a is NULL"),
        ("r4", "its end node 7 is not in node"),
    ]
    assert [name for name, _ in said(report, "unused_nodes")] == ["4", "5"]
    assert record(report, "link_ends").blocks and record(report, "unused_nodes").blocks
    assert checked(lines[:1], {"a TEXT": ["1"], "b REAL": [2.0]}, points=points[:2], nodes=NODES).passed
    assert "cannot be used" in record(checked(lines, named, nodes=NODES), "link_ends").message


RIVER = ["0 0 9, 9 0 8", "9 0 8, 15 0 8.5, 19 0 7", "5 9 9, 5 0 8.45", "19 0 7.25, 29 0 6"]


def test_uphill_by_z_and_by_columns(checked):
    assert said(checked(RIVER, topology={"uphill": True}), "uphill") == [
        ("r2", "rises by 0.5 m along its flow"),
        ("r2", "ends 0.25 m below the start of fid 4 (id r4)"),
    ]
    inverts = {"up REAL": [9, 8, None, 7], "down TEXT": ["8", "7", "", "7.5"]}
    report = checked(RIVER, inverts, topology={"uphill": {"start": "up", "end": "down"}})
    assert said(report, "uphill") == [("r4", "rises by 0.5 m along its flow")]
    assert record(report, "uphill").details["without_heights"] == 1
    assert "no line has Z" in record(checked(["0 0, 9 0"], topology={"uphill": True}), "uphill").message


@pytest.mark.parametrize(
    ("outlets", "sinks"), [(["r4"], 0), ({"where": "id = 'r4'"}, 0), ({"layer": "node"}, 0), ("r1", 1)]
)
def test_the_flow_stops_only_at_outlets(checked, outlets, sinks):
    report = checked(
        RIVER, points=[("sea", (29, 0))], topology={"sinks": {"outlets": outlets}, "cycles": True}
    )
    assert (record(report, "sinks").count, record(report, "cycles").count) == (sinks, 0)


def test_a_cycle_blocks(checked):
    report = checked(["0 0, 9 0", "9 0, 9 9", "9 9, 4 0"], topology={"cycles": True})
    assert record(report, "cycles").blocks and "cycle of 3 lines" in record(report, "cycles").message


def test_a_waiver_covers_a_stretch_until_it_grows(checked):
    waivers = [{"rule": "topology.shared_stretches", "id": ["r1", "r2"], "size": 5, "reason": "A tramway"}]
    assert checked(["0 0, 9 0", "4 0, 20 0"], waivers=waivers).passed
    assert not checked(["0 0, 9 0", "3 0, 20 0"], waivers=waivers).passed


@pytest.mark.parametrize(
    ("topology", "problem"),
    [({"crossings": {"columns": "a"}}, "option of pseudo_nodes"), ({"uphill": {"start": "a"}}, "both start")],
)
def test_misplaced_options_are_refused(checked, topology, problem):
    with pytest.raises(ContractError, match=problem):
        checked(["0 0, 9 0"], topology=topology)


def test_lines_from_a_depot_are_not_all_compared_and_a_heap_is_refused(checked, monkeypatch):
    monkeypatch.setattr(pairs, "MOST_PAIRS", 0)
    ends = np.random.default_rng(0).uniform(0, 9000, (500, 2))
    report = checked([shapely.LineString([(0, 0), end]) for end in [*ends, ends[0] / 2]])
    assert record(report, "shared_stretches").ids == ("r1",)
    assert "on or across each other" in record(checked(["0 0, 9 9"] * 500), "crossings").message


def test_an_empty_layer_and_one_without_units_are_checked(tmp_path, checked):
    assert record(checked([], topology={"cycles": True, "sinks": True}), "islands").count == 0
    path = build(tmp_path / "plan.gpkg", ["LINESTRING (0 0, 9 0)"] * 2, srs_id=-1, geometry_type="LINESTRING")
    report = check(path, contract(**{"class": "network"}, tolerance_m=0))
    assert report.record("topology.shared_stretches").count == 1
    assert report.record("topology.near_misses").status == "skipped"

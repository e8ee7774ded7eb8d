"""Each row of the page on ArcGIS's rules, run on a file that keeps the rule and on one that breaks it."""

import re
from functools import cache
from pathlib import Path

import pyproj
import pytest
import shapely
import yaml

from airflow_gpkg_quality import check
from tests.builder import build

PAGE = (Path(__file__).parents[1] / "docs/reference/arcgis.md").read_text()
ROWS = dict(re.findall(r"^\| (.+ \([\w-]+\)) \| (.+) \|$", PAGE, re.MULTILINE))
pytestmark = pytest.mark.usefixtures("unforked")


def area(west, east, south=0, north=10):
    return shapely.box(west, south, east, north)


def line(*xy):
    return shapely.LineString(list(zip(xy[::2], xy[1::2], strict=True)))


def points(*xy):
    return list(shapely.points(xy[::2], xy[1::2]))


TWO, ROAD = [area(0, 10), area(10, 20)], line(0, 0, 20, 0)
ALONG, ACROSS, ONTO, ONWARD = line(15, 0, 30, 0), line(5, -5, 5, 5), line(5, 0, 5, 5), line(20, 0, 20, 5)
# By rule: an origin layer that keeps it, one that breaks it, and the destination layer.
SCENES = {
    "Must Be Larger Than Cluster Tolerance (Area)": (TWO, [area(0, 0.005)], None),
    "Must Not Overlap (Area)": (TWO, [area(0, 11), area(10, 20)], None),
    "Must Not Have Gaps (Area)": (TWO, [area(0, 10) - area(4, 6, 4, 6)], None),
    "Must Not Overlap With (Area-Area)": ([area(20, 30)], [area(19, 30)], TWO),
    "Must Be Covered By Feature Class Of (Area-Area)": ([area(5, 15)], [area(5, 21)], TWO),
    "Must Cover Each Other (Area-Area)": ([area(0, 7), area(7, 20)], [area(0, 7), area(8, 20)], TWO),
    "Must Be Covered By (Area-Area)": ([area(5, 10)], [area(5, 15)], TWO),
    "Boundary Must Be Covered By (Area-Line)": (
        [area(0, 10)],
        [area(0, 9)],
        [ROAD, line(0, 0, 0, 10, 10, 10, 10, 0)],
    ),
    "Boundary Must Be Covered By Boundary Of (Area-Area)": ([area(0, 20)], [area(0, 15)], TWO),
    "Contains Point (Area-Point)": ([area(0, 20)], [area(0, 5)], points(5, 5, 15, 5)),
    "Contains One Point (Area-Point)": (TWO, [area(0, 10)], points(5, 5, 15, 5)),
    "Must Be Larger Than Cluster Tolerance (Line)": ([ROAD], [line(0, 0, 0.005, 0)], None),
    "Must Not Overlap (Line)": ([ROAD, ACROSS], [ROAD, ALONG], None),
    "Must Not Intersect (Line)": ([ROAD, ONTO], [ROAD, ACROSS], None),
    "Must Not Intersect Or Touch Interior (Line)": ([ROAD, ONWARD], [ROAD, ONTO], None),
    "Must Not Have Dangles (Line)": ([ROAD, line(0, 0, 9, 9, 20, 0)], [ROAD, ONWARD], None),
    "Must Not Have Pseudo-Nodes (Line)": ([ROAD, ONWARD, line(20, 0, 30, 0)], [ROAD, ONWARD], None),
    "Must Not Self-Overlap (Line)": ([line(0, 0, 9, 0, 5, 5, 5, -5)], [line(0, 0, 9, 0, 5, 0)], None),
    "Must Not Self-Intersect (Line)": ([ROAD], [line(0, 0, 9, 0, 5, 5, 5, -5)], None),
    "Must Be Single Part (Line)": ([ROAD], [shapely.MultiLineString([ONTO, ONWARD])], None),
    "Must Not Overlap With (Line-Line)": ([ACROSS, ONTO, ONWARD], [ALONG], [ROAD]),
    "Must Not Intersect With (Line-Line)": ([ONTO, ONWARD], [ACROSS], [ROAD]),
    "Must Not Intersect Or Touch Interior With (Line-Line)": ([ONWARD], [ONTO], [ROAD]),
    "Must Be Covered By Feature Class Of (Line-Line)": ([line(5, 0, 20, 0, 20, 3)], [ALONG], [ROAD, ONWARD]),
    "Must Be Covered By Boundary Of (Line-Area)": ([ROAD], [ONTO], TWO),
    "Must Be Inside (Line-Area)": ([ONTO, ONWARD], [ACROSS], TWO),
    "Endpoint Must Be Covered By (Line-Point)": ([ROAD], [ONWARD], points(0, 0, 20, 0)),
    "Must Be Disjoint (Point)": (points(0, 0, 1, 0), points(0, 0, 0.005, 0), None),
    "Must Coincide With (Point-Point)": (points(0.005, 0), points(0.02, 0), points(0, 0)),
    "Must Be Covered By (Point-Line)": (points(5, 0), points(5, 0.02), [ROAD]),
    "Must Be Covered By Endpoint Of (Point-Line)": (points(20, 0), points(5, 0), [ROAD]),
    "Must Be Covered By Boundary Of (Point-Area)": (points(10, 5), points(5, 5), TWO),
    "Must Be Properly Inside (Point-Area)": (points(5, 5), points(10, 5), TWO),
}


@cache
def projection(srs_id):
    return pyproj.Transformer.from_crs(27700, srs_id, always_xy=True).transform


def add(path, layer, shapes, srs_id):
    project = projection(srs_id)
    placed = shapely.transform(shapes, lambda x, y: project(x + 450_000, y + 200_000), interleaved=False)
    build(path, list(placed), layer=layer, geometry_type="GEOMETRY", srs_id=srs_id)


def test_the_page_has_each_rule():
    assert list(ROWS) == list(SCENES)


@pytest.mark.parametrize(
    ("rule", "ours"),
    [*((rule, 27700) for rule in ROWS), *((rule, 4326) for rule in ROWS if "-" in rule[-7:])],
)
def test_the_lines_pass_what_keeps_the_rule_and_block_what_breaks_it(tmp_path, rule, ours):
    lines = map(yaml.safe_load, re.findall(r"`(\w+: .*?)`", ROWS[rule]))
    contract = {"name": "esri", "layers": dict(zip(["origin", "other"], lines, strict=False))}
    *origins, other = SCENES[rule]
    blocking = []
    for number, shapes in enumerate(origins):
        add(path := tmp_path / f"{number}.gpkg", "origin", shapes, ours)
        if other:
            add(path, "other", other, 27700)
        report = check(path, contract, levels=["geometry", "topology"])
        blocking.append([record.status for record in report.blocking])
    assert blocking == [[], ["failed"]]

"""The relations beyond `within`, `intersects` and `avoids`, as a user meets them."""

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality import check
from airflow_gpkg_quality.errors import ContractError
from tests.blobs import container, header, points, string
from tests.builder import contract
from tests.rules.relations.test_spatial import EAST, WEST, X, Y, add, both, moved, plot, related
from tests.waivers.test_other_layer import waived

pytestmark = pytest.mark.usefixtures("unforked")
EDGE = {"layer": "zones", "part": "boundary"}


def line(*xy):
    return shapely.LineString(np.reshape(xy, (-1, 2)) + np.array([X, Y]))


def point(x, y):
    return shapely.Point(X + x, Y + y)


def test_a_finding_is_the_part_that_is_not_covered(tmp_path):
    path = both(tmp_path, [line(0, 0, 2000, 0), line(900, 0, 1000, 0, 1000, -40), None])
    report = check(path, contract(relations={"r": {"covered_by": EDGE, "tolerance_m": 1}}))
    (finding,), record = report.findings["relation.r parcels"], report.record("relation.r")
    assert (record.level, record.checked, finding.fid) == ("topology", 2, 2)
    assert finding.size == pytest.approx(39, abs=1e-3)
    assert shapely.from_wkb(finding.place).hausdorff_distance(line(1000, -1, 1000, -40)) < 1e-3


@pytest.mark.parametrize(("ours", "theirs"), [(4326, 27700), (3857, 4326), (4326, 4326)])
def test_the_tolerance_is_in_metres_on_the_ground_in_any_crs(tmp_path, ours, theirs):
    spots = [point(1.8, 99), point(2.2, 99), point(99, 1.8), point(99, 2.2), point(-1.8, 99), point(99, -2.2)]
    path = add(
        add(tmp_path / "in.gpkg", moved(spots, ours), "parcels", ours), moved([WEST], theirs), srs_id=theirs
    )
    assert related(path, covered_by=EDGE, tolerance_m=2).fids == (2, 4, 6)
    assert related(path, covered_by="zones", tolerance_m=2).fids == (6,)
    assert related(path, inside="zones", tolerance_m=2).fids == (1, 3, 5, 6)


def test_arcs_are_followed_on_both_sides(tmp_path):
    def on(degrees, radius=500):
        return X + radius * np.cos(np.radians(degrees)), Y + radius * np.sin(np.radians(degrees))

    sector = container(10, container(9, string(8, on(0), on(45), on(90)), string(2, on(90), (X, Y), on(0))))
    arcs = [header() + string(8, on(7, radius), on(20, radius), on(33, radius)) for radius in (500, 500.02)]
    path = both(tmp_path, arcs, [header() + sector])
    for setting in ({"covered_by": EDGE}, {"covered_by": "zones"}, {"within": "zones"}):
        assert related(path, **setting).fids == (2,)


def test_keys_and_the_layer_itself_choose_what_is_compared(tmp_path):
    path = add(
        tmp_path / "in.gpkg", [point(5, 5), point(5, 5), point(1500, 5)], "parcels", k=["W", "E", None]
    )
    add(path, [WEST, EAST], k="WE")
    assert related(path, inside="zones", key="k").fids == (2, 3)
    assert related(path, covered_by="zones", key="k").fids == (2, 3)
    assert related(path, covered_by="parcels").fids == (3,)


def test_a_layer_covers_a_boundary_in_another_file(tmp_path):
    path = add(tmp_path / "in.gpkg", [WEST - plot(500), EAST], "parcels")
    county = str(add(tmp_path / "county.gpkg", [WEST | EAST]))
    report = check(path, contract(relations={"r": {"covers": county}}), sample=1)
    (finding,) = report.findings["relation.r parcels"]
    assert finding.message == "zones fid 1 is not covered: 2500 m²"
    assert shapely.from_wkb(finding.place).equals(plot(500))
    assert related(path, covers=county, where="fid = 9").blocks


def test_an_invalid_polygon_stands_for_the_area_that_it_outlines(tmp_path):
    doubled = shapely.MultiPolygon([plot(0), plot(10)])
    path = both(tmp_path, [point(30, 120), point(99, 120)], [doubled])
    assert related(path, inside="zones").fids == related(path, covered_by="zones").fids == (2,)


@pytest.mark.parametrize(
    ("ours", "theirs", "setting", "cause"),
    [
        (WEST, line(0, 0, 9, 9), {"covered_by": "zones"}, "write part: boundary"),
        (WEST, point(0, 0), {"part": "ends", "covered_by": "zones"}, "parcels has no lines"),
        (point(0, 0), point(0, 0), {"covered_by": EDGE}, "zones has no polygons"),
        (WEST, EAST, {"contains": "zones"}, "zones has no points"),
        (plot(9), WEST, {"inside": "zones"}, "parcels has no points"),
        (line(0, 0, 9, 9), WEST, {"avoids": "zones", "allow": "touching"}, "zones has no lines"),
    ],
)
def test_a_rule_on_the_wrong_kind_of_geometry_blocks(tmp_path, ours, theirs, setting, cause):
    record = related(both(tmp_path, [ours], [theirs]), **setting, severity="warning")
    assert record.blocks and cause in record.message


@pytest.mark.parametrize(
    ("ours", "setting", "status"),
    [
        (WEST, {"covered_by": "zones"}, "failed"),
        (WEST, {"part": "boundary", "covered_by": EDGE}, "failed"),
        (WEST, {"contains": "zones"}, "failed"),
        (point(0, 0), {"inside": "zones"}, "failed"),
        (WEST, {"covers": "zones"}, "skipped"),
        (line(0, 0, 9, 9), {"avoids": "zones", "allow": "touching"}, "skipped"),
    ],
)
def test_nothing_passes_against_an_empty_layer(tmp_path, ours, setting, status):
    assert related(both(tmp_path, [ours], []), **setting).status == status


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"within": "a", "part": "ends"}, "use covered_by"),
        ({"within": "a", "allow": "crossing"}, "allow goes with avoids"),
        ({"covered_by": "a", "count": 1}, "count goes with"),
        ({"covered_by": {"layer": "a", "part": "boundry"}}, "did you mean 'boundary'"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, setting, cause):
    with pytest.raises(ContractError, match=cause):
        related(tmp_path, **setting)


ROAD, RAIL = line(0, 0, 90, 0), line(5, -9, 5, 9)


@pytest.mark.parametrize(
    ("setting", "ours", "today", "worse"),
    [
        ({"covered_by": "zones"}, ROAD, [line(0, 0, 80, 0)], [line(0, 0, 70, 0)]),
        ({"covers": "zones"}, WEST, [plot(-9)], [plot(-19)]),
        ({"avoids": "zones", "allow": "touching"}, ROAD, [RAIL], [RAIL, line(9, -9, 9, 9)]),
        ({"contains": "zones", "count": 1}, WEST, [point(5, 5)] * 2, [point(5, 5)] * 3),
    ],
)
def test_a_waiver_holds_until_the_fault_grows(tmp_path, setting, ours, today, worse):
    terms = waived(both(tmp_path, [ours], today), contract(relations={"r": setting}))
    assert check(tmp_path / "in.gpkg", terms).record("relation.r").waived == 1
    (later := tmp_path / "later").mkdir()
    assert check(both(later, [ours], worse), terms).record("relation.r").blocks


@pytest.mark.parametrize(
    "setting",
    [
        {"covered_by": "zones"},
        {"part": "boundary", "covered_by": EDGE},
        {"avoids": EDGE, "allow": "touching"},
        {"inside": "zones"},
        {"contains": {"layer": "zones", "part": "ends"}},
    ],
)
def test_rows_that_the_geometry_rules_report_do_not_stop_a_relation(tmp_path, setting):
    nowhere = header() + container(3, points((X, Y), (np.nan, Y), (X, np.inf), (X, Y)))
    flat = shapely.Polygon([(X, Y), (X + 5, Y), (X + 9, Y), (X, Y)])
    odd = [None, b"junk", "POINT EMPTY", nowhere, flat, line(5, 5, 5, 5), point(1e300, 0)]
    outside = [
        plot(-20),
        line(-9, 9, 9, 9),
        point(-5, 5),
        shapely.GeometryCollection([plot(-99), point(5, 5)]),
    ]
    record = related(both(tmp_path, odd + outside, [WEST, line(900, 900, 950, 950)]), **setting)
    assert record.status == "failed" and {8, 9, 10} & set(record.fids)

import numpy as np
import pyproj
import pytest
import shapely
from shapely import box

from airflow_gpkg_quality import check
from airflow_gpkg_quality.errors import ContractError
from airflow_gpkg_quality.spatial.raster import Raster
from tests.builder import build, contract, edit

X, Y = 450_000, 200_000
WEST, EAST = box(X, Y, X + 1000, Y + 1000), box(X + 1000, Y, X + 2000, Y + 1000)


def plot(x, y=100, side=50):
    return box(X + x, Y + y, X + x + side, Y + y + side)


def moved(shapes, code, origin=27700):
    transform = pyproj.Transformer.from_crs(origin, code, always_xy=True).transform
    return list(shapely.transform(shapely.segmentize(shapes, 20), transform, interleaved=False))


def add(path, shapes, layer="zones", srs_id=27700, **columns):
    columns = {f"{name} TEXT": values for name, values in columns.items()}
    return build(path, list(shapes), layer=layer, geometry_type="GEOMETRY", srs_id=srs_id, columns=columns)


def both(tmp_path, ours, theirs=(WEST, EAST), srs_id=27700):
    return add(add(tmp_path / "in.gpkg", ours, "parcels", srs_id), theirs, srs_id=srs_id)


def related(path, **setting):
    return check(path, contract(relations={"r": setting})).record("relation.r")


def counted(path, sample=None, **setting):
    return check(path, contract(counts={"c": setting}), sample=sample).record("count.c")


def scene(seed):
    """Overlapping zones with holes, a line and a point, among features of all kinds and sizes."""
    chance = np.random.default_rng(seed)
    turn = np.linspace(0, 2 * np.pi, 60, endpoint=False)

    def star(x, y, size):
        radius = size * chance.uniform(0.7, 1, len(turn))
        return shapely.Polygon(np.column_stack([x + radius * np.cos(turn), y + radius * np.sin(turn)]))

    zones = [star(x, y, 350) - star(x, y, 90) for x, y in chance.uniform(0, 1000, (5, 2)) + np.array([X, Y])]
    zones += [shapely.LineString([(X - 9000, Y - 8000), (X + 900, Y + 1000)]), shapely.Point(X + 5, Y + 900)]
    zones += [plot(0, 0, 200) | plot(800, 800, 100)]
    features = [
        plot(0, 0, 30),
        plot(200, 0, 30),
        shapely.Point(X + 200, Y + 9),
        shapely.Point(X + 5, Y + 900),
    ]
    for x, y, size in chance.uniform([X - 200, Y - 200, 1], [X + 1200, Y + 1200, 40], (170, 3)):
        line = shapely.LineString([(x, y), (x + size, y - size / 2)])
        features += [star(x, y, size), line, shapely.Point(x, y)]
    return np.array(features), np.array(zones), chance


def enters(features, zones, metres):
    found = shapely.intersects(features, zones) & ~shapely.touches(features, zones)
    if not metres:
        return found
    deep = shapely.intersects(features, shapely.buffer(zones, -metres, quad_segs=16))
    deep |= shapely.intersects(shapely.buffer(features, -metres, quad_segs=16), zones)
    return found & (deep | (shapely.get_dimensions(features) < 2) & (shapely.get_dimensions(zones) < 2))


@pytest.mark.parametrize(("seed", "metres"), [(1, 0), (2, 6)])
def test_relations_and_counts_agree_with_plain_shapely(tmp_path, seed, metres):
    features, zones, chance = scene(seed)
    ours, theirs = chance.choice(list("abcdefghi"), len(features)), np.array(list("abcdefgh"))
    path = add(add(tmp_path / "in.gpkg", features, "parcels", k=ours.tolist()), zones, k=theirs.tolist())
    grown = shapely.buffer(zones, metres, quad_segs=16) if metres else zones
    holds = {
        "within": shapely.covered_by(features[:, None], grown),
        "intersects": shapely.distance(features[:, None], zones) <= metres,
        "avoids": enters(features[:, None], zones, metres),
    }
    relations = {
        f"{name}{len(key)}": {name: "zones", "tolerance_m": metres, "key": key}
        for name in holds
        for key in ([], ["k"])
    }
    counts = {
        by: {"inside": "zones", "by": by, "each": True, "expected": 9999, "tolerance_m": metres}
        for by in ("within", "intersects", "centroid")
    }
    report = check(path, contract(relations=relations, counts=counts))
    for name, pairs in holds.items():
        for keyed in (0, 1):
            found = (pairs & (ours[:, None] == theirs) if keyed else pairs).any(axis=1)
            expected = np.flatnonzero(found if name == "avoids" else ~found) + 1
            findings = report.findings[f"relation.{name}{keyed} parcels"]
            assert 0 < len(expected) < len(features)
            assert [one.fid for one in findings] == expected.tolist()
    holds["centroid"] = shapely.distance(shapely.centroid(features)[:, None], zones) <= metres
    for by in counts:
        numbers = [int(one.message.split()[4]) for one in report.findings[f"count.{by} parcels"]]
        assert numbers == holds[by].sum(axis=0).tolist()


@pytest.mark.parametrize("cells", [1, 50, 40_000])
def test_what_the_grid_settles_is_true(cells):
    _, zones, chance = scene(cells)
    # Outlines and boxes on the cells' own borders too.
    grid = Raster(zones, shapely.STRtree(zones), np.array([X, Y, X + 1000, Y + 1000.0]), cells)
    corners = chance.integers(-20, 220, (5000, 2)) * 5.0 + [X, Y]
    boxes = np.hstack([corners, corners + chance.integers(1, 4, (5000, 2)) * 2.5])
    clear, rows, holders = grid.settle(boxes)
    for predicate in (shapely.intersects, shapely.contains_properly):
        truth = predicate(zones, shapely.box(*boxes.T)[:, None]) & clear[:, None]
        assert np.argwhere(truth).tolist() == sorted(np.column_stack([rows, holders]).tolist())
    assert cells < 1000 or clear.mean() > 0.4


def test_a_key_may_have_several_rows_and_an_unknown_key_is_a_finding(tmp_path):
    path = add(
        tmp_path / "in.gpkg", [plot(980), plot(0), plot(0), plot(0), None], "parcels", own=[1, 2, 3, None, 1]
    )
    add(path, [WEST, EAST, EAST], code=[1, 1, 2])
    record = related(path, within="zones", key={"own": "code"})
    assert (record.fids, record.checked) == ((2, 3, 4), 4)
    assert [one.message for one in record.examples[:2]] == [
        "it is not within zones with code '2'",
        "zones has no code '3'",
    ]
    assert related(path, within="zones").fids == (1,)
    assert related(path, within="zones", merge=True).count == 0
    assert related(path, within="zones", where="fid > 1").checked == 3


def test_touching_avoids_unless_a_clearance_is_asked_for(tmp_path):
    path = both(tmp_path, [plot(-50), plot(-49.5), plot(-53), plot(-60)])
    assert related(path, avoids="zones").fids == (2,)
    assert related(path, avoids="zones", tolerance_m=1).count == 0
    assert related(path, avoids="zones", clearance_m=0).fids == (1, 2)
    assert related(path, avoids="zones", clearance_m=5).fids == (1, 2, 3)


@pytest.mark.parametrize(("ours", "theirs"), [(27700, 4326), (4326, 27700), (3857, 4326), (4326, 4326)])
def test_the_tolerance_is_in_metres_on_the_ground_in_any_crs(tmp_path, ours, theirs):
    out = [plot(-1.8), plot(-2.2), plot(99, -1.8), plot(99, -2.2), plot(-51.8), plot(99, -52.2), plot(0)]
    path = add(tmp_path / "in.gpkg", moved(out, ours), "parcels", ours)
    other = str(add(tmp_path / "zones.gpkg", moved([WEST], theirs), srs_id=theirs))
    assert related(path, within=other, tolerance_m=2).fids == (2, 4, 5, 6)
    assert related(path, intersects=other, tolerance_m=2).fids == (6,)
    assert related(path, within=other).fids == (1, 2, 3, 4, 5, 6)


def test_a_boundary_as_large_as_the_world_fits_a_local_projection(tmp_path):
    zones = [box(-180, -90, 180, 90), box(100, -40, 170, 0)]
    path = add(add(tmp_path / "in.gpkg", [plot(0)], "parcels"), zones, srs_id=4326)
    assert related(path, within="zones").count == 0
    assert related(path, avoids={"layer": "zones", "where": "fid = 2"}).count == 0


def test_an_invalid_boundary_stands_for_the_area_that_it_outlines(tmp_path):
    bowtie = shapely.Polygon([(X, Y), (X + 1000, Y + 1000), (X + 1000, Y), (X, Y + 1000)])
    other = str(add(tmp_path / "zones.gpkg", [bowtie]))
    record = related(
        add(tmp_path / "in.gpkg", [plot(10, 500), plot(900, 500), plot(500)], "parcels"), within=other
    )
    assert (record.fids, record.details["other_repaired"]) == ((3,), 1)
    assert "1 invalid" in record.message


@pytest.mark.parametrize(
    ("zones", "srs_id", "keys", "cause"),
    [
        ([WEST], -1, {}, "its CRS is undefined"),
        ([WEST], 4326, {}, "do not fit its CRS"),
        ([WEST], 32630, {"crs": 27700}, "the contract asks for EPSG:27700"),
        ([box(-1.3, 51.6, -1.2, 51.7)], 27700, {}, "do not fit its CRS"),
        ([b"junk"], 27700, {}, "fid 1 cannot be read"),
        ([None], 27700, {}, "no geometries"),
        ([WEST], 27700, {"where": "fid = 9"}, "no rows"),
        ([WEST], 27700, {"layer": "zone"}, "did you mean 'zones'"),
    ],
)
def test_nothing_passes_for_avoiding_a_layer_that_cannot_be_used(tmp_path, zones, srs_id, keys, cause):
    other = {"file": str(add(tmp_path / "zones.gpkg", zones, srs_id=srs_id)), **keys}
    record = related(add(tmp_path / "in.gpkg", [plot(0)], "parcels"), avoids=other, severity="warning")
    assert record.blocks and cause in record.message


def test_undefined_crs(tmp_path):
    path = both(tmp_path, [plot(0), plot(-1)], srs_id=-1)
    assert related(path, within="zones").fids == (2,)
    assert "no distance in metres" in related(path, within="zones", tolerance_m=1).message
    defined = add(tmp_path / "defined.gpkg", [plot(0), plot(-1)], "parcels")
    assert related(defined, within={"file": str(path), "layer": "zones", "crs": 27700}).fids == (2,)
    assert related(path, within=str(defined)).status == "errored"


def test_a_wrong_declared_extent_changes_nothing(tmp_path):
    path = both(tmp_path, [plot(0), plot(-1), plot(1500)])
    edit(path, "UPDATE gpkg_contents SET min_x = ?, max_x = ?", X + 1400, X + 1600)
    assert related(path, within="zones").fids == (2,)


def test_a_count_is_of_all_rows_also_in_a_sample(tmp_path):
    path = both(tmp_path, [plot(60 * step) for step in range(40)])
    assert counted(path, inside="zones", expected=33, sample=5).status == "passed"
    assert counted(path, inside="zones", expected=[1, 10], where="fid <= 10").status == "passed"
    record = counted(path, inside={"layer": "zones", "where": "fid = 1"}, expected=[None, 16], sample=5)
    assert record.blocks and "holds 17 features, but should hold at most 16" in record.message


def test_each_boundary_may_carry_its_own_number(tmp_path):
    path = add(add(tmp_path / "in.gpkg", [plot(0), plot(99)], "parcels"), [WEST, EAST], code="WE", n=[2, 1])
    setting = {"inside": {"layer": "zones", "column": "code"}, "expected_column": "n"}
    (finding,) = check(path, contract(counts={"c": setting})).findings["count.c parcels"]
    assert (finding.id, shapely.from_wkb(finding.place)) == ("E", EAST)
    assert counted(path, **setting, max_count=1).status == "passed"
    assert "not a count" in counted(path, inside="zones", expected_column="code").message


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"relations": {"r": {"within": "a", "avoids": "b"}}}, "exactly one"),
        ({"relations": {"r": {"withn": "a"}}}, "did you mean 'within'"),
        ({"relations": {"r": {"within": "a", "clearance_m": 1}}}, "goes with avoids"),
        ({"counts": {"c": {"inside": "a"}}}, "either expected"),
        ({"counts": {"c": {"inside": "a", "expected": 3, "max_count": 1}}}, "count boundaries"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, keys, cause):
    with pytest.raises(ContractError, match=cause):
        check(tmp_path, contract(**keys))


def test_in_its_own_layer_a_feature_is_related_to_the_others(tmp_path):
    path = add(tmp_path / "in.gpkg", [plot(0), plot(50), plot(104), plot(300)], "parcels")
    assert related(path, avoids="parcels", clearance_m=5).fids == (1, 2, 3)
    assert related(path, intersects="parcels").fids == (3, 4)


def test_a_spike_is_no_part_of_an_invalid_feature(tmp_path):
    spiked = shapely.Polygon(
        np.array([(9, 9), (50, 9), (50, 50), (9, 50), (-99, 50), (9, 50)]) + np.array([X, Y])
    )
    record = related(both(tmp_path, [spiked, plot(-1)]), within="zones")
    assert record.fids == (2,)


@pytest.mark.parametrize("code", [4326, 3460])
def test_longitudes_wrap_at_the_antimeridian(tmp_path, code):
    wells = shapely.points([(179, -17), (-179, -17), (-177, -17), (179.9999, -10)])
    path = add(tmp_path / "in.gpkg", moved(wells, code, 4326), "parcels", code)
    zones = str(
        add(tmp_path / "z.gpkg", [box(176, -20, 182, -15), shapely.Point(-179.9999, -10)], srs_id=4326)
    )
    assert related(path, within=zones).fids == (3, 4)
    assert related(path, avoids=zones).fids == (1, 2)
    assert related(path, avoids=zones, clearance_m=50).fids == (1, 2, 4)
    assert counted(path, inside=zones, expected=2).count == 0


def test_our_own_longitudes_may_run_to_360(tmp_path):
    path = both(tmp_path, [shapely.Point(359, 51), shapely.Point(350, 51)], [box(-2, 50, 0, 52)], 4326)
    assert related(path, avoids="zones").fids == (1,)


def test_swapped_degrees_are_not_simply_avoided(tmp_path):
    lakes = add(tmp_path / "z.gpkg", [box(51, -2, 52, -1)], srs_id=4326)
    record = related(both(tmp_path, [plot(0)]), avoids=str(lakes))
    assert record.status == "errored" and "x and y look swapped" in record.message

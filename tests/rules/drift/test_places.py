from itertools import pairwise

import numpy as np
import pytest
import shapely
from shapely.affinity import translate

from fixtures.parcels import SOUTH, WEST, parcel_shapes
from tests.builder import square

PARCELS = parcel_shapes(np.arange(1600), 1600)
NUMBERS = np.arange(1600)
POINTS = {"geometry_type": "POINT"}


def with_ids(gate, shapes, ids, **options):
    gate.contract["layers"] = {"parcels": {"id_column": "id"}}
    kind = "TEXT" if isinstance(ids[0], str) else "INTEGER"
    return gate.file(list(shapes), columns={f"id {kind}": list(ids)}, **options)


def test_a_lost_strip_is_named_and_drawn(gate):
    gate.send(list(PARCELS))
    lost = np.isin(NUMBERS % 40, (5, 6, 7))
    report = gate.send(list(PARCELS[~lost]))
    assert [record.rule for record in report.blocking] == ["drift.distribution"]
    (finding,) = report.findings["drift.distribution parcels"]
    assert "of its features in the west" in finding.message
    inside = shapely.from_wkb(finding.place).contains(shapely.centroid(PARCELS))
    assert inside[lost].mean() > 0.6 and inside[~lost].mean() < 0.05


def test_ordinary_churn_is_quiet(gate):
    random = np.random.default_rng(1)
    for _ in range(4):
        rows = random.permutation(1600)[:1552]
        assert gate.faults(with_ids(gate, PARCELS[rows], rows.tolist())) == {}


def test_a_sample_says_what_it_cannot_compare(gate):
    gate.send(with_ids(gate, PARCELS, range(1600)))
    report = gate.send(
        with_ids(gate, PARCELS[1:], range(1, 1600)), how={"sample": 50, "publish_sampled": True}
    )
    skipped = {
        record.rule[6:] for record in report.results if record.level == "drift" and record.count is None
    }
    assert skipped == {
        "extent",
        "area",
        "distribution",
        "identity",
        "nulls",
        "violation_rate",
        "values",
        "lost",
    }
    assert "read only some" in report.record("drift.area").message
    assert "drift.distribution" in gate.faults(list(PARCELS[~np.isin(NUMBERS % 40, (5, 6, 7))]))


def test_three_large_districts_are_missed_by_their_area(gate):
    small = list(PARCELS[:297])
    side = (shapely.area(small).sum() / 27) ** 0.5
    large = [shapely.box(WEST + x, SOUTH, WEST + x + side, SOUTH + side) for x in (200, 600, 1000)]
    gate.send(small + large)
    assert gate.faults(small) == {"drift.area": "error"}


def with_lakes(*shares):
    """Small parcels, and features of these shares of their area."""
    small = list(PARCELS[:300])
    sides = [(share * shapely.area(small).sum()) ** 0.5 for share in shares]
    return small + [shapely.box(WEST + 900, SOUTH, WEST + 900 + side, SOUTH + side) for side in sides]


@pytest.mark.parametrize(
    ("before", "after", "severity"),
    [
        ((0.2, 0.05), (0.05,), "warning"),
        ((0.05,), (0.2, 0.05), "warning"),
        ((0.3, 0.05), (0.1, 0.05), "warning"),
        ((0.07, 0.02, 0.015), (), "error"),
        ((0.2, 0.2), (0.1, 0.1), "error"),
        ((0.1,), (3,), "error"),
    ],
)
def test_one_large_feature_only_warns_unless_it_halves_or_doubles_the_area(gate, before, after, severity):
    gate.send(with_lakes(*before))
    record = gate.send(with_lakes(*after)).record("drift.area")
    assert (record.status, record.severity) == ("failed", severity)
    assert "square metres" in record.message
    assert severity == "error" or "one large feature accounts for" in record.message


def test_a_stated_band_excuses_no_large_feature(gate):
    gate.contract["drift"] = {"area": "5%"}
    gate.send(with_lakes(0.2))
    assert gate.faults(with_lakes()) == {"drift.area": "error"}


@pytest.mark.parametrize("count", [12, 100])
def test_a_partition_may_merge_its_regions_but_not_lose_a_large_one(gate, count):
    def regions(*edges):
        return [shapely.box(WEST + a * 10, SOUTH, WEST + b * 10, SOUTH + 900) for a, b in pairwise(edges)]

    gate.contract["layers"] = {"parcels": {"class": "partition"}}
    gate.send(regions(*range(count), count * 1.2))
    assert gate.faults(regions(0, *range(2, count), count * 1.2)) == {}
    assert gate.faults(regions(0, *range(2, count))) == {"drift.area": "error"}


def islands(*more):
    places = np.random.default_rng(0).uniform((178, -18), (179.9, -16), (100, 2))
    return list(shapely.points([*places, *more]))


def test_a_feature_just_across_the_antimeridian_is_no_stray(gate):
    for shapes in (islands(), islands((-179.95, -17)), islands()):
        assert gate.faults(shapes, srs_id=4326, **POINTS) == {}
    assert gate.faults(islands((1, 0)), srs_id=4326, **POINTS) == {"drift.extent": "error"}


def test_a_layer_that_is_somewhere_else_gets_one_cause(gate):
    places = np.random.default_rng(0).uniform((9, 46), (9.1, 46.1), (30, 2))
    gate.send(list(shapely.points(places)), srs_id=4326, **POINTS)
    for moved, words in ((places[:, ::-1], "x and y look swapped"), (places * (1, -1), "km south")):
        record = gate.send(list(shapely.points(moved)), srs_id=4326, **POINTS).record("drift.extent")
        assert record.blocks and record.message.endswith(words)


def test_lines_are_followed_by_their_length(gate):
    def lines(length):
        return [
            shapely.LineString([(WEST + n * 50, SOUTH), (WEST + n * 50, SOUTH + length)]) for n in range(99)
        ]

    gate.send(lines(100), geometry_type="LINESTRING")
    assert gate.faults(lines(97), geometry_type="LINESTRING") == {}
    record = gate.send(lines(80), geometry_type="LINESTRING").record("drift.area")
    assert record.blocks and "total length fell by 17.5%" in record.message


def test_an_area_can_slide_while_the_rows_stay(gate):
    sizes = [10 * 0.985**night for night in range(6)]
    nights = [
        [shapely.box(WEST + n * 20, SOUTH, WEST + n * 20 + s, SOUTH + s) for n in range(60)] for s in sizes
    ]
    assert [gate.faults(shapes) for shapes in nights[:5]] == [{}] * 4 + [{"drift.area": "error"}]


def test_a_small_layer_may_gain_and_lose_a_few_features_anywhere(gate):
    far = shapely.box(460_000, 210_000, 460_500, 210_500)
    for shapes in ([square(0)], [square(0), square(1), far], [far, square(5)], [square(5)]):
        assert gate.faults(shapes) == {}


def test_a_stray_feature_blocks_and_its_removal_does_not(gate):
    gate.send(list(PARCELS))
    strayed = [*PARCELS[1:], shapely.box(0, 0, 40, 40)]
    assert gate.faults(strayed) == {"drift.extent": "error"}
    gate.send(strayed, override="Let it through")
    assert gate.faults(list(PARCELS)) == {}


def test_an_extent_that_grows_by_many_features_blocks_unless_it_may(gate):
    gate.send(list(PARCELS))
    spread = [*PARCELS[np.arange(1600) % 32 > 0], *(translate(shape, 0, 2500) for shape in PARCELS[:50])]
    assert gate.faults(spread)["drift.extent"] == "error"
    gate.contract["drift"] = {"extent": {"grow": "any"}}
    assert "drift.extent" not in gate.faults(spread)


def test_a_layer_whose_geometries_all_turn_null_blocks(gate):
    gate.send(60)
    assert gate.faults([None] * 60)["drift.extent"] == "error"


@pytest.mark.parametrize(
    ("srs_id", "origin", "unit", "words"),
    [
        (27700, (WEST, SOUTH), 1, "100 m east"),
        (4326, (10, 0), 1 / 111_195, "100 m east"),
        (-1, (0, 0), 1, "100 units"),
    ],
)
def test_a_layer_that_moved_by_100_m(gate, srs_id, origin, unit, words):
    places = np.random.default_rng(0).uniform(0, 20_000, (300, 2))

    def moved(metres):
        points = shapely.points(origin + (places + np.array([metres, 0])) * unit)
        return with_ids(gate, points, [f"é-{n}" for n in range(300)], srs_id=srs_id, **POINTS)

    gate.send(moved(0))
    assert gate.faults(moved(2)) == {}
    report = gate.send(moved(102))
    assert f"300 of 300 features moved together, {words}" in report.record("drift.identity").message
    gate.contract["layers"] = {}
    unnamed = gate.send(
        shapely.points(origin + (places + np.array([102, 0])) * unit), srs_id=srs_id, **POINTS
    )
    assert f"the whole extent moved {words}" in unnamed.record("drift.extent").message


def test_a_window_that_slides_over_the_same_features_has_not_moved(gate):
    for first in (0, 5):
        ids = range(first, first + 100)
        assert gate.faults(with_ids(gate, map(square, ids), ids)) == {}


@pytest.mark.parametrize(
    ("ids", "words"), [(NUMBERS + 5000, "replaced by others"), (NUMBERS[::-1], "somewhere else")]
)
def test_ids_that_were_dealt_out_anew(gate, ids, words):
    gate.send(with_ids(gate, PARCELS, range(1600)))
    (record,) = gate.send(with_ids(gate, PARCELS, ids.tolist())).blocking
    assert record.rule == "drift.identity" and words in record.message


def test_ids_are_followed_in_an_attribute_table(gate):
    def table(ids):
        return with_ids(gate, [None] * len(ids), ids, geometry_type=None)

    gate.send(table([*range(200), None]))
    assert gate.faults(table([*range(5, 205), None])) == {}
    assert gate.faults(table(range(1000, 1200))) == {"drift.identity": "error"}


def test_reshaped_features_have_not_moved(gate):
    districts = [square(n, 1000) for n in range(60)]
    gate.send(with_ids(gate, districts, range(60)))
    trimmed = [shapely.box(x0 + 30, y0, x1, y1) for x0, y0, x1, y1 in shapely.bounds(districts)]
    assert gate.faults(with_ids(gate, trimmed, range(60))) == {}

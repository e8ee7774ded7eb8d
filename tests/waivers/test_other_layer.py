"""A feature stays as it is, and what it is compared with changes."""

import json

import pytest
import shapely

from airflow_gpkg_quality import check
from airflow_gpkg_quality.cli.main import main
from tests.builder import build, contract

pytestmark = pytest.mark.usefixtures("unforked")

X, Y = 450_000, 200_000


def box(west, east, south=0, north=10):
    return shapely.box(X + west, Y + south, X + east, Y + north)


def waived(path, terms):
    """The contract, with waivers for what the file has today."""
    written, drafted = path.with_name("c.yaml"), str(path.with_name("w.yaml"))
    written.write_text(json.dumps(terms))
    assert main(["waive", str(path), "--contract", str(written), "--reason", "Known", "-o", drafted]) == 0
    return terms | {"waivers": drafted}


PLOT, ROAD = box(0, 10), shapely.LineString([(X, Y + 5), (X + 10, Y + 5)])
WELL = shapely.Point(X + 5, Y + 5)
WITHIN, AVOIDS, MEETS = {"within": "zones"}, {"avoids": "zones"}, {"intersects": "zones"}


@pytest.mark.parametrize("id_column", ["id", None])
@pytest.mark.parametrize(
    ("relation", "feature", "today", "better", "worse"),
    [
        (WITHIN, PLOT, [box(-9, 8)], [box(-99, 9), box(9, 50)], [box(-9, 7)]),
        (WITHIN, PLOT, [box(-9, 8)], [box(-9, 8)], [box(1, 20)]),  # Less, but a new place.
        (WITHIN | {"key": "k"}, ROAD, [box(-9, 8)], [box(-9, 5), box(5, 9)], [box(-9, 7)]),
        (WITHIN, WELL, [box(20, 30)], [box(15, 30)], [box(21, 30)]),
        (WITHIN, WELL, [box(20, 30)], [box(15, 30)], []),
        (MEETS, PLOT, [box(20, 30)], [box(99, 200), box(15, 30)], [box(21, 30)]),
        (MEETS | {"key": "k"}, PLOT, [box(20, 30)], [box(99, 200), box(15, 30)], [box(21, 30)]),
        (AVOIDS, PLOT, [box(8, 30)], [box(9, 99)], [box(7, 30)]),
        (AVOIDS, PLOT, [box(8, 30)], [box(9, 99)], [box(8, 30), box(9, 40)]),
        (AVOIDS, PLOT, [WELL], [WELL], [WELL, WELL]),
        (AVOIDS | {"clearance_m": 50}, WELL, [box(20, 30)], [box(25, 30)], [box(19, 30)]),
    ],
)
def test_a_relations_waiver_sees_the_other_layer(
    tmp_path, id_column, relation, feature, today, better, worse
):
    def write(name, zones):
        columns = {"id INTEGER": [7], "k TEXT": ["a"]}
        path = build(tmp_path / name, [feature], geometry_type="GEOMETRY", columns=columns)
        return build(
            path, zones, layer="zones", geometry_type="GEOMETRY", columns={"k TEXT": "a" * len(zones)}
        )

    terms = waived(write("a.gpkg", today), contract(id_column=id_column, relations={"r": relation}))
    assert check(write("b.gpkg", better), terms).record("relation.r").waived == 1
    (blocking,) = check(write("c.gpkg", worse), terms).blocking
    assert (blocking.rule, blocking.details["waivers_outgrown"]) == ("relation.r", 1)


@pytest.mark.parametrize(
    ("operation", "parameters", "neighbours"),
    [
        ("duplicate_geometry_check", {"spatial_field": "geometry"}, (8, 9, 7)),
        ("count_lpa_boundary", {"geometric_relation": "intersects"}, (8, 9, 7)),
        ("count_lpa_boundary", {"geometric_relation": "not_intersects"}, (20, 15, 21)),
    ],
)
def test_a_spreadsheet_rules_waiver_sees_the_neighbour(tmp_path, operation, parameters, neighbours):
    pairs = operation == "duplicate_geometry_check"
    cell = json.dumps(parameters if pairs else parameters | {"lpa": "E1", "expected": 0}).replace('"', '""')
    (rules := tmp_path / "expect.csv").write_text(
        f'datasets,operation,parameters,name,severity\nparcels,{operation},"{cell}",A rule,error\n'
    )

    def write(west):
        shapes = [PLOT, box(west, 30)][: 1 + pairs]
        path = build(tmp_path / f"{west}.gpkg", shapes, columns={"entity INTEGER": [1, 2][: 1 + pairs]})
        return build(path, [box(west, 30)], layer="zones", columns={"reference TEXT": ["E1"]})

    today, better, worse = map(write, neighbours)
    terms = waived(today, contract(spreadsheet={"rules": str(rules), "boundaries": "zones", "log": False}))
    assert check(better, terms).passed
    assert [record.details["waivers_outgrown"] for record in check(worse, terms).blocking] == [1]


def test_an_attachments_waiver_does_not_cover_a_second_missing_file(tmp_path):
    path = build(tmp_path / "a.gpkg", 1, columns={"photos TEXT": ["a.jpg;b.jpg"]})
    (tmp_path / "b.jpg").touch()
    terms = waived(path, contract(attachments={"photos": {"separator": ";"}}))
    assert check(path, terms).passed
    (tmp_path / "b.jpg").unlink()
    assert not check(path, terms).passed


def test_a_feature_is_not_its_own_nearest_neighbour(tmp_path):
    def write(west):
        return build(tmp_path / f"{west}.gpkg", [PLOT, box(west, 30)], columns={"id INTEGER": [1, 2]})

    terms = waived(write(20), contract(id_column="id", relations={"r": {"intersects": "parcels"}}))
    assert check(write(15), terms).record("relation.r").ids == (2,)  # Its own shape has changed.
    assert check(write(21), terms).record("relation.r").ids == (1, 2)

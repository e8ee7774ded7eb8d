import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import shapely
from shapely import affinity

from airflow_gpkg_quality import check
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.errors import ContractError
from tests.builder import build, contract, edit, square

X, Y = 450_000, 200_000
NOW = datetime(2030, 6, 1, 23, 59, tzinfo=UTC)
LAKE = {"rule": "topology.gaps", "at": [X + 15, Y + 15], "size": 100, "reason": "A lake"}
SMALL = {"rule": "column.range", "column": "area", "id": 2, "value": "0.5", "reason": "A ransom strip"}


def fabric(path, missing):
    cells = [(column, row) for column in range(6) for row in range(3) if (column, row) not in missing]
    return build(path, [affinity.translate(square(column), 0, 10 * row) for column, row in cells])


def gaps(path, *waivers, **options):
    report = check(path, contract(waivers=list(waivers), **{"class": "partition"}), **options)
    return report, report.record("topology.gaps")


def areas(path, values, *waivers, ids=None, fids=None, **options):
    ids = ids or range(1, len(values) + 1)
    build(path, len(values), columns={"id INTEGER": ids, "area REAL": values}, fids=fids)
    terms = contract(id_column="id", columns={"area": {"range": [1, 9]}}, waivers=list(waivers))
    report = check(path, terms, **options)
    return report, report.record("column.range")


def test_a_lake_is_waived_and_counted_apart(tmp_path):
    report, record = gaps(fabric(tmp_path / "a.gpkg", [(1, 1)]), LAKE)
    assert (report.passed, record.count, record.waived) == (True, 0, 1)
    assert [finding.waiver for finding in report.findings[record.key]] == ["A lake"]
    assert not [note for note in report.notes if "waiver" in note]


def test_a_new_gap_beside_the_lake_blocks(tmp_path):
    report, record = gaps(fabric(tmp_path / "a.gpkg", [(1, 1), (3, 1)]), LAKE)
    assert (report.passed, record.count, record.waived) == (False, 1, 1)
    assert record.examples[0].at == (X + 35, Y + 15)


def test_a_lake_that_has_grown_blocks(tmp_path):
    report, record = gaps(fabric(tmp_path / "a.gpkg", [(1, 1), (2, 1)]), LAKE)
    assert (record.count, record.waived, record.details["waivers_outgrown"]) == (1, 0, 1)
    assert "has grown from size 100.0 to 200.0" in report.notes[0]


def test_a_lake_that_has_shrunk_stays_waived_unless_it_has_spread(tmp_path):
    path = fabric(tmp_path / "a.gpkg", [(1, 1)])
    assert gaps(path, LAKE | {"size": 150, "within": [X, Y, X + 20, Y + 20]})[1].waived == 1
    report, record = gaps(path, LAKE | {"size": 150, "within": [X, Y, X + 18, Y + 20]})
    assert record.waived == 0
    assert "spread" in report.notes[0]


def test_a_waiver_without_a_size_says_what_to_write(tmp_path):
    report, record = gaps(fabric(tmp_path / "a.gpkg", [(1, 1)]), LAKE | {"size": None})
    assert record.count == 1
    assert "needs size: 100.0" in report.notes[0]


def test_an_overlap_is_named_by_both_ids_in_any_order(tmp_path):
    shapes = [square(0), affinity.translate(square(1), -1), affinity.translate(square(2), -2)]
    path = build(tmp_path / "a.gpkg", shapes, columns={"ref TEXT": ["007", "b", "c"]})
    waivers = [
        {"rule": "topology.overlaps", "ids": ids, "size": 10, "reason": "Flying freehold"}
        for ids in (["b", "007"], ["c"])
    ]
    record = check(path, contract(id_column="ref", waivers=waivers, topology={"overlaps": True})).record(
        "topology.overlaps"
    )
    assert (record.count, record.waived, record.ids) == (1, 1, ("b",))


def test_a_value_is_waived_whatever_its_fid(tmp_path):
    _, record = areas(tmp_path / "a.gpkg", [0.5, 5, 0.5], SMALL, ids=[3, 1, 2], fids=[2, 70, 90])
    assert (record.count, record.waived, record.ids) == (1, 1, (3,))


@pytest.mark.parametrize(("accepted", "waived"), [("0.5", 0), (None, 0), ("*", 1), (-40, 1), ("-40.0", 1)])
def test_another_bad_value_is_not_waived(tmp_path, accepted, waived):
    assert areas(tmp_path / "a.gpkg", [5, -40], SMALL | {"value": accepted})[1].waived == waived


def test_a_waiver_covers_one_finding_only(tmp_path):
    _, record = areas(tmp_path / "a.gpkg", [0.5, 0.5], SMALL, ids=[2, 2])
    assert (record.count, record.waived) == (1, 1)


def test_a_waiver_holds_through_its_last_day(tmp_path):
    _, record = areas(tmp_path / "a.gpkg", [5, 0.5], SMALL | {"expires": "2030-06-01"}, now=NOW)
    assert (record.waived, record.details["waivers_expire"]) == (1, "2030-06-01")
    report, record = areas(tmp_path / "b.gpkg", [5, 0.5], SMALL | {"expires": "2030/5/31"}, now=NOW)
    assert (record.count, record.details["waivers_expired"], record.details["waivers_unused"]) == (1, 1, 0)
    assert report.notes == (
        "The waiver of column.range parcels.area for id 2 expired on 2030-05-31 (A ransom strip).",
    )


def test_an_incremental_run_looks_again_at_a_row_whose_waiver_has_expired(tmp_path):
    path = build(tmp_path / "a.gpkg", 2, columns={"id INTEGER": [1, 2], "area REAL": [5, 0.5]})
    waivers = [SMALL | {"expires": "2030-06-01"}]
    terms = contract(id_column="id", change_column="id", columns={"area": {"range": [1, 9]}}, waivers=waivers)
    options = {"baseline": check(path, terms, now=NOW).manifest, "incremental": True}
    assert check(path, terms, now=NOW, **options).scope == "incremental"
    assert check(path, terms, now=NOW + timedelta(hours=1), **options).record("column.range").count == 1


def test_unused_waivers_are_reported(tmp_path):
    report, record = areas(tmp_path / "a.gpkg", [5, 5], SMALL, SMALL | {"column": "aera"})
    assert report.passed
    assert record.details["waivers_unused"] == 1
    assert "no such rule ran; did you mean 'column.range parcels.area'?" in report.notes[0]
    assert report.notes[1] == "The waiver of column.range parcels.area for id 2 is unused."


def test_a_waiver_is_not_unused_when_its_rule_did_not_see_every_row(tmp_path):
    path = build(tmp_path / "a.gpkg", 30, columns={"id INTEGER": range(30), "area REAL": [5] * 30})
    terms = contract(id_column="id", columns={"area": {"range": [1, 9]}}, waivers=[SMALL])
    assert check(path, terms).notes
    assert not check(path, terms, sample=5).notes
    assert not check(path, terms, levels=["geometry"]).notes
    assert not check(edit(path, "ALTER TABLE parcels DROP COLUMN area"), terms).notes


def test_file_errors_and_whole_layer_faults_are_never_waived(tmp_path):
    terms = contract(
        feature_count=[5, None], waivers=[{"rule": "layer.feature_count", "found": "*", "reason": "x"}]
    )
    terms["layers"]["roads"] = {}
    terms["waivers"] = [{"rule": "file.layers", "id": "roads", "found": "*", "reason": "x"}]
    report = check(build(tmp_path / "a.gpkg"), terms)
    assert [(one.rule, one.waived) for one in report.blocking] == [
        ("file.layers", 0),
        ("layer.feature_count", 0),
    ]
    assert all("can never be waived" in note for note in report.notes)


def test_a_place_may_be_off_by_a_centimetre_in_degrees_too(tmp_path):
    path = build(tmp_path / "a.gpkg", ["POLYGON ((0 50, 1 51, 1 50, 0 51, 0 50))"], srs_id=4326)

    def waived(latitude):
        waiver = {"rule": "geometry.valid", "at": [0.5, latitude], "shape": "*", "reason": "x"}
        return check(path, contract(waivers=[waiver])).record("geometry.valid").waived

    assert (waived(50.50000005), waived(50.500001)) == (1, 0)


def test_waivers_come_from_files_named_beside_the_contract_that_names_them(tmp_path):
    (shared := tmp_path / "shared").mkdir()
    (shared / "base.yaml").write_text("waivers: [lakes.yaml]")
    item = "waivers:\n  - {{rule: Topology.Gaps, layer: PARCELS, at: [{}, {}], size: 100, reason: Lake}}"
    (shared / "lakes.yaml").write_text(item.format(X + 15, Y + 15), encoding="utf-8-sig")
    (tmp_path / "more.yaml").write_text(item.format(X + 35, Y + 15))
    (terms := tmp_path / "c.yaml").write_text(
        "extends: shared/base.yaml\nwaivers: [more.yaml]\nlayers: {parcels: {class: partition}}"
    )
    assert check(fabric(tmp_path / "a.gpkg", [(1, 1), (3, 1)]), terms).record("topology.gaps").waived == 2


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ("{rule: geometry.valid, id: 1}", "line 3: .*reason is missing"),
        ("{rule: geometry.valid, id: 1, reason: ' '}", "line 3"),
        ("{rule: geometry.valid, reason: x}", "names each finding"),
        ("{rule: geometry.valid, fid: 1, reason: x}", "fids change"),
        ("{rule: geometry.valid, id: 1, reason: x, expires: 01/02/2030}", "2030-12-31"),
        ("{rule: geometry.valid, id: 1, reason: x, expries: 2030-01-01}", "did you mean 'expires'"),
        ("{rule: geometry.valid, id: 1, reason: x, findings: [{id: 2}]}", "not both"),
        ("other.yaml", "expected keys"),
    ],
)
def test_a_bad_waiver_is_refused_with_its_own_file_and_line(tmp_path, item, message):
    (tmp_path / "w.yaml").write_text(f"format: 1\nwaivers:\n  - {item}\n")
    (tmp_path / "c.yaml").write_text("waivers: w.yaml")
    with pytest.raises(ContractError, match=rf"w\.yaml, .*{message}"):
        check(build(tmp_path / "a.gpkg"), tmp_path / "c.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "cannot read"), ("format: 2\nwaivers: []", "later version"), ("a: 1", "a list")],
)
def test_a_bad_file_of_waivers_is_refused(tmp_path, text, message):
    if text:
        (tmp_path / "w.yaml").write_text(text)
    with pytest.raises(ContractError, match=message):
        check(build(tmp_path / "a.gpkg"), contract(waivers=str(tmp_path / "w.yaml")))


def test_matching_is_not_loaded_without_waivers(tmp_path):
    path = build(tmp_path / "a.gpkg", [shapely.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)])])
    code = (
        f"import sys, airflow_gpkg_quality as q; assert not q.check({str(path)!r}, workers=1).passed;"
        "assert 'airflow_gpkg_quality.waivers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


WIDER = shapely.box(X + 20, Y, X + 900, Y + 10)
PAIRS = "SELECT a.fid, b.fid{} FROM parcels a JOIN parcels b ON a.area = -b.area WHERE a.area < 0"


@pytest.mark.parametrize(
    ("keys", "worse"),
    [
        ({"sql": {"low": "SELECT fid FROM parcels WHERE area < 0"}}, (3, -900, square(2))),
        ({"sql": {"low": "SELECT fid FROM parcels WHERE area < 0 AND id > 0"}}, (3, -900, square(2))),
        ({"sql": {"east": f"SELECT fid FROM parcels WHERE ST_MaxX(geom) > {X + 25}"}}, (3, -1, WIDER)),
        ({"sql": {"pairs": PAIRS.format("")}}, (3, -2, square(2))),
        ({"sql": {"pairs": PAIRS.format(" AS other_fid")}}, (3, -2, square(2))),
        ({"relations": {"inside": {"within": "district"}}}, (3, -1, WIDER)),
        ({"relations": {"dry": {"avoids": "lake"}}}, (3, -1, WIDER)),
        ({"references": {"area": {"to": "district"}}}, (3, -900, square(2))),
    ],
)
def test_a_draft_survives_renumbering_and_covers_nothing_worse(tmp_path, keys, worse):
    def write(name, rows):
        ids, values, shapes = zip(*rows, strict=True)
        path = build(tmp_path / name, shapes, columns={"id INTEGER": ids, "area REAL": values})
        district = shapely.box(X, Y, X + 25, Y + 10)
        build(path, [district, square(500)], layer="district", columns={"area REAL": [1, 2]})
        return build(path, [shapely.box(X + 25, Y, X + 99, Y + 10)], layer="lake")

    rows = [(1, 1, square(0)), (2, 2, square(1)), (3, -1, square(2))]
    terms, written, drafted = contract(id_column="id", **keys), tmp_path / "c.yaml", str(tmp_path / "w.yaml")
    written.write_text(json.dumps(terms))
    today = str(write("a.gpkg", rows))
    assert main(["waive", today, "--contract", str(written), "--reason", "Known", "-o", drafted]) == 0
    terms["waivers"] = drafted
    assert check(write("b.gpkg", rows[::-1]), terms).passed
    (blocking,) = check(write("c.gpkg", [*rows[:2], worse]), terms).blocking
    assert blocking.details["waivers_outgrown"] == 1


def test_text_that_looks_like_a_variable_is_waived_from_a_file_or_from_the_contract(tmp_path, capsys):
    path = str(build(tmp_path / "a.gpkg", 1, columns={"id TEXT": ["${a}"], '"${b}" TEXT': ["$${c}"]}))
    terms = "layers: {parcels: {id_column: id, columns: {'$${b}': {allowed: [x]}}}}\n"
    (written := tmp_path / "c.yaml").write_text(terms)
    assert main(["waive", path, "--contract", str(written), "--reason", "${d}"]) == 0
    (tmp_path / "w.yaml").write_text(drafted := capsys.readouterr().out)
    for waivers in (drafted, "waivers: w.yaml"):
        written.write_text(terms + waivers)
        assert check(path, written).record("column.allowed").waived == 1

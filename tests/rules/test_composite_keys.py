"""Keys of several columns: `id_column`, `unique` and `references`."""

import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_gpkg_quality import check
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.diff.compare import diff
from airflow_gpkg_quality.errors import ContractError
from airflow_gpkg_quality.geopackage.composite_ids import composite_id_sql, composite_ids
from airflow_gpkg_quality.geopackage.values import Values
from tests.builder import build, contract, square

pytestmark = pytest.mark.usefixtures("unforked")
KEYED = {"council TEXT": ["E07", "E07", "E08", "E07", None, None], "ref INTEGER": [1, 2, 1, 1, 5, 5]}
ID = ["Council", "ref"]


def test_a_repeated_key_is_found_with_its_fids_ids_and_places(path):
    report = check(build(path, 6, columns=KEYED), contract(id_column=ID, unique=[ID]))
    record = report.record("column.unique", column="council,ref")
    assert (record.fids, record.ids, record.checked) == ((1, 4), ("E07|1", "E07|1"), 4)
    assert record.examples[1].at == (450_035, 200_005)
    assert record.examples[0].message == "(council, ref) ('E07', 1) occurs 2 times"
    assert record.blocks


def test_a_key_takes_options(path):
    key = {"value": ID, "where": "fid < 4"}
    record = check(build(path, 6, columns=KEYED), contract(unique=[key])).record("column.unique")
    assert (record.status, record.checked) == ("passed", 3)


def test_a_missing_part_of_a_key_blocks(path):
    report = check(build(path, 6, columns=KEYED), contract(unique=[["council", "rf"]]))
    assert report.record("column.present", column="rf").blocks
    assert report.record("column.unique").status == "skipped"


def test_a_flat_list_is_refused_as_ambiguous():
    with pytest.raises(ContractError, match=r"write \[\[a, b\]\] for one key .* \[\[a\], \[b\]\]"):
        load_contract(contract(unique=["a", "b"]))


def test_topology_findings_and_waivers_use_the_joined_id(path):
    build(path, [square(0), square(0.5)], columns={"council TEXT": ["E07", "E08"], "ref REAL": [1, 1]})
    waiver = {"rule": "column.range", "column": "ref", "id": "E08|1", "value": "1", "reason": "Known"}
    keys = {"class": "partition", "columns": {"ref": {"range": [5, 9]}}, "waivers": [waiver]}
    report = check(path, contract(id_column=ID, **keys))
    overlap = report.record("topology.overlaps").examples[0]
    assert (overlap.id, overlap.other_ids) == ("E07|1", ("E08|1",))
    assert (report.record("column.range").ids, report.record("column.range").waived) == (("E07|1",), 1)


def test_diff_matches_by_the_whole_key(tmp_path):
    old = {"council TEXT": ["A", "A", "B"], "ref INTEGER": [1, 2, 1], "use TEXT": ["x", "y", "z"]}
    new = {"council TEXT": ["B", "A", "B"], "ref TEXT": ["1", "1", "2"], "use TEXT": ["z", "new", "y"]}
    paths = (
        build(tmp_path / "old.gpkg", [square(0)] * 3, columns=old),
        build(tmp_path / "new.gpkg", [square(0)] * 3, columns=new),
    )
    layer = diff(*paths, contract=contract(id_column=ID)).layer("parcels")
    changes = {(one.change, one.id) for one in layer.features}
    assert changes == {("changed", "A|1"), ("removed", "A|2"), ("added", "B|2")}


PARTS = st.sampled_from([None, 7, 7.0, -1.5, b"\x01\xff"]) | st.text("a|\\", max_size=3)


@given(st.lists(st.tuples(PARTS, PARTS), min_size=1, max_size=6))
def test_sql_and_python_make_the_same_ids_and_keep_texts_apart(rows):
    columns = [Values.of(cells) for cells in zip(*rows, strict=True)]
    ids = composite_ids(columns).stored
    with closing(sqlite3.connect(":memory:")) as db:
        query = f"SELECT {composite_id_sql('ab')} FROM (SELECT ? AS a, ? AS b)"
        assert ids == [db.execute(query, row).fetchone()[0] for row in rows]
    texts = {row: id_ for row, id_ in zip(rows, ids, strict=True) if set(map(type, row)) == {str}}
    assert len(set(texts.values())) == len(texts)


def test_a_reference_needs_the_whole_key_in_one_row(path):
    build(path, 6, columns=KEYED)
    streets = {"authority TEXT": ["E07", "E08"], "ref TEXT": ["1", "2"]}
    build(path, [None] * 2, layer="streets", columns=streets, geometry_type=None)
    street = {"to": "streets", "key": {"council": "authority", "ref": "ref"}}
    record = check(path, contract(references={"street": street})).record("reference.exists")
    assert (record.column, record.fids, record.checked) == ("council,ref", (2, 3), 4)
    assert record.examples[0].message == "(council, ref) is ('E07', 2)"
    assert record.examples[0].at == (450_015, 200_005)


def test_drift_follows_features_by_the_whole_key(tmp_path):
    columns = {"council TEXT": list("AB") * 50, "ref INTEGER": [number // 2 for number in range(100)]}
    old = build(tmp_path / "old.gpkg", 100, columns=columns)
    swapped = build(tmp_path / "new.gpkg", [square(99 - at) for at in range(100)], columns=columns)
    assert check(old, contract(id_column=ID), baseline=old).record("drift.identity").status == "passed"
    assert check(swapped, contract(id_column=ID), baseline=old).record("drift.identity").status == "failed"

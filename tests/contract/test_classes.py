import pytest
from shapely import box

from airflow_gpkg_quality import check
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.errors import ContractError
from tests.builder import build

SHARED = """\
classes:
  cadastre:
    based_on: partition
    tolerance_m: 0.05
    rules:
      slivers: error
      overlaps: {max_count: 2}
    left_out:
      gaps: {reason: Roads are not parcels, date: 2026-03-01}
"""


def written(folder, text):
    (folder / "classes.yaml").write_text(SHARED)
    (folder / "parcels.yaml").write_text(text)
    return folder / "parcels.yaml"


def test_a_class_is_shared_through_a_file(tmp_path):
    contract = written(tmp_path, "extends: classes.yaml\nlayers:\n  parcels: {class: Cadastre}\n")
    report = check(build(tmp_path / "parcels.gpkg", [box(0, 0, 9, 0.03)]), contract)
    assert report.record("topology.slivers").blocks
    gaps = report.record("topology.gaps")
    assert (gaps.status, gaps.count) == ("skipped", None)
    assert gaps.reason == "left out of the class cadastre on 2026-03-01: Roads are not parcels"


def test_a_layer_changes_its_class(tmp_path):
    text = """\
extends: classes.yaml
layers:
  parcels:
    class: cadastre
    tolerance_m: 0
    topology: {gaps: Warning, overlaps: {mostly: 0.9}, slivers: {max_count: 1}, dangles: }
"""
    contract = load_contract(written(tmp_path, text))
    rules, tolerance_m, _ = contract.layer("parcels").topology_rules(contract.classes)
    assert tolerance_m == 0
    assert (rules["gaps"].is_off, rules["gaps"].severity, rules["gaps"].reason) == (False, "warning", None)
    assert (rules["overlaps"].mostly, rules["overlaps"].max_count) == (0.9, None)
    assert (rules["slivers"].severity, rules["slivers"].max_count) == ("error", 1)
    assert not rules["dangles"].is_off


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layers:\n  parcels:\n    class: partiton", "line 3.*did you mean 'partition'"),
        ("layers:\n  parcels:\n    class: ''", "line 3.*not known"),
        ("layers:\n  parcels:\n    topology:\n      overlap: true", "line 4.*did you mean 'overlaps'"),
        ("layers:\n  parcels:\n    topology:\n      gaps: warn", "line 4.*did you mean 'warning'"),
        ("layers:\n  parcels:\n    topology: {near_misses: 0.5}", "line 3.*write {tolerance_m: "),
        ("layers:\n  parcels:\n    nodes: node", "line 3.*with at least layer, column, start, end"),
        ("layers:\n  parcels:\n    topology: {gaps: true, Gaps: false}", "line 3.*twice"),
        ("layers:\n  parcels:\n    tolerance_m: -1", "line 3.*greater than or equal to 0"),
        ("layers:\n  parcels:\n    topology: {duplicate_vertices: {tolerance_m: 1}}", "takes no tolerance_m"),
        ("classes: classes.yaml", "write extends: classes.yaml"),
        ("classes:\n  Partition: {rules: {gaps: true}}", "is taken"),
        ("classes:\n  a: {}", "needs rules"),
        ("classes:\n  a: {based_on: b}\n  b: {based_on: a}", "based on itself"),
        ("classes:\n  a: {based_on: partition, rules: {gaps: false}}", "under left_out"),
        ("classes:\n  a: {based_on: partition, left_out: {gaps: {reason: Lakes}}}", "date is missing"),
        ("classes:\n  a: {based_on: partition, left_out: {gaps: {reason: ' ', date: 2026-03-01}}}", "reason"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(ContractError, match=message):
        load_contract(written(tmp_path, text))

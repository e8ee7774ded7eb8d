"""Contracts with `expectations` and `spreadsheet` keep the hashes that version 0.1.0 gave them."""

import json

import pytest

from airflow_gpkg_quality.contract.loading import load_contract

SHEET = """\
datasets,operation,parameters,name,severity
parcels,duplicate_geometry_check,"{""spatial_field"": ""point""}",One of each,error
"""
SUITE = {
    "expectations": [
        {"type": "expect_column_values_to_be_unique", "kwargs": {"column": "id", "mostly": 0.9}},
        {"type": "expect_table_row_count_to_equal", "kwargs": {"value": 3}, "severity": "info"},
    ]
}
EVERY_FAMILY = """
    crs: 27700
    feature_count: [1, null]
    columns: {id: {unique: true}}
    class: partition
    drift: {feature_count: 5%}
    expectations:
      - {suite: core.json, reason: Agreed}
      - {type: expect_column_values_to_not_be_null, kwargs: {column: id, severity: warning}, where: id > 1}
    spreadsheet: {rules: expect.csv, log: false}
    counts: {all: {inside: zones, expected: 3}}
    waivers: [{rule: column.unique, id: 7, reason: Known}]
  zones: {geometry_type: Polygon}
"""
HASHES = {
    EVERY_FAMILY: "32ba5847e103d4506958ad7cd9143c3fd22106b7e4e2149abb471ddd10d6ae4c",
    "    spreadsheet: expect.csv": "58803ac8703c4ffb47b9d8ca225e554024456189b79e69123dbe00aa1cf06b5f",
    "    expectations: []": "5c23da70818e2c16f030ba11368ca5598b8577a6630c03c14e6a7d0465d3e555",
}


@pytest.mark.parametrize("keys", HASHES, ids=["every family", "spreadsheet", "no expectations"])
def test_the_hash_is_the_released_one(tmp_path, keys):
    (tmp_path / "expect.csv").write_text(SHEET)
    (tmp_path / "core.json").write_text(json.dumps(SUITE))
    (tmp_path / "parcels.yaml").write_text(f"layers:\n  parcels:\n{keys}")
    assert load_contract(tmp_path / "parcels.yaml").sha256 == HASHES[keys]

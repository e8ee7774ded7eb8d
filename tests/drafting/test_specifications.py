"""A contract that is made from a specification passes what keeps to it, and names what it cannot check."""

import json

import pytest
import yaml

from airflow_gpkg_quality import check
from airflow_gpkg_quality.cli.main import main
from tests.builder import build, edit

COLUMNS = {
    "ref TEXT": ["a1", "a2", "b3"],
    "seq INTEGER": [1, 1, 2],
    "kind TEXT": ["NO", "007", "NO"],
    "height REAL": [0.5, 2.0, 9.5],
    "listed BOOLEAN": [1, 0, None],
    "parent TEXT": [None, "a1", "a1"],
}
PDOK = {
    "geopackage_validator_version": "0.14.0",
    "projection": 27700,
    "tables": [
        {
            "name": "parcels",
            "geometry_column": "geom",
            "data_type": "features",
            "columns": [
                dict(zip(("name", "type"), pair.split(), strict=True))
                for pair in (
                    *("fid INTEGER", "geom POLYGON", "ref STRING", "seq INTEGER64", "kind STRING"),
                    *("height REAL", "listed INTEGER", "parent STRING"),
                )
            ],
            "indexes": [
                {"columns": ["fid"], "unique": True},
                {"columns": ["ref", "seq"], "unique": True},
                {"columns": ["kind"], "unique": False},
            ],
            "foreign_keys": [{"table": "parcels", "columns": [{"src": "parent", "dst": "ref"}]}],
        }
    ],
}
TABLE_SCHEMA = {
    "fields": [
        {
            "name": "ref",
            "type": "string",
            "format": "uuid",
            "constraints": {"required": True, "pattern": r"a\d|b\d"},
        },
        {"name": "seq", "type": "integer", "constraints": {"minimum": 1, "exclusiveMaximum": 3}},
        {"name": "kind", "categories": [{"value": "NO"}, {"value": "007"}], "constraints": {"maxLength": 3}},
        {"name": "height", "type": "number", "constraints": {"required": True, "minimum": "low"}},
        {"name": "listed", "type": "boolean", "description": "Costs ${money}"},
        {"name": "parent", "type": "string"},
        {"name": "shape", "type": "geojson"},
    ],
    "primaryKey": ["ref", "seq"],
    "foreignKeys": [{"fields": "parent", "reference": {"resource": "", "fields": "ref"}}],
    "missingValues": ["", "n/a"],
}
ODCS = """
apiVersion: v3.1.0
kind: DataContract
version: 1.2.0
team: [{username: someone}]
schema:
  - name: Land parcels
    physicalName: parcels
    quality:
      - {metric: rowCount, mustBeBetween: [2, 10]}
      - {id: tall, type: sql, query: 'SELECT max(height) FROM {object};', mustBeLessThan: 10}
      - {id: foreign, type: sql, query: 'SELECT TOP 1 height FROM {object}', mustBe: 0}
      - {type: custom, engine: soda, implementation: x}
    properties:
      - {name: ref, logicalType: string, physicalType: varchar(2), primaryKey: true}
      - name: seq
        logicalType: number
        physicalType: int4
        logicalTypeOptions: {minimum: 0, exclusiveMinimum: true, multipleOf: 1}
      - name: kind
        quality:
          - {metric: invalidValues, mustBe: 0, arguments: {validValues: [NO, 007, n/a]}}
          - {metric: missingValues, mustBe: 0, arguments: {missingValues: [null, n/a]}}
      - {name: height, logicalType: number}
      - name: listed
        quality: [{metric: nullValues, mustBeLessThan: 2}]
      - name: parent
        relationships: [{to: parcels.ref}, {to: 'other.yaml#a.b'}]
      - {name: shape, logicalType: geometry, required: true, logicalTypeOptions: {crs: 'EPSG:27700'}}
"""
SPECIFICATIONS = {"pdok": json.dumps(PDOK, indent="\t"), "table": json.dumps(TABLE_SCHEMA), "odcs": ODCS}


@pytest.fixture
def draft(tmp_path, capsys):
    def run(text, *options):
        (source := tmp_path / "parcels.schema.json").write_text(text, encoding="utf-8-sig")
        code = main(["init", "--from", str(source), *options])
        printed = capsys.readouterr()
        (contract := tmp_path / "contract.yaml").write_text(printed.out)
        return code, contract, printed.err

    return run


@pytest.mark.parametrize(
    ("kind", "damage", "rules"),
    [
        (
            "pdok",
            "UPDATE parcels SET ref = 'a1', parent = 'x' WHERE fid = 2",
            "column.unique reference.exists",
        ),
        (
            "pdok",
            "ALTER TABLE parcels RENAME listed TO extra; ALTER TABLE parcels ADD listed TEXT",
            "column.present sql.integer_columns",
        ),
        (
            "table",
            "UPDATE parcels SET ref = 'a12', seq = 3, kind = '7', height = NULL, parent = 'x' WHERE fid = 3",
            "column.allowed column.pattern column.range column.required reference.exists",
        ),
        (
            "odcs",
            "UPDATE parcels SET ref = 'a12', seq = 0, kind = 'n/a', height = 10, listed = NULL WHERE fid = 1",
            "column.length column.range column.required reference.exists sql.kind_missing sql.tall",
        ),
        ("table", "UPDATE parcels SET ref = '' WHERE fid = 3", "column.length"),
        ("odcs", "DELETE FROM parcels WHERE fid = 3", "layer.feature_count"),
    ],
)
def test_the_contract_passes_a_good_file_and_blocks_a_bad_one(draft, path, kind, damage, rules):
    code, contract, _ = draft(SPECIFICATIONS[kind])
    build(path, columns=COLUMNS)
    assert (code, check(path, contract, workers=1).blocking) == (0, [])
    for statement in damage.split(";"):
        edit(path, statement)
    found = {".".join(record.rule.split(".")[:2]) for record in check(path, contract, workers=1).blocking}
    assert found >= set(rules.split())


@pytest.mark.parametrize(
    ("kind", "phrases"),
    [
        ("pdok", ["parcels: the index on kind"]),
        ("table", ["parcels.ref: format 'uuid'", "parcels.height: range", "missingValues ['n/a']"]),
        ("odcs", ["multipleOf 1", "'foreign': SQLite cannot", "needs soda", "other.yaml#a.b", "read: team"]),
    ],
)
def test_what_is_not_carried_over_is_listed(draft, kind, phrases):
    _, contract, listed = draft(SPECIFICATIONS[kind])
    comments = " ".join(line[4:] for line in contract.read_text().splitlines() if line.startswith("#"))
    assert [phrase for phrase in phrases if phrase not in listed or phrase not in comments] == []


def test_a_schema_can_be_given_its_layer_and_a_package_names_its_own(draft):
    def layers(document, *options):
        return [*yaml.safe_load(draft(json.dumps(document), *options)[1].read_text())["layers"]]

    assert layers(TABLE_SCHEMA, "--layer", "plots") == ["plots"]
    assert layers({"resources": [{"name": name, "schema": TABLE_SCHEMA} for name in "ab"]}) == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name: x", "is not PDOK table definitions"),
        ("apiVersion: v2.2.2", "only version 3"),
        ("apiVersion: v3.0.0", "describes no table"),
        ("fields: [{type: string}]", "an entry has no 'name'"),
        ("fields: [{name: a}, {name: A}]", "letter case"),
    ],
)
def test_a_bad_specification_is_refused_with_the_cause(draft, text, cause):
    code, contract, error = draft(text)
    assert (code, contract.read_text()) == (2, "")
    assert cause in error

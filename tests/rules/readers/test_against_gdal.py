"""Our view of a damaged file against pyogrio's. Each difference must be a finding."""

import random
import sqlite3
from contextlib import closing

import pyogrio
import pytest
from pyogrio import raw

from airflow_gpkg_quality import check
from airflow_gpkg_quality.geopackage.connection import connect
from airflow_gpkg_quality.geopackage.package import open_package
from airflow_gpkg_quality.geopackage.types import is_hidden_by_gdal
from airflow_gpkg_quality.geopackage.values import parse_instant
from airflow_gpkg_quality.rules.conformance.checks import violations

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")

BOX = (0, 0, 500_001.5, 9e6)
TYPES = [
    *("int", "INT8", "INTEGER(10)", "BIGINT", "UNSIGNED INT", "MEDIUMINT", "MEDIUMINT(4)", "SMALLINT"),
    *("TINYINT", "TINYINT(1)", "BOOLEAN", "BOOL", "FLOAT", "FLOAT8", "DOUBLE", "DOUBLE PRECISION", "REAL"),
    *("NUMERIC", "NUMERIC(10)", "DECIMAL", "TEXT", "text(9)", "TEXT (9)", "VARCHAR(32)", "CHAR(1)", "BLOB"),
    *("BLOB(9)", "DATE", "DATETIME", "DATETIME(3)", "TIMESTAMP", "TIME", "JSON", "POINT", ""),
]
NUMBERS = ["0", "1", "2", "-200", "40000", "16777217", "3000000000", "0.5", "1e39", "1e-50", "'n/a'"]
TIMES = [
    *(
        "'2024-01-02'",
        "'2024/01/02'",
        "'2024-01-02T03:04:05Z'",
        "'2024-01-02T03:04:05.678Z'",
        "'2024-01-02T03'",
    ),
    *(
        "'2024-01-02 03:04:05'",
        "'2024-01-02T03:04:05+02:07'",
        "'2024-01-02T03:04:05.123456Z'",
        "'2024-02-31'",
    ),
]
VALUES = {
    **dict.fromkeys(("INTEGER", "MEDIUMINT", "SMALLINT", "TINYINT", "BOOLEAN", "FLOAT", "DOUBLE"), NUMBERS),
    **dict.fromkeys(("DATE", "DATETIME"), TIMES),
    "INTERVAL": ["'1 day'", "7"],
    "TEXT": ["'plain'", "''", "'cut' || char(0) || 'short'", "x'4142'", "CAST(x'e9' AS TEXT)"],
}
TABLES = ("owners", "nga_admbnda_adm2", "layer_styles", "rtree_notes", "gpkgx", "vgpkg_sites")
OPTIONAL = (
    *("gpkg_extensions", "gpkg_metadata", "gpkg_metadata_reference", "gpkg_data_columns"),
    *("gpkg_ogr_contents", "gpkgext_relations"),
)


def damage(chance):
    """SQL for a few faults, and for some changes that are none."""
    statements = []
    for number in range(6):
        declared = chance.choice(TYPES if number == 0 else list(VALUES))
        statements.append(f"ALTER TABLE sites ADD c{number} {declared}")
        if declared in VALUES:
            value = chance.choice(VALUES[declared])
            statements.append(f"UPDATE sites SET c{number} = {value}")
    for table in chance.sample(TABLES, 3):
        statements.append(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, name {chance.choice(TYPES)})")
        statements.append(f"INSERT INTO {table} (id) VALUES (1), (2)")
    others = [
        f"INSERT INTO gpkg_contents (table_name, data_type) VALUES ('{table}', 'attributes')",
        f"INSERT INTO gpkgext_relations (mapping_table_name) VALUES ('{table}')",
        "INSERT INTO gpkg_extensions VALUES (NULL, NULL, 'gdal_aspatial', 'aspatial', 'read-write')",
        "CREATE VIEW numbers AS SELECT fid, number FROM sites",
        f"UPDATE gpkg_ogr_contents SET feature_count = {chance.randrange(1, 6)}",
    ]
    return ";".join(statements + chance.sample(others, chance.randrange(3)))


def is_same(stored, read):
    if stored is None:
        return read is None or read != read
    if instant := parse_instant(stored):
        return isinstance(read, str) and parse_instant(read) == instant
    if isinstance(stored, float):
        return float(read) == pytest.approx(stored, rel=1e-6, abs=0)
    return stored == (read.item() if hasattr(read, "item") else read)


def differences(path, layer):
    """The columns on which GDAL differs from what is stored. None stands for the number of rows."""
    if pyogrio.read_info(path, layer=layer.name)["features"] != len(stored(path, layer, "1")):
        yield None
    for column in layer.columns:
        if column.name == layer.fid_column:
            continue
        try:
            read = raw.read(path, layer=layer.name, columns=[column.name], datetime_as_string=True)[3]
        except (OverflowError, UnicodeDecodeError, ValueError):
            read = []
        if not len(read) or not all(map(is_same, stored(path, layer, column.name), read[0])):
            yield column.name


def stored(path, layer, column):
    with closing(connect(path)) as connection:
        return [value for (value,) in connection.execute(f"SELECT {column} FROM {layer.name}")]


@pytest.mark.parametrize("seed", range(10))
def test_every_difference_from_gdal_is_a_finding(altered, seed):
    path = altered(damage(random.Random(seed)))
    report = check(path, workers=1)
    found = {(record.layer, record.column) for record in report.results if record.status == "failed"}
    with open_package(path) as package:
        layers = package.catalogue.layers
    assert {*report.manifest.layers, "layer_styles"} == {*pyogrio.list_layers(path)[:, 0], "layer_styles"}
    assert {(layer.name, column) for layer in layers for column in differences(path, layer)} <= found


def test_the_hidden_types_are_those_that_gdal_hides(altered):
    path = altered(";".join(f"ALTER TABLE sites ADD c{number} {name}" for number, name in enumerate(TYPES)))
    shown = set(pyogrio.read_info(path)["fields"])
    hidden = [name for number, name in enumerate(TYPES) if f"c{number}" not in shown]
    assert hidden == [name for name in TYPES if is_hidden_by_gdal("c", name, has_geometry=True)]
    assert "BIGINT" in hidden


def gdal_raises(path):
    try:
        raw.read(path, layer="sites")
        raw.read(path, layer="sites", bbox=BOX)
    except RuntimeError:
        return True
    return False


def has_error(path):
    with closing(connect(path)) as connection:
        return any(violation.severity == "error" for violation in violations(connection))


@pytest.mark.parametrize("table", OPTIONAL)
def test_a_missing_column_is_an_error_exactly_when_a_read_raises(altered, written_by_gdal, table):
    with closing(sqlite3.connect(written_by_gdal)) as connection:
        columns = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
    paths = {name: altered(f"ALTER TABLE {table} RENAME COLUMN {name} TO other") for name in columns}
    raising = [name for name, path in paths.items() if gdal_raises(path)]
    assert raising
    assert [name for name, path in paths.items() if has_error(path)] == raising


@pytest.mark.parametrize(
    "script",
    [
        "ALTER TABLE gpkg_metadata RENAME COLUMN md_standard_uri TO md_standard_URI",
        "ALTER TABLE gpkg_metadata DROP COLUMN md_standard_uri; DROP TABLE gpkg_metadata_reference",
    ],
)
def test_odd_metadata_that_gdal_reads_is_no_error(altered, script):
    path = altered(script)
    assert not gdal_raises(path)
    assert not has_error(path)

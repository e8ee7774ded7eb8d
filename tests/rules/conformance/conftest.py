"""A small file that uses every part of the standard, and ways to damage and check copies of it."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from airflow_gpkg_quality.geopackage.connection import connect
from airflow_gpkg_quality.rules.conformance.checks import violations
from tests.builder import build

EVERYTHING_ELSE = """
PRAGMA user_version = 10300;
CREATE TABLE gpkg_tile_matrix_set (
  table_name TEXT NOT NULL PRIMARY KEY REFERENCES gpkg_contents, srs_id INTEGER NOT NULL
  REFERENCES gpkg_spatial_ref_sys, min_x DOUBLE NOT NULL, min_y DOUBLE NOT NULL, max_x DOUBLE NOT NULL,
  max_y DOUBLE NOT NULL);
CREATE TABLE gpkg_tile_matrix (
  table_name TEXT NOT NULL REFERENCES gpkg_contents, zoom_level INTEGER NOT NULL,
  matrix_width INTEGER NOT NULL, matrix_height INTEGER NOT NULL, tile_width INTEGER NOT NULL,
  tile_height INTEGER NOT NULL, pixel_x_size DOUBLE NOT NULL, pixel_y_size DOUBLE NOT NULL,
  PRIMARY KEY (table_name, zoom_level));
CREATE TABLE photos (
  id INTEGER PRIMARY KEY, zoom_level INTEGER, tile_column INTEGER, tile_row INTEGER, tile_data BLOB);
INSERT INTO gpkg_contents (table_name, data_type, srs_id) VALUES ('photos', 'tiles', 27700);
INSERT INTO gpkg_tile_matrix_set VALUES ('photos', 27700, 0, 0, 1024, 1024);
INSERT INTO gpkg_tile_matrix VALUES
  ('photos', 0, 1, 1, 256, 256, 4, 4), ('photos', 1, 2, 2, 256, 256, 2, 2),
  ('photos', 2, 4, 4, 256, 256, 1, 1);
INSERT INTO photos VALUES (1, 0, 0, 0, x'00'), (2, 1, 1, 1, x'00'), (3, 2, 3, 3, x'00');

CREATE TABLE gpkg_metadata (
  id INTEGER PRIMARY KEY, md_scope TEXT NOT NULL, md_standard_uri TEXT NOT NULL, mime_type TEXT NOT NULL,
  metadata TEXT NOT NULL);
CREATE TABLE gpkg_metadata_reference (
  reference_scope TEXT NOT NULL, table_name TEXT, column_name TEXT, row_id_value INTEGER,
  timestamp DATETIME NOT NULL, md_file_id INTEGER NOT NULL REFERENCES gpkg_metadata,
  md_parent_id INTEGER REFERENCES gpkg_metadata);
INSERT INTO gpkg_metadata VALUES (1, 'dataset', 'https://example.org', 'text/plain', 'Survey notes');
INSERT INTO gpkg_metadata_reference VALUES
  ('row/col', 'parcels', 'tenure', 2, '2024-01-01T00:00:00.000Z', 1, NULL);

CREATE TABLE gpkg_data_columns (
  table_name TEXT NOT NULL, column_name TEXT NOT NULL, name TEXT, title TEXT, description TEXT,
  mime_type TEXT, constraint_name TEXT, PRIMARY KEY (table_name, column_name));
CREATE TABLE gpkg_data_column_constraints (
  constraint_name TEXT NOT NULL, constraint_type TEXT NOT NULL, value TEXT, min NUMERIC,
  min_is_inclusive BOOLEAN, max NUMERIC, max_is_inclusive BOOLEAN, description TEXT,
  UNIQUE (constraint_name, constraint_type, value));
INSERT INTO gpkg_data_columns (table_name, column_name, constraint_name) VALUES
  ('parcels', 'tenure', 'tenures'), ('parcels', 'storeys', 'height'), ('parcels', 'code', 'codes');
INSERT INTO gpkg_data_column_constraints VALUES
  ('tenures', 'enum', 'freehold', NULL, NULL, NULL, NULL, NULL),
  ('tenures', 'enum', 'leasehold', NULL, NULL, NULL, NULL, NULL),
  ('height', 'range', NULL, 1, 1, 10, 0, NULL),
  ('codes', 'glob', '[A-Z][0-9]', NULL, NULL, NULL, NULL, NULL);

ALTER TABLE gpkg_spatial_ref_sys ADD definition_12_063 TEXT NOT NULL DEFAULT 'undefined';
INSERT INTO gpkg_extensions SELECT *, 'https://example.org', 'read-write' FROM (VALUES
  ('gpkg_metadata', NULL, 'gpkg_metadata'), ('gpkg_metadata_reference', NULL, 'gpkg_metadata'),
  ('gpkg_data_columns', NULL, 'gpkg_schema'), ('gpkg_data_column_constraints', NULL, 'gpkg_schema'),
  ('gpkg_spatial_ref_sys', 'definition_12_063', 'gpkg_crs_wkt'));
"""


def run_script(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; PRAGMA legacy_alter_table = ON; {script}")
    return path


@pytest.fixture(scope="session")
def complete_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("conformance") / "complete.gpkg"
    build(path, 2, layer="owners", geometry_type=None, columns={"name TEXT(40)": ["Council", "Crown"]})
    columns = {
        "tenure TEXT": ["freehold", "leasehold", None],
        "storeys INTEGER": [1, 9, None],
        "code TEXT": ["A1", "B2", None],
        "owner INTEGER REFERENCES owners": [1, 2, None],
    }
    build(path, 3, columns=columns)
    # The index's triggers call functions that plain SQLite lacks, and are no concern of this rule.
    suffixes = ("insert", "update1", "update2", "update3", "update4", "delete")
    drops = "".join(f"DROP TRIGGER rtree_parcels_geom_{suffix};" for suffix in suffixes)
    return run_script(path, drops + EVERYTHING_ELSE)


@pytest.fixture
def altered(complete_file, tmp_path):
    """A fresh copy of the complete file after an SQL script."""
    return lambda script: run_script(shutil.copy(complete_file, tmp_path / "altered.gpkg"), script)


@pytest.fixture
def violations_after(altered):
    def found(script, **options):
        with closing(connect(altered(script))) as connection:
            return list(violations(connection, **options))

    return found

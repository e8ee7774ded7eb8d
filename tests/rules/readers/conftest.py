"""A small file that GDAL wrote, and copies of it after some SQL."""

import itertools
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely
from pyogrio import raw

OPTIONAL_TABLES = """
CREATE TABLE gpkg_data_columns (
  table_name TEXT NOT NULL, column_name TEXT NOT NULL, name TEXT, title TEXT, description TEXT,
  mime_type TEXT, constraint_name TEXT, PRIMARY KEY (table_name, column_name));
INSERT INTO gpkg_extensions VALUES ('gpkg_data_columns', NULL, 'gpkg_schema', 'schema', 'read-write');
CREATE TABLE gpkgext_relations (
  id INTEGER PRIMARY KEY, base_table_name TEXT, base_primary_column TEXT, related_table_name TEXT,
  related_primary_column TEXT, relation_name TEXT, mapping_table_name TEXT);
"""


def run_script(path, script):
    with closing(sqlite3.connect(path)) as connection:
        # Only so that the index's triggers compile. No script changes a geometry.
        for name in ("ST_IsEmpty", "ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY"):
            connection.create_function(name, 1, lambda blob: 0)
        connection.executescript(f"PRAGMA synchronous = OFF; {script}")
    return path


@pytest.fixture(scope="session")
def written_by_gdal(tmp_path_factory):
    path = tmp_path_factory.mktemp("readers") / "sites.gpkg"
    points = shapely.to_wkb(shapely.points([(500_000 + step, 5_500_000 + step) for step in range(4)]))
    options = {"crs": "EPSG:25832", "geometry_type": "Point", "layer_metadata": {"source": "survey"}}
    raw.write(path, points, [np.arange(4)], ["number"], layer="sites", **options)
    return run_script(path, OPTIONAL_TABLES)


@pytest.fixture
def altered(written_by_gdal, tmp_path):
    numbers = itertools.count()
    return lambda script="": run_script(
        shutil.copy(written_by_gdal, tmp_path / f"{next(numbers)}.gpkg"), script
    )

"""Turn arcs into straight segments through GDAL, since GEOS cannot judge a curve."""

import sqlite3
import warnings
from collections.abc import Sequence
from contextlib import closing

STEP_DEGREES = 4.0
# A header with no CRS and no envelope, to put before bare WKB.
BARE_HEADER = b"GP\0\1\0\0\0\0"

_CARRIER = """
PRAGMA application_id = 0x47504B47;
PRAGMA user_version = 10200;
CREATE TABLE gpkg_spatial_ref_sys (
    srs_name, srs_id INTEGER PRIMARY KEY, organization, organization_coordsys_id, definition, description);
CREATE TABLE gpkg_contents (
    table_name, data_type, identifier, description, last_change, min_x, min_y, max_x, max_y, srs_id);
CREATE TABLE gpkg_geometry_columns (table_name, column_name, geometry_type_name, srs_id, z, m);
INSERT INTO gpkg_contents (table_name, data_type, srs_id) VALUES ('curves', 'features', 0);
INSERT INTO gpkg_geometry_columns VALUES ('curves', 'geom', 'GEOMETRY', 0, 0, 0);
CREATE TABLE curves (fid INTEGER PRIMARY KEY, geom GEOMETRY);
"""


def linearise(wkbs: Sequence[bytes | None], step_degrees: float = STEP_DEGREES) -> list[bytes | None]:
    """The WKB of each geometry with arcs as chords, and without M; None where GDAL refuses it."""
    import pyogrio
    import pyogrio.raw

    # pyogrio linearises only what it reads, so the geometries travel in a GeoPackage in memory.
    with closing(sqlite3.connect(":memory:")) as carrier:
        carrier.executescript(_CARRIER)
        carrier.executemany(
            "INSERT INTO curves (geom) VALUES (?)", [(wkb and BARE_HEADER + wkb,) for wkb in wkbs]
        )
        carrier.commit()
        image = carrier.serialize()
    option = "OGR_ARC_STEPSIZE"
    previous = pyogrio.get_gdal_config_option(option)
    pyogrio.set_gdal_config_options({option: step_degrees})
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(pyogrio.raw.read(image, layer="curves")[2])
    finally:
        pyogrio.set_gdal_config_options({option: previous})

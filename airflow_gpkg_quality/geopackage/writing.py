"""Write a new GeoPackage through SQLite alone, since importing GDAL would cost more than a small check."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.geopackage.identifiers import quote

_UNDEFINED_SRS_ID = -1
_FIRST_OWN_SRS_ID = 1_000_000


def create_geopackage(db: sqlite3.Connection) -> None:
    """Make an empty database a GeoPackage without layers."""
    db.executescript(Path(__file__).with_name("empty_geopackage.sql").read_text("utf-8"))


@dataclass(frozen=True)
class Writer:
    """Adds layers to the GeoPackage that `db` has under the name `schema`. The caller inserts the rows."""

    db: sqlite3.Connection
    schema: str = "main"

    def add_layer(
        self,
        name: str,
        columns: Sequence[str],
        crs: Crs | None = None,
        *,
        geometry_column: str = "geom",
        z_and_m: bool = False,
        description: str = "",
    ) -> int:
        """Create and list a table with these column definitions, and return its `srs_id`.

        With a `crs`, it also gets a last column for geometry of any type. Without, it holds only attributes.
        """
        srs_id = self._register(crs or Crs())
        geometry = [] if crs is None else [f"{geometry_column} GEOMETRY"]
        self.db.execute(f"CREATE TABLE {self.schema}.{quote(name)} ({', '.join([*columns, *geometry])})")
        self.db.execute(
            f"INSERT INTO {self.schema}.gpkg_contents"
            " (table_name, identifier, data_type, description, srs_id) VALUES (?1, ?1, ?2, ?3, ?4)",
            (name, "features" if geometry else "attributes", description, srs_id if geometry else None),
        )
        if geometry:
            self.db.execute(
                f"INSERT INTO {self.schema}.gpkg_geometry_columns VALUES (?1, ?2, 'GEOMETRY', ?3, ?4, ?4)",
                (name, geometry_column, srs_id, 2 if z_and_m else 0),
            )
        return srs_id

    def _register(self, crs: Crs) -> int:
        """Add the CRS to the file and return its `srs_id`. A source's id is not kept, as two may clash."""
        if crs.proj is None:
            return _UNDEFINED_SRS_ID
        from pyproj.exceptions import CRSError

        table = f"{self.schema}.gpkg_spatial_ref_sys"
        own = _FIRST_OWN_SRS_ID + self.db.execute(f"SELECT count(*) FROM {table}").fetchall()[0][0]
        registered = re.fullmatch(r"(\w+):(\d{1,9})", crs.label)
        organization, code = (registered[1], int(registered[2])) if registered else ("NONE", own)
        srs_id: int = code if organization == "EPSG" else own
        try:
            definition = crs.proj.to_wkt("WKT1_GDAL")
        except CRSError:
            definition = crs.proj.to_wkt()
        self.db.execute(
            f"INSERT OR IGNORE INTO {table} VALUES (?, ?, ?, ?, ?, NULL)",
            (crs.proj.name, srs_id, organization, code, definition),
        )
        return srs_id

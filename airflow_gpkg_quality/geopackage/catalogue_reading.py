"""Read a file's `Catalogue`. Odd values are tolerated here, and the rules judge them."""

from __future__ import annotations

import re
import sqlite3
from dataclasses import replace
from typing import Any

from airflow_gpkg_quality.errors import UnreadableError
from airflow_gpkg_quality.geopackage.catalogue import Catalogue, GeometryColumn, Layer
from airflow_gpkg_quality.geopackage.connection import BrokenText
from airflow_gpkg_quality.geopackage.crs import Crs, stored_crs
from airflow_gpkg_quality.geopackage.identifiers import fold, quote
from airflow_gpkg_quality.geopackage.schema import Row, Schema, Table

# What GDAL never takes for a layer unless gpkg_contents lists it.
_NEVER_LAYERS = re.compile(r"(v?gpkg|rtree|sqlite).+|(st_)?(spatial_ref_sys|geometry_columns)", re.DOTALL)


def read_catalogue(connection: sqlite3.Connection) -> Catalogue:
    """Read the layers that a file declares. Raises `UnreadableError` if it is no GeoPackage."""
    try:
        return _Reader(connection).catalogue()
    except sqlite3.DatabaseError as error:
        raise UnreadableError(f"SQLite cannot read its catalogue: {error}") from error
    except UnicodeDecodeError as error:  # SQLite's complaint quotes the damaged text.
        raise UnreadableError("SQLite cannot read its catalogue: its schema is damaged") from error


class _Reader(Schema):
    def catalogue(self) -> Catalogue:
        if "gpkg_contents" not in self.kinds:
            raise UnreadableError(
                "it is a plain SQLite database, not a GeoPackage: it has no gpkg_contents table"
            )
        crs_by_id = {
            row.get("srs_id"): stored_crs(
                row.get("organization"),
                row.get("organization_coordsys_id"),
                {column: row.get(column) for column in ("definition_12_063", "definition")},
            )
            for row in self.rows("gpkg_spatial_ref_sys")
        }
        geometries, counts = self.by_table("gpkg_geometry_columns"), self.by_table("gpkg_ogr_contents")
        contents = self.by_table("gpkg_contents")
        unlisted = {
            key: {"table_name": self.kinds[key][0], "data_type": "attributes"}
            for key in self.shown_by_gdal(contents) - contents.keys()
            if not self.is_housekeeping(key)
        }
        layers = []
        for key, row in sorted((contents | unlisted).items()):
            geometry = geometries.get(key) if key in contents else None
            layer = self.layer(row, geometry, counts.get(key, {}).get("feature_count"), crs_by_id)
            is_own = key in self.extension_tables and not (layer.geometry or layer.is_tiles)
            layers.append(replace(layer, is_listed=key in contents, is_of_extension=is_own))
        free_pages, page_size = (self.pragma(name).fetchone()[0] for name in ("freelist_count", "page_size"))
        known = {srs_id: crs for srs_id, crs in crs_by_id.items() if isinstance(srs_id, int)}
        triggers = self.connection.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")
        referencing = self.connection.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND sql LIKE '%REFERENCES%'"
        )
        return Catalogue(
            tuple(layers),
            frozenset(self.kinds),
            {fold(str(name)): str(sql) for name, sql in triggers},
            known,
            free_pages * page_size,
            of_extensions=self.extension_tables,
            referencing=tuple(name for (name,) in referencing),
        )

    def shown_by_gdal(self, contents: dict[str, Row]) -> set[str]:
        """The tables that GDAL lists without being told to, apart from full-text and other indexes."""
        shown = {fold(str(row.get("mapping_table_name"))) for row in self.optional_rows("gpkgext_relations")}
        registry = self.optional_rows("gpkg_extensions")
        # A file that lists one table without geometry is trusted to list them all.
        lists_all = any(row.get("data_type") == "attributes" for row in contents.values()) or any(
            row.get("extension_name") == "gdal_aspatial" and row.get("table_name") is None for row in registry
        )
        if not lists_all:
            virtual = {key for key, (_, kind) in self.kinds.items() if kind == "virtual"}
            shown |= {
                key
                for key in self.kinds.keys() - virtual
                if not _NEVER_LAYERS.fullmatch(key) and key.rpartition("_")[0] not in virtual
            }
        return shown & self.kinds.keys()

    def by_table(self, table: str) -> dict[str, Row]:
        return {fold(str(row.get("table_name"))): row for row in self.rows(table)}

    def layer(self, row: Row, registered: Row | None, count: object, crs_by_id: dict[Any, Crs]) -> Layer:
        name, data_type = str(row.get("table_name")), str(row.get("data_type")).lower()
        try:
            table = self.table(name)
            if table is None:
                return Layer(name, data_type, fault="is listed in gpkg_contents, but has no table")
            if table.fault:
                raise sqlite3.OperationalError(table.fault)
            fid_column, fid_sql = self.fid(table)
        except sqlite3.DatabaseError as error:
            return Layer(
                name, data_type, self.kinds[fold(name)][1] == "view", fault=f"cannot be read: {error}"
            )
        is_view, columns = table.is_view, table.columns.values()
        if broken := [column.name for column in columns if isinstance(column.name, BrokenText)]:
            return Layer(name, data_type, is_view, fault=f"has a column whose name is not UTF-8: {broken[0]}")
        geometry = _geometry_column(registered, table) if registered else None
        srs_id = geometry.srs_id if geometry else row.get("srs_id")
        extent: Any = tuple(row.get(side) for side in ("min_x", "min_y", "max_x", "max_y"))
        rtree = self.kinds.get(fold(f"rtree_{name}_{geometry.name}")) if geometry else None
        return Layer(
            name,
            data_type,
            is_view,
            tuple(column for column in columns if not geometry or column.name != geometry.name),
            geometry,
            fid_column,
            fid_sql,
            crs=crs_by_id.get(srs_id, Crs()),
            contents_srs_id=row.get("srs_id"),
            declared_extent=extent if all(isinstance(side, int | float) for side in extent) else None,
            cached_count=count,
            rtree=rtree[0] if rtree else None,
            is_computed=is_view or any(column.generated for column in columns),
        )

    def fid(self, table: Table) -> tuple[str | None, str | None]:
        """The fid's column and the SQL that reads it. A view gets these later, from `inspect_view`."""
        if table.is_view:
            return None, None
        keys = table.primary_key
        if len(keys) == 1 and keys[0].type == "integer":
            key = quote(keys[0].name)
            junk = f"SELECT 1 FROM {quote(table.name)} WHERE typeof({key}) != 'integer'"
            if self.rowid_alias(table) or not self.connection.execute(junk).fetchone():
                return keys[0].name, key
        return None, self.rowid_sql(table)


def _geometry_column(row: Row, table: Table) -> GeometryColumn | None:
    column = table.columns.get(fold(str(row.get("column_name"))))
    if column is None:
        return None
    z, m = (row[flag] if row.get(flag) in (0, 1) else 2 for flag in "zm")
    return GeometryColumn(column.name, str(row.get("geometry_type_name")), row.get("srs_id"), z, m)

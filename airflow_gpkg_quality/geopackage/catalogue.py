"""What a file says that it holds. Reading it tolerates anything; the rules judge what was read."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from airflow_gpkg_quality.errors import UnreadableError
from airflow_gpkg_quality.geopackage.connection import BrokenText, fold, quote
from airflow_gpkg_quality.geopackage.crs import Crs, stored_crs
from airflow_gpkg_quality.geopackage.housekeeping import is_housekeeping_name, nga_tables
from airflow_gpkg_quality.geopackage.types import ColumnType, column_type

_TILES = ("tiles", "2d-gridded-coverage", "vector-tiles")
# What GDAL never takes for a layer unless gpkg_contents lists it.
_NEVER_LAYERS = re.compile(r"(v?gpkg|rtree|sqlite).+|(st_)?(spatial_ref_sys|geometry_columns)", re.DOTALL)


@dataclass(frozen=True)
class Column:
    name: str
    declared: str
    not_null: bool = False
    primary_key: bool = False
    generated: bool = False

    @property
    def type(self) -> ColumnType | None:
        return column_type(self.declared)


@dataclass(frozen=True)
class GeometryColumn:
    """A row of `gpkg_geometry_columns`. For `z` and `m`, 0 is prohibited, 1 mandatory and 2 optional."""

    name: str
    type_name: str = "GEOMETRY"
    srs_id: int | None = None
    z: int = 2
    m: int = 2


@dataclass(frozen=True)
class Layer:
    """A row of `gpkg_contents` with its table or view, or a table without one that GDAL shows even so."""

    name: str
    data_type: str = "features"
    is_view: bool = False
    # All but the geometry column.
    columns: tuple[Column, ...] = ()
    geometry: GeometryColumn | None = None
    # The column that holds the fid, if one does.
    fid_column: str | None = None
    # SQL for the fid. None if the rows have none, and are numbered from 1 as they come.
    fid_sql: str | None = None
    crs: Crs = field(default_factory=Crs)
    contents_srs_id: int | None = None
    declared_extent: tuple[float, float, float, float] | None = None
    cached_count: object = None
    # The R-tree's table, if it exists.
    rtree: str | None = None
    # Whether it has values that SQL makes up, which the size of the file does not bound.
    is_computed: bool = False
    # Why its rows cannot be read at all.
    fault: str | None = None
    # Whether gpkg_contents has a row for it.
    is_listed: bool = True
    # Whether an extension that the file registers keeps it for itself.
    is_of_extension: bool = False

    @property
    def is_tiles(self) -> bool:
        return self.data_type in _TILES

    @property
    def is_housekeeping(self) -> bool:
        """Whether an application keeps it for itself, as QGIS does with its styles."""
        return self.is_of_extension or is_housekeeping_name(self.name)

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return _by_name((column.name, column) for column in self.columns)

    def column(self, name: str) -> Column | None:
        """In any letter case."""
        return self._columns.get(name) or self._columns.get(name.casefold())


@dataclass(frozen=True)
class Catalogue:
    layers: tuple[Layer, ...] = ()
    # Every table and view, and each trigger's SQL, by folded name.
    tables: frozenset[str] = frozenset()
    triggers: dict[str, str] = field(default_factory=dict)
    crs_by_id: dict[int, Crs] = field(default_factory=dict)
    free_bytes: int = 0
    # What GDAL lists from outside gpkg_contents but cannot be read, and why. These are not in `layers`.
    unreadable: dict[str, str] = field(default_factory=dict)
    # The folded names of the tables that NGA's extensions keep, layers or not.
    of_extensions: frozenset[str] = frozenset()

    @cached_property
    def _layers(self) -> dict[str, Layer]:
        return _by_name((layer.name, layer) for layer in self.layers)

    def layer(self, name: str) -> Layer | None:
        """In any letter case."""
        return self._layers.get(name) or self._layers.get(name.casefold())

    def is_housekeeping(self, table: str) -> bool:
        """Like `Layer.is_housekeeping`, for any table."""
        if layer := self.layer(table):
            return layer.is_housekeeping
        return fold(table) in self.of_extensions or is_housekeeping_name(table)


def _by_name(named: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    exact = dict(named)
    return {name.casefold(): item for name, item in exact.items()} | exact


def read_catalogue(connection: sqlite3.Connection) -> Catalogue:
    """Raises `UnreadableError` if this is no GeoPackage. Reads no layer's rows but to find their fid."""
    try:
        return _Reader(connection).catalogue()
    except sqlite3.DatabaseError as error:
        raise UnreadableError(f"SQLite cannot read its catalogue: {error}") from error
    except UnicodeDecodeError as error:  # SQLite's complaint quotes the damaged text.
        raise UnreadableError("SQLite cannot read its catalogue: its schema is damaged") from error


class _Reader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        objects = connection.execute("SELECT type, name, sql FROM sqlite_master").fetchall()
        self.tables = {
            fold(str(name)): (kind, name) for kind, name, _ in objects if kind in ("table", "view")
        }
        self.triggers = {fold(str(name)): str(sql) for kind, name, sql in objects if kind == "trigger"}
        self.virtual = {
            fold(str(name)) for _, name, sql in objects if str(sql).upper().startswith("CREATE VIRTUAL")
        }

    def catalogue(self) -> Catalogue:
        if "gpkg_contents" not in self.tables:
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
        contents, registry = self.by_table("gpkg_contents"), self.optional_rows("gpkg_extensions")
        of_extensions = nga_tables(self.tables, registry)
        unlisted = {
            key: {"table_name": self.tables[key][1], "data_type": "attributes"}
            for key in self.shown_by_gdal(contents, registry) - contents.keys() - of_extensions
            if not is_housekeeping_name(key)
        }
        layers = []
        for key, row in sorted((contents | unlisted).items()):
            geometry = geometries.get(key) if key in contents else None
            layer = self.layer(row, geometry, counts.get(key, {}).get("feature_count"), crs_by_id)
            is_own = key in of_extensions and not (layer.geometry or layer.is_tiles)
            layers.append(replace(layer, is_listed=key in contents, is_of_extension=is_own))
        free_pages, page_size = (
            self.connection.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("freelist_count", "page_size")
        )
        known = {srs_id: crs for srs_id, crs in crs_by_id.items() if isinstance(srs_id, int)}
        return Catalogue(
            tuple(layers),
            frozenset(self.tables),
            self.triggers,
            known,
            free_pages * page_size,
            of_extensions=of_extensions,
        )

    def shown_by_gdal(self, contents: dict[str, dict[str, Any]], registry: list[dict[str, Any]]) -> set[str]:
        """The tables that GDAL lists without being told to, apart from full-text and other indexes."""
        shown = {fold(str(row.get("mapping_table_name"))) for row in self.optional_rows("gpkgext_relations")}
        # A file that lists one table without geometry is trusted to list them all.
        lists_all = any(row.get("data_type") == "attributes" for row in contents.values()) or any(
            row.get("extension_name") == "gdal_aspatial" and row.get("table_name") is None for row in registry
        )
        if not lists_all:
            shown |= {
                key
                for key in self.tables.keys() - self.virtual
                if not _NEVER_LAYERS.fullmatch(key) and key.rpartition("_")[0] not in self.virtual
            }
        return shown & self.tables.keys()

    def optional_rows(self, table: str) -> list[dict[str, Any]]:
        """No rows if an extension's table cannot be read, which is for `file.conformance` to report."""
        try:
            return self.rows(table)
        except (sqlite3.DatabaseError, UnreadableError):
            return []

    def rows(self, table: str) -> list[dict[str, Any]]:
        if table not in self.tables:
            return []
        cursor = self.connection.execute(f"SELECT * FROM {table} LIMIT 100001")
        names = [fold(column[0]) for column in cursor.description]
        rows = [dict(zip(names, row, strict=True)) for row in cursor]
        if len(rows) > 100_000:
            raise UnreadableError(f"{table} has more than 100,000 rows, which is the limit")
        return rows

    def by_table(self, table: str) -> dict[str, dict[str, Any]]:
        return {fold(str(row.get("table_name"))): row for row in self.rows(table)}

    def layer(
        self, row: dict[str, Any], registered: dict[str, Any] | None, count: object, crs_by_id: dict[Any, Crs]
    ) -> Layer:
        name, data_type = str(row.get("table_name")), str(row.get("data_type")).lower()
        if fold(name) not in self.tables:
            return Layer(name, data_type, fault="is listed in gpkg_contents, but has no table")
        is_view = self.tables[fold(name)][0] == "view"
        try:
            columns = self.columns(name)
            fid_column, fid_sql = (None, None) if is_view else self.fid(name, columns)
        except sqlite3.DatabaseError as error:
            return Layer(name, data_type, is_view, fault=f"cannot be read: {error}")
        if broken := [column.name for column in columns if isinstance(column.name, BrokenText)]:
            return Layer(name, data_type, is_view, fault=f"has a column whose name is not UTF-8: {broken[0]}")
        geometry = _geometry_column(registered, columns) if registered else None
        srs_id = geometry.srs_id if geometry else row.get("srs_id")
        extent: Any = tuple(row.get(side) for side in ("min_x", "min_y", "max_x", "max_y"))
        rtree = self.tables.get(fold(f"rtree_{name}_{geometry.name}")) if geometry else None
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
            rtree=rtree[1] if rtree else None,
            is_computed=is_view or any(column.generated for column in columns),
        )

    def columns(self, table: str) -> list[Column]:
        rows = self.connection.execute(f"PRAGMA table_xinfo({quote(table)})")
        return [
            Column(name, declared, bool(not_null), bool(key), generated=bool(hidden))
            for _, name, declared, not_null, _, key, hidden in rows
            if hidden != 1
        ]

    def fid(self, table: str, columns: list[Column]) -> tuple[str | None, str | None]:
        keys = [column for column in columns if column.primary_key]
        if len(keys) == 1 and keys[0].type == "integer":
            key = quote(keys[0].name)
            indexes = self.connection.execute(f"PRAGMA index_list({quote(table)})").fetchall()
            is_rowid = not any(origin == "pk" for _, _, _, origin, _ in indexes)
            junk = f"SELECT 1 FROM {quote(table)} WHERE typeof({key}) != 'integer'"
            if is_rowid or not self.connection.execute(junk).fetchone():
                return keys[0].name, key
        taken = {fold(column.name) for column in columns}
        for alias in ("_rowid_", "rowid", "oid"):
            if alias not in taken:
                try:
                    self.connection.execute(f"SELECT {alias} FROM {quote(table)} LIMIT 0")
                except sqlite3.OperationalError:  # A WITHOUT ROWID table.
                    break
                return None, alias
        return None, None


def _geometry_column(row: dict[str, Any], columns: list[Column]) -> GeometryColumn | None:
    for column in columns:
        if fold(column.name) == fold(str(row.get("column_name"))):
            z, m = (row[flag] if row.get(flag) in (0, 1) else 2 for flag in "zm")
            return GeometryColumn(column.name, str(row.get("geometry_type_name")), row.get("srs_id"), z, m)
    return None

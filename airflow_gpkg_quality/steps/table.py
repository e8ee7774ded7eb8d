"""Edit one layer's table in a scratch copy of its GeoPackage. Whatever is not edited keeps its bytes."""

from __future__ import annotations

import re
import sqlite3
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import numpy as np

from airflow_gpkg_quality.errors import InputError
from airflow_gpkg_quality.geopackage.batches import read_batches
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.encoding import as_multipart
from airflow_gpkg_quality.geopackage.identifiers import fold, quote
from airflow_gpkg_quality.geopackage.links import read_links
from airflow_gpkg_quality.geopackage.rtree_writing import declare_extent, fill_index
from airflow_gpkg_quality.geopackage.types import GEOMETRY_TYPES, geometry_type, is_kind_of
from airflow_gpkg_quality.steps.source import Source

_MULTIPART_OF = {
    "Point": "MultiPoint",
    "LineString": "MultiLineString",
    "Polygon": "MultiPolygon",
    **dict.fromkeys(("CircularString", "CompoundCurve", "Curve"), "MultiCurve"),
    **dict.fromkeys(("CurvePolygon", "Surface"), "MultiSurface"),
}
_CURVE_EXTENSION = "http://www.geopackage.org/spec/#extension_geometry_types"
_OWN_ROW = "table_name = ? COLLATE NOCASE"


class Table:
    """A layer's table. Its triggers are off until `finish`: they need GDAL, or may alter values."""

    def __init__(self, db: sqlite3.Connection, source: Source) -> None:
        self.db, self.source, self.layer = db, source, source.layer
        self.name, self.fid = quote(self.layer.name), self.layer.fid_sql
        self.declared_type = geometry_type(source.geometry.type_name) or "Geometry"
        self._widened: str | None = None
        self._tables = source.package.catalogue.tables
        self._triggers = db.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE",
            (self.layer.name,),
        ).fetchall()
        for name, _ in self._triggers:
            db.execute(f"DROP TRIGGER {quote(name)}")

    def delete(self, fids: Ints) -> None:
        rows = f"(SELECT value FROM json_each('{fids.tolist()}'))"
        self.db.execute(f"DELETE FROM {self.name} WHERE {self.fid} IN {rows}")
        if "gpkg_metadata_reference" in self._tables:
            query = f"DELETE FROM gpkg_metadata_reference WHERE {_OWN_ROW} AND row_id_value IN {rows}"
            self.db.execute(query, (self.layer.name,))

    def update(self, column: str, values_by_fid: Iterable[tuple[int, object]]) -> None:
        # OR ABORT, so that a constraint's own ON CONFLICT clause cannot delete or skip a row.
        query = f"UPDATE OR ABORT {self.name} SET {quote(column)} = ?2 WHERE {self.fid} = ?1"
        self.db.executemany(query, values_by_fid)

    def add_column(self, name: str, declared: str) -> None:
        self.db.execute(f"ALTER TABLE {self.name} ADD COLUMN {quote(name)} {declared}")

    def retype(self, column: str, declared: str) -> None:
        """Change a column's declared type alone, in the way that SQLite's manual gives for such edits."""
        own = "type = 'table' AND name = ? COLLATE NOCASE"
        (sql,) = self.db.execute(f"SELECT sql FROM sqlite_master WHERE {own}", (self.layer.name,)).fetchone()
        describe = "SELECT name, type, [notnull], dflt_value, pk FROM pragma_table_xinfo(?)"
        before = self.db.execute(describe, (self.layer.name,)).fetchall()
        old = next(row[1] for row in before if row[0] == column)
        wanted = [(name, declared if name == column else kind, *rest) for name, kind, *rest in before]
        spellings = [
            column,
            f"[{column}]",
            *(mark + column.replace(mark, mark * 2) + mark for mark in "\"'`"),
        ]
        pattern = rf"(?<!\w)((?:{'|'.join(map(re.escape, spellings))})\s*)([\"'`]?){re.escape(old)}\2(?!\w)"
        # The pattern can also match in a comment or a default, so SQLite says which match is the column.
        for match in re.finditer(pattern, sql, re.IGNORECASE):
            edited = f"{sql[: match.end(1)].rstrip()} {declared}{sql[match.end() :]}"
            trial = sqlite3.connect(":memory:")
            with suppress(sqlite3.Error):
                trial.execute(edited)
            found = trial.execute(describe, (self.layer.name,)).fetchall()
            trial.close()
            if found == wanted:
                (version,) = self.db.execute("PRAGMA schema_version").fetchone()
                self.db.execute("PRAGMA writable_schema = ON")
                self.db.execute(f"UPDATE sqlite_master SET sql = ? WHERE {own}", (edited, self.layer.name))
                self.db.execute(f"PRAGMA schema_version = {version + 1}")
                self.db.execute("PRAGMA writable_schema = RESET")
                return
        raise InputError(f"{self.source.address}: cannot change {self.layer.name}.{column} to {declared}")

    def admit(self, types: Iterable[str]) -> str | None:
        """Make the layer multipart if one of these types does not fit it. Returns its new type, if any."""
        wider = _MULTIPART_OF.get(self.declared_type)
        if wider is None or all(is_kind_of(name, self.declared_type) for name in types):
            return None
        column, name = self.source.geometry.name, wider.upper()
        self.db.create_function("as_multipart", 1, partial(as_multipart, code=GEOMETRY_TYPES.index(wider)))
        self.db.execute(
            f"UPDATE OR ABORT {self.name} SET {quote(column)} = as_multipart({quote(column)}) "
            f"WHERE typeof({quote(column)}) = 'blob'"
        )
        self.retype(column, name)
        self._widened = name
        query = f"UPDATE gpkg_geometry_columns SET geometry_type_name = ? WHERE {_OWN_ROW}"
        self.db.execute(query, (name, self.layer.name))
        if wider in ("MultiCurve", "MultiSurface") and "gpkg_extensions" in self._tables:
            self.db.execute(
                "INSERT OR IGNORE INTO gpkg_extensions"
                " (table_name, column_name, extension_name, definition, scope)"
                " VALUES (?, ?, ?, ?, 'read-write')",
                (self.layer.name, column, f"gpkg_geom_{name}", _CURVE_EXTENSION),
            )
        return wider

    def finish(self, fids: Ints, bounds: Floats, *, changed: bool) -> None:
        """Bring the index, the cached count and the declared extent into line with these rows."""
        if self.layer.rtree:
            fill_index(self.db, self.layer.rtree, fids, bounds)
        self._declare(self.layer, len(fids), bounds)
        if changed:
            now = "strftime('%Y-%m-%dT%H:%M:%fZ', 'now')"
            self.db.execute(
                f"UPDATE gpkg_contents SET last_change = {now} WHERE {_OWN_ROW}", (self.layer.name,)
            )
            for view in filter(self._is_read_by, self.source.package.catalogue.layers):
                self._declare_view(view)
        for _, definition in self._triggers:
            self.db.execute(definition)

    def _declare(self, layer: Layer, count: int | None, bounds: Floats) -> None:
        if "gpkg_ogr_contents" in self._tables:
            self.db.execute(
                f"UPDATE gpkg_ogr_contents SET feature_count = ? WHERE {_OWN_ROW}", (count, layer.name)
            )
        declare_extent(self.db, layer.name, bounds)

    def _is_read_by(self, view: Layer) -> bool:
        if not view.is_view or view.fault:
            return False
        touched = set()

        def record(_action: int, table: str | None, *_: str | None) -> int:
            touched.add(fold(table or ""))
            return sqlite3.SQLITE_OK

        self.db.set_authorizer(record)
        with suppress(sqlite3.OperationalError):
            self.db.execute(f"SELECT * FROM {quote(view.name)} LIMIT 0")
        self.db.set_authorizer(None)
        return fold(self.layer.name) in touched

    def _declare_view(self, view: Layer) -> None:
        no_bounds = np.empty((0, 4))
        try:
            bounds = np.concatenate(
                [no_bounds, *(one.geometries.bounds for one in read_batches(self.db, view))]
            )
        except sqlite3.OperationalError:  # It calls a function that we lack. NULL means unknown.
            self._declare(view, None, no_bounds)
            return
        self._declare(view, len(bounds), bounds)
        if view.geometry and self._widened and geometry_type(view.geometry.type_name) == self.declared_type:
            self.db.execute(
                "UPDATE gpkg_geometry_columns SET geometry_type_name = ?1"
                " WHERE table_name = ?2 COLLATE NOCASE"
                " AND ?1 = (SELECT type FROM pragma_table_info(?2) WHERE name = ?3)",
                (self._widened, view.name, view.geometry.name),
            )

    def orphans(self) -> Counter[str]:
        """By table, the number of rows whose foreign key or link to this layer leads nowhere."""
        conditions: dict[str, list[str]] = {}
        for link in read_links(self.db, self.source.package.catalogue):
            if fold(link.parent) == fold(self.layer.name):
                conditions.setdefault(link.table.name, []).append(link.orphans)
        found: Counter[str] = Counter()
        for table, tests in conditions.items():
            query = f"SELECT count(*) FROM {quote(table)} WHERE {' OR '.join(tests)}"
            with suppress(
                sqlite3.OperationalError
            ):  # The table needs a function or a collation that we lack.
                (found[table],) = self.db.execute(query).fetchone()
        return found

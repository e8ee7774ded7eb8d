"""Run a contract's queries, on one layer or on the whole file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.queries import SqlSetting
from airflow_gpkg_quality.contract.sql import filled_in, functions_in, mentions, placeholders_in
from airflow_gpkg_quality.geopackage.batches import Selection, select_sql
from airflow_gpkg_quality.geopackage.connection import naming_function_errors
from airflow_gpkg_quality.geopackage.geometry.lookahead import looking_ahead
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.spans import count_rows
from airflow_gpkg_quality.rules.base import NotApplicable, Phase, Rule, Sample, Scan, Tally, Target, WaivedBy
from airflow_gpkg_quality.rules.conformance.definitions import DEFINITIONS
from airflow_gpkg_quality.rules.sql.answer import Answer, position_of
from airflow_gpkg_quality.rules.sql.functions import note_on_units
from airflow_gpkg_quality.text import plural

# The columns of the tables that a file may leave out when it has no rows for them.
_OPTIONAL_TABLES = {
    **{name: [one.split()[0] for one in table.columns.split(",")] for name, table in DEFINITIONS.items()},
    "gpkg_ogr_contents": ["table_name", "feature_count"],
    "sqlite_sequence": ["name", "seq"],
}


class _Sql(Rule):
    def __init__(self, target: Target, name: str, setting: SqlSetting) -> None:
        super().__init__(target, setting)
        self.name = f"sql.{name}"
        self.title = repr(name.replace("_", " "))
        self.written, self.message = setting.value, setting.message
        self.seconds = setting.timeout_s or limits.sql_seconds(target.package.snapshot.bytes)

    @property
    def expectation(self) -> str:
        # Without a message, only the query tells a reader what the findings mean.
        query = "" if self.message else f": {' '.join(self.written.split())}"
        return f"Nothing breaks the rule {self.title}{query}"

    def headline(self, count: int, checked: int) -> str:
        return f"the rule {self.title} finds {plural(count, 'fault')}"

    def _tally(self, scan: Scan, query: str, checked: int, fid: int | None = None) -> Tally:
        with naming_function_errors(scan.connection):
            cursor = scan.connection.execute(query)
            names = [column[0] for column in cursor.description]
            return Tally(checked, Answer(self.target, names, fid, self.message).findings(cursor))


class FileSql(_Sql):
    """A read-only query at the top of the contract, about the whole file, returns no rows."""

    id = "sql.NAME_AT_THE_TOP"
    about_file = True
    phase = Phase.BESIDE_SCAN
    shown_by_sample = Sample.IGNORED

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        return [cls(target, name, setting) for name, setting in target.contract.sql.items()]

    def evaluate(self, scan: Scan) -> Tally:
        stand_ins = [
            f"{table} AS (SELECT {', '.join(f'NULL AS {quote(name)}' for name in columns)} LIMIT 0)"
            for table, columns in _OPTIONAL_TABLES.items()
            if table not in self.target.package.catalogue.tables and mentions(self.written, table)
        ]
        opening = f"WITH {', '.join(stand_ins)} " if stand_ins else ""
        return self._tally(scan, f"{opening}SELECT * FROM ({self.written}\n)", 1)


class LayerSql(_Sql):
    """A read-only query returns no rows. Each that it does return is a finding, worded by its `message`."""

    id = "sql.NAME"
    shown_by_sample = Sample.ONLY_REFUTES

    def __init__(self, target: Target, name: str, setting: SqlSetting) -> None:
        super().__init__(target, name, setting)
        layer = target.layer
        values = {"layer": quote(layer.name), "layer_name": "'{}'".format(layer.name.replace("'", "''"))}
        values |= {"geometry": quote(layer.geometry.name)} if layer.geometry else {}
        values |= {"fid": layer.fid_sql} if layer.fid_sql else {}
        self.written = filled_in(self.written, values)
        self.units = note_on_units(self.written, layer.crs)
        # Whether each returned row is a row of the layer, which only running the query shows.
        self.returns_rows = False

    @classmethod
    def plan(cls, target: Target) -> Iterable[Any]:
        return [
            (_SlowLayerSql if functions_in(setting.value) else LayerSql)(target, name, setting)
            for name, setting in target.layer_contract.sql.items()
        ]

    @property
    def expectation(self) -> str:
        return super().expectation + self.units

    def headline(self, count: int, checked: int) -> str:
        of_rows = f"{count:,} of {checked:,} rows break the rule {self.title}"
        return (of_rows if self.returns_rows else super().headline(count, checked)) + self.units

    @property
    def waived_by(self) -> WaivedBy:
        geometry = self.target.layer.geometry
        reads_shape = geometry and mentions(self.written, geometry.name)
        return WaivedBy.VALUE_AND_SHAPE if reads_shape else WaivedBy.VALUE

    def waived_columns(self, message: str) -> list[str]:
        """Name the columns that the query reads and does not return, so that a waiver sees them change."""
        return [
            name
            for name in self.target.attributes
            if mentions(self.written, name)
            and (self.message or not re.search(rf"(^|, ){re.escape(name)}=(?!#)", message, re.IGNORECASE))
        ]

    def evaluate(self, scan: Scan) -> Tally:
        layer, where = self.target.layer, self.options.where
        if "geometry" in placeholders_in(self.written):
            raise NotApplicable("the layer has no geometry column")
        # The rows of a view may have no fid.
        query = f"SELECT * FROM ({filled_in(self.written, {'fid': 'NULL'})}\n)"
        names = [column[0] for column in scan.connection.execute(f"{query} LIMIT 0").description]
        fid = self._fid_among(names)
        self.returns_rows = fid is not None
        chosen = Selection(fids=scan.selection.fids, where=(*scan.selection.where, *filter(None, [where])))
        if chosen == Selection():
            checked = self._row_count(scan)
        else:
            rows = select_sql(layer, (), chosen)
            checked = scan.connection.execute(f"SELECT count(*) FROM ({rows})").fetchone()[0]
            if fid is not None:
                # Filtering the answer, and not the table, keeps a query that compares rows truthful.
                query = f"{query} WHERE {quote(names[fid])} IN ({rows})"
            elif self.target.scope == "full":
                table = quote(layer.name)
                query = f"WITH {table} AS (SELECT * FROM main.{table} WHERE ({where}\n)) {query}"
            else:
                return Tally(0, message="it returns no fid, so it cannot be run on some of the rows")
        with looking_ahead(self._geometry_values()):
            return self._tally(scan, query, checked, fid)

    def _row_count(self, scan: Scan) -> int:
        return scan.row_count

    def _geometry_values(self) -> Iterator[Sequence[object]]:
        layer = self.target.layer
        # To read a view would call the functions that ask for this.
        if layer.geometry and not layer.is_computed:
            yield from (batch.stored(layer.geometry.name) for batch in self.target.batches())

    def _fid_among(self, names: list[str]) -> int | None:
        layer = self.target.layer
        if not mentions(self.written, layer.name):
            return None  # It would be another table's.
        fid = position_of(names, layer.fid_column) if layer.fid_column else None
        if fid is None and not layer.is_view:
            fid = position_of(names, "rowid", "_rowid_", *(() if layer.column("fid") else ("fid",)))
        return fid


class _SlowLayerSql(LayerSql):
    """A query that calls our functions. It can outlast the scan, so it starts first and counts for itself."""

    phase = Phase.BESIDE_SCAN

    def _row_count(self, scan: Scan) -> int:
        return count_rows(scan.connection, self.target.layer)

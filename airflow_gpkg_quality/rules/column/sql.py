"""Rules that a contract writes in SQL."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any, Self

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.model import SqlSetting
from airflow_gpkg_quality.contract.sql import fid_names, mentions
from airflow_gpkg_quality.errors import LimitError
from airflow_gpkg_quality.findings import Finding, business_id, digest_of_unshown, show
from airflow_gpkg_quality.geopackage.batches import Selection, select_sql
from airflow_gpkg_quality.geopackage.connection import fold, quote
from airflow_gpkg_quality.rules.base import Rule, Sample, Scan, Tally, Target, WaivedBy

_ROWS_AT_ONCE = 5000
_COLUMNS_SHOWN = 12


class Sql(Rule):
    """A read-only query returns no rows. Each that it does return is a finding, shown with its columns."""

    id = "sql.NAME"
    shown_by_sample = Sample.ONLY_REFUTES
    offence = "are returned by the query"

    def __init__(self, target: Target, name: str, setting: SqlSetting) -> None:
        super().__init__(target, setting)
        self.name = f"sql.{name}"
        self.query = f"SELECT * FROM ({setting.value}\n)"
        self.written = setting.value
        self.seconds = setting.timeout_s or limits.sql_seconds(target.package.snapshot.bytes)

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        return [cls(target, name, setting) for name, setting in target.layer_contract.sql.items()]

    @property
    def expectation(self) -> str:
        return f"This returns no rows: {' '.join(self.written.split())}"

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
            and not re.search(rf"(^|, ){re.escape(name)}=(?!#)", message, re.IGNORECASE)
        ]

    def evaluate(self, scan: Scan) -> Tally:
        layer, where = self.target.layer, self.options.where
        names = [column[0] for column in scan.connection.execute(f"{self.query} LIMIT 0").description]
        fid = _position(names, layer.fid_column) if layer.fid_column else None
        if fid is None and not layer.is_view:
            fid = _position(names, "rowid", *(() if layer.column("fid") else ("fid",)))
        if not mentions(self.written, layer.name):
            fid = None  # It is another table's.
        chosen = Selection(fids=scan.selection.fids, where=(*scan.selection.where, *filter(None, [where])))
        query, checked = self.query, scan.row_count
        if chosen != Selection():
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
        return Tally(checked, self._findings(scan, scan.connection.execute(query), names, fid))

    def _findings(
        self, scan: Scan, cursor: sqlite3.Cursor, names: list[str], fid: int | None
    ) -> Iterator[Finding]:
        most, count = limits.most_query_rows(self.target.package.snapshot.bytes), 0
        id_position = _position(names, self.target.id_column) if self.target.id_column else None
        layer = self.target.layer
        # Neither a fid nor the bytes of the feature's geometry outlast an export.
        is_fid = re.compile(fid_names(layer.fid_column), re.IGNORECASE).fullmatch
        geometry = _position(names, layer.geometry.name) if layer.geometry and fid is not None else None
        lasting = [at for at, name in enumerate(names) if at != geometry and not is_fid(name)]
        shown, left_out = ([at for at in lasting if (at < _COLUMNS_SHOWN) is side] for side in (True, False))

        def finding(row: tuple[Any, ...]) -> Finding:
            cells = zip(names[:_COLUMNS_SHOWN], row, strict=False)
            return Finding(
                ", ".join(f"{name}={show(value)}" for name, value in cells),
                row[fid] if fid is not None and type(row[fid]) is int else None,
                business_id(row[id_position]) if id_position is not None else None,
                unshown=digest_of_unshown((row[at] for at in shown), (row[at] for at in left_out)),
            )

        # Rows may be huge, so each becomes a short finding before the next is read.
        while findings := [finding(row) for _, row in zip(range(_ROWS_AT_ONCE), cursor, strict=False)]:
            if (count := count + len(findings)) > most:
                raise LimitError(
                    f"it returned more than {most:,} rows, which is the limit for a file of this size"
                )
            fids = sorted({found.fid for found in findings if found.fid is not None})
            features = {
                feature.fid: feature
                for batch in self.target.batches(fids=fids)
                for feature in batch.findings(range(len(batch)), "")
            }
            for found in findings:
                feature = features.get(found.fid)
                yield found._replace(id=feature.id, at=feature.at) if feature else found


def _position(names: list[str], *wanted: str) -> int | None:
    return next((at for at, name in enumerate(names) if fold(name) in map(fold, wanted)), None)

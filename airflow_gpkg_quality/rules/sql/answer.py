"""Turn the rows that a query returns into findings."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator
from itertools import islice
from typing import Any

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.queries import message_parts
from airflow_gpkg_quality.contract.sql import fid_names
from airflow_gpkg_quality.errors import CannotJudge, LimitError, suggest
from airflow_gpkg_quality.findings import Finding, business_id, digest_of_unshown, show
from airflow_gpkg_quality.geopackage.identifiers import fold
from airflow_gpkg_quality.rules.base import Target
from airflow_gpkg_quality.text import printable

_ROWS_AT_ONCE = 5000
_COLUMNS_SHOWN = 12
_LONGEST_TEXT = 200


def position_of(names: list[str], *wanted: str) -> int | None:
    return next((at for at, name in enumerate(names) if fold(name) in map(fold, wanted)), None)


class Answer:
    """The columns of a query's result, and how one of its rows is worded.

    :param fid: The position of the layer's fid among `names`, if the query returns it.
    :param message: The contract's wording, which may also name the columns of the row that has the fid.
    """

    def __init__(self, target: Target, names: list[str], fid: int | None, message: str | None) -> None:
        self.target, self.names, self.fid = target, names, fid
        layer = target.layer
        self._id = position_of(names, *target.id_columns) if len(target.id_columns) == 1 else None
        self._parts = message_parts(message or "")
        asked = dict.fromkeys(part.column for part in self._parts if part.column)
        self._returned = {name: at for name in asked if (at := position_of(names, name)) is not None}
        self._stored = {name: self._in_layer(name) for name in asked if name not in self._returned}
        # Neither a fid nor the bytes of the feature's geometry outlast an export.
        is_fid = re.compile(fid_names(layer.fid_column), re.IGNORECASE).fullmatch
        geometry = position_of(names, layer.geometry.name) if layer.geometry and fid is not None else None
        lasting = [at for at, name in enumerate(names) if at != geometry and not is_fid(name)]
        shown = 0 if message else _COLUMNS_SHOWN
        self._shown, self._left_out = (
            [at for at in lasting if at < shown],
            [at for at in lasting if at >= shown],
        )

    def _in_layer(self, name: str) -> str:
        columns = self.target.layer.columns if self.fid is not None else ()
        if columns and (found := self.target.layer.column(name)):
            return found.name
        advice = suggest(name, [*self.names, *(column.name for column in columns)])
        raise CannotJudge(f"its message names {{{name}}}, which the query does not return; {advice}")

    def findings(self, cursor: sqlite3.Cursor) -> Iterator[Finding]:
        most, count = limits.most_query_rows(self.target.package.snapshot.bytes), 0
        # Rows may be huge, so each is cut down to a short finding before the next is read.
        while found := [self._finding(row) for row in islice(cursor, _ROWS_AT_ONCE)]:
            if (count := count + len(found)) > most:
                raise LimitError(
                    f"it returned more than {most:,} rows, which is the limit for a file of this size"
                )
            features = self._features(sorted({one.fid for one, _ in found if one.fid is not None}))
            for finding, values in found:
                if finding.fid in features:
                    feature, stored = features[finding.fid]
                    finding, values = finding._replace(id=feature.id, at=feature.at), values | stored
                yield finding._replace(message=self._message(values)) if self._parts else finding

    def _finding(self, row: tuple[Any, ...]) -> tuple[Finding, dict[str, object]]:
        """Make a row's finding, and keep the values that the contract's message will need."""
        cells = zip(() if self._parts else self.names[:_COLUMNS_SHOWN], row, strict=False)
        finding = Finding(
            ", ".join(f"{name}={show(value)}" for name, value in cells),
            row[self.fid] if self.fid is not None and type(row[self.fid]) is int else None,
            business_id(row[self._id]) if self._id is not None else None,
            unshown=digest_of_unshown((row[at] for at in self._shown), (row[at] for at in self._left_out)),
        )
        return finding, {name: _short(row[at]) for name, at in self._returned.items()}

    def _features(self, fids: list[int]) -> dict[int | None, tuple[Finding, dict[str, object]]]:
        """Read the business id and place of each feature, and its columns that only the message names."""
        features = {}
        for batch in self.target.batches(self._stored.values(), fids=fids) if fids else ():
            columns = {name: batch.stored(column) for name, column in self._stored.items()}
            for row, feature in enumerate(batch.findings(range(len(batch)), "")):
                features[feature.fid] = feature, {name: _short(cells[row]) for name, cells in columns.items()}
        return features

    def _message(self, values: dict[str, object]) -> str:
        return "".join(
            text + (_in_words(values.get(column), number_format) if column else "")
            for text, column, number_format in self._parts
        ).strip()


def _short(value: object) -> object:
    if isinstance(value, str):
        return printable(value, _LONGEST_TEXT)
    return value if isinstance(value, int | float) else show(value)


def _in_words(value: object, number_format: str) -> str:
    if isinstance(value, int | float) and number_format:
        return format(value, number_format.replace("d", ".0f") if isinstance(value, float) else number_format)
    return f"{value:.12g}" if isinstance(value, float) else str("NULL" if value is None else value)

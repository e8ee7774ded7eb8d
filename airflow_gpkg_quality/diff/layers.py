"""Compare the two versions of one layer."""

from __future__ import annotations

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np
from pydantic import TypeAdapter
from pydantic_core import to_json

from airflow_gpkg_quality.diff.changes import (
    FIRST_COLUMN,
    GEOMETRY,
    Changes,
    find_changes,
    one_sided,
    set_bits,
)
from airflow_gpkg_quality.diff.hash_join import hash_sides, pair_by_hash
from airflow_gpkg_quality.diff.matching import (
    Compared,
    Database,
    Pairing,
    Side,
    compared_columns,
    compared_geometry,
    integers,
    pair_rows,
)
from airflow_gpkg_quality.diff.model import FeatureChange, Identity, LayerDiff, MatchedBy
from airflow_gpkg_quality.diff.schema import schema_changes
from airflow_gpkg_quality.findings import business_id
from airflow_gpkg_quality.geopackage.composite_ids import composite_id_sql
from airflow_gpkg_quality.geopackage.types import TILE_KEY

_FEATURES = TypeAdapter(list[FeatureChange])


class LayerComparison:
    """Matches and compares one layer's features. `old` or `new` is None if that file lacks the layer."""

    def __init__(
        self, db: sqlite3.Connection, old: Side | None, new: Side | None, id_columns: Sequence[str]
    ) -> None:
        self.db = db
        sides = [side for side in (old, new) if side]
        self.name = sides[-1].layer.name
        self._notes: list[str] = []
        self.matched_by = self._choose_key(sides, id_columns)
        found = map(sides[-1].layer.column, id_columns if self.matched_by == "id" else ())
        self._id_columns = [column.name for column in found if column]
        self.id_column = ",".join(self._id_columns) or None
        self.old, self.new = (side and replace(side, key=self._key(side, sides)) for side in (old, new))
        self.columns: dict[str, Compared] = {}
        # The number of rows of each version whose ids are known to be neither repeated nor NULL.
        self._unique_counts: dict[str, int] = {}
        self.changes: Sequence[Changes]
        if self.old and self.new:
            self.columns = compared_columns(self.old, self.new, self._id_columns)
            columns = list(self.columns.values())
            pairing = self._pair(self.old, self.new, [*columns, compared_geometry(self.old, self.new)])
            self.changes = find_changes(db, self.old, self.new, columns, pairing)
        elif side := self.old or self.new:
            self.changes = [one_sided(side, integers(db, f"SELECT {side.row} FROM {side.source}"))]

    def _pair(self, old: Side, new: Side, values: list[Compared]) -> Pairing:
        if old.is_copy or new.is_copy:
            return pair_rows(self.db, old, new, values, None)
        hashed = hash_sides(old, new, values)
        versions = zip((old.version, new.version), hashed, strict=True)
        self._unique_counts = {version: one.count for version, one in versions if not one.ambiguous_rows}
        pairing, undecided = pair_by_hash(*hashed)
        return pairing + pair_rows(self.db, old, new, values, undecided)

    def _choose_key(self, sides: list[Side], id_columns: Sequence[str]) -> MatchedBy:
        layers = [side.layer for side in sides]
        if all(layer.is_tiles and all(map(layer.column, TILE_KEY)) for layer in layers):
            return "tile"
        lacking = [side for side in sides if not (id_columns and all(map(side.layer.column, id_columns)))]
        if not lacking:
            return "id"
        has_fids = all(layer.fid_sql for layer in layers)
        if len(sides) == 2:
            where = (
                "neither file has"
                if len(lacking) == 2
                else f"the {'old' if lacking[0] is sides[0] else 'new'} file lacks"
            )
            names = " or ".join(map(repr, id_columns))
            cause = f"{where} the id column {names}" if id_columns else "no id column was given"
            self._notes.append(
                f"matched by fid, because {cause}; renumbered rows will look changed"
                if has_fids
                else f"matched by content, because there are no fids and {cause}"
            )
        return "fid" if has_fids else "content"

    def _key(self, side: Side, sides: list[Side]) -> str:
        """SQL for the value by which a side's rows are matched."""
        if self.matched_by == "tile":
            return " || '/' || ".join(map(side.column, TILE_KEY))
        if self.id_column is None:
            return f"+{side.fid}" if self.matched_by == "fid" else "NULL"
        if len(self._id_columns) > 1:
            return f"+({composite_id_sql(map(side.column, self._id_columns))}) COLLATE BINARY"
        kinds = {column.type for one in sides if (column := one.layer.column(self.id_column))}
        stored = side.column(self.id_column)
        if len(kinds) == 1 or "text" not in kinds:
            return stored
        # The ids became text, or stopped being text. 17, 17.0 and '17' are then one id.
        whole = f"typeof({stored}) = 'real' AND {stored} = CAST({stored} AS INTEGER)"
        return f"+CAST(iif({whole}, CAST({stored} AS INTEGER), {stored}) AS TEXT) COLLATE BINARY"

    def summary(self) -> LayerDiff:
        counts: Counter[str] = Counter({some.change: len(some) for some in self.changes})
        columns_changed = {}
        if counts["changed"]:
            changed, edited = self.changes[-1], np.zeros(counts["changed"], np.int64)
            for bit, name in enumerate(self.columns, FIRST_COLUMN):
                if count := int((differs_here := changed.differ_in(bit)).sum()):
                    columns_changed[name] = count
                    edited |= differs_here
            counts["attributes_changed"] = int(edited.sum())
            counts["geometry_changed"] = int(changed.differ_in(GEOMETRY).sum())
        old_count, new_count = (side and self._count(side) for side in (self.old, self.new))
        schema = schema_changes(self.old.layer, self.new.layer) if self.old and self.new else []
        old_ids, new_ids = self._identity(self.old), self._identity(self.new)
        notes = list(self._notes)
        for version, ids in (("old", old_ids), ("new", new_ids)):
            if ids.null or ids.duplicated:
                notes.append(
                    f"in the {version} file, {self.id_column} is NULL in {ids.null:,} rows and repeated in "
                    f"{ids.duplicated:,}; a change to one of those may show as a removal and an addition"
                )
        if any(change.subject == "crs" for change in schema):
            notes.append("the CRS changed, and coordinates are compared as they are stored")
        differs = "changed" if counts.total() or schema else "unchanged"
        return LayerDiff(
            name=self.name,
            status="added" if not self.old else "removed" if not self.new else differs,
            matched_by=self.matched_by,
            id_column=self.id_column,
            old_count=old_count,
            new_count=new_count,
            schema_changes=schema,
            unchanged=(new_count or 0) - counts["added"] - counts["changed"],
            columns_changed=columns_changed,
            old_ids=old_ids,
            new_ids=new_ids,
            notes=notes,
            **counts,
        )

    def _count(self, side: Side) -> int:
        if side.version in self._unique_counts:
            return self._unique_counts[side.version]
        count: int = self.db.execute(f"SELECT count(*) FROM {side.table}").fetchall()[0][0]
        return count

    def _identity(self, side: Side | None) -> Identity:
        if side is None or self.matched_by != "id" or side.version in self._unique_counts:
            return Identity()
        ((null, duplicated),) = self.db.execute(
            "SELECT total(iif(key IS NULL, size, 0)), total(iif(key IS NULL, 0, size)) FROM "
            f"(SELECT {side.key} AS key, count(*) AS size FROM {side.source} GROUP BY 1 "
            f"HAVING count(*) > 1 OR {side.key} IS NULL)"
        )
        return Identity(null=int(null), duplicated=int(duplicated))

    def features(self, limit: int | None) -> list[FeatureChange]:
        """The first `limit` added, removed and changed features."""
        batches = (batch for some in self.changes for batch in some[:limit].batches())
        pieces = (self._json(self.db, batch) for batch in batches)
        return _FEATURES.validate_json(b"[%b]" % b",".join(pieces))

    def features_as_json(self) -> Iterator[bytes]:
        """Every changed feature as JSON, in pieces that commas join into the inside of an array."""
        for some in self.changes:
            yield from some.map(self.db, self._json)

    def _json(self, db: Database, batch: Changes) -> bytes:
        """A batch's features as JSON. Filling in templates takes half the time of building dictionaries."""
        side = batch.sides[-1]
        anywhere = set_bits(np.bitwise_or.reduce(batch.differences).tolist())
        names = {bit: name for bit, name in enumerate(self.columns, FIRST_COLUMN) if bit in anywhere}
        terms = [side.column(self._id_columns[0]) if len(self._id_columns) == 1 else side.key, *batch.fids]
        terms += [
            term for name in names.values() for term in (self.columns[name].old, self.columns[name].new)
        ]

        @cache
        def template(words: tuple[int, ...]) -> str:
            bits, attributes, comma = set_bits(words), "", ""
            for bit, name in names.items():
                if bit in bits:
                    attributes += f"{comma}{json.dumps(name).replace('%', '%%')}:[%s,%s]"
                    comma = ","
                else:
                    attributes += "%.0s%.0s"  # Takes the two values and shows neither.
            return (
                f'{{"change":"{batch.change}","id":%s,"old_fid":%s,"new_fid":%s,'
                f'"geometry":{json.dumps(GEOMETRY in bits)},"attributes":{{{attributes}}}}}'
            )

        cells = chain.from_iterable(batch.select(db, f"SELECT {', '.join(terms)}"))
        # With an indent, each value has a line of its own.
        lines = to_json([cell if type(cell) is int else business_id(cell) for cell in cells], indent=0)
        templates = ",".join(map(template, zip(*batch.differences.T.tolist(), strict=True)))
        return templates.encode() % tuple(lines[2:-2].split(b",\n"))

"""Compare the two versions of one layer."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from airflow_gpkg_quality.diff.matching import (
    Compared,
    Side,
    compared_columns,
    compared_geometry,
    create_changes,
    find_changes,
)
from airflow_gpkg_quality.diff.model import Identity, LayerDiff
from airflow_gpkg_quality.diff.schema import schema_changes
from airflow_gpkg_quality.diff.sifting import Sifted, sift, sort_out
from airflow_gpkg_quality.findings import business_id

MatchedBy = Literal["id", "fid", "tile", "content"]
CHANGE = "CASE WHEN c.old IS NULL THEN 'added' WHEN c.new IS NULL THEN 'removed' ELSE 'changed' END"
_TILE_KEY = ("zoom_level", "tile_column", "tile_row")


class LayerComparison:
    """`changes` names the table of its changed rows. A side is None if that file lacks the layer."""

    def __init__(
        self, db: sqlite3.Connection, changes: str, old: Side | None, new: Side | None, id_column: str | None
    ) -> None:
        self.db, self.changes = db, changes
        sides = [side for side in (old, new) if side]
        self.name = sides[-1].layer.name
        self._notes: list[str] = []
        self.matched_by = self._choose_key(sides, id_column)
        found = sides[-1].layer.column(id_column) if id_column and self.matched_by == "id" else None
        self.id_column = found.name if found else None
        self.old, self.new = (side and replace(side, key=self._key(side, sides)) for side in (old, new))
        self.sides = [side for side in (self.old, self.new) if side]
        self.columns: dict[str, Compared] = {}
        self._sifted: dict[str, Sifted] = {}
        create_changes(db, changes)
        if self.old and self.new:
            self.columns = compared_columns(self.old, self.new, self.id_column)
            columns, among = list(self.columns.values()), None
            if not (self.old.is_copy or self.new.is_copy):
                sifted = sift(self.old, self.new, [*columns, compared_geometry(self.old, self.new)])
                among = sort_out(*sifted)
                self._sifted = dict(zip((self.old.alias, self.new.alias), sifted, strict=True))
            find_changes(db, changes, self.old, self.new, columns, among)
        else:
            (side,) = self.sides
            db.execute(
                f"INSERT INTO {changes} ({'old' if old else 'new'}) SELECT {side.row} FROM {side.source}"
            )

    def _choose_key(self, sides: list[Side], id_column: str | None) -> MatchedBy:
        layers = [side.layer for side in sides]
        if all(layer.is_tiles and all(map(layer.column, _TILE_KEY)) for layer in layers):
            return "tile"
        lacking = [side for side in sides if not (id_column and side.layer.column(id_column))]
        if not lacking:
            return "id"
        has_fids = all(layer.fid_sql for layer in layers)
        if len(sides) == 2:
            where = (
                "neither file has"
                if len(lacking) == 2
                else f"the {'old' if lacking[0] is sides[0] else 'new'} file lacks"
            )
            cause = f"{where} the id column {id_column!r}" if id_column else "no id column was given"
            self._notes.append(
                f"matched by fid, because {cause}; renumbered rows will look changed"
                if has_fids
                else f"matched by content, because there are no fids and {cause}"
            )
        return "fid" if has_fids else "content"

    def _key(self, side: Side, sides: list[Side]) -> str:
        if self.matched_by == "tile":
            return " || '/' || ".join(map(side.column, _TILE_KEY))
        if self.id_column is None:
            return f"+{side.fid}" if self.matched_by == "fid" else "NULL"
        kinds = {column.type for one in sides if (column := one.layer.column(self.id_column))}
        stored = side.column(self.id_column)
        if len(kinds) == 1 or "text" not in kinds:
            return stored
        # The ids became text, or stopped being text. 17, 17.0 and '17' are then one id.
        whole = f"typeof({stored}) = 'real' AND {stored} = CAST({stored} AS INTEGER)"
        return f"+CAST(iif({whole}, CAST({stored} AS INTEGER), {stored}) AS TEXT) COLLATE BINARY"

    def summary(self) -> LayerDiff:
        counts: Counter[str] = Counter()
        by_position: Counter[int] = Counter()
        query = f"SELECT {CHANGE}, geometry, columns, count(*) FROM {self.changes} AS c GROUP BY 1, 2, 3"
        for change, moved, edited, count in self.db.execute(query):
            counts.update(
                {change: count, "geometry_changed": count * moved, "attributes_changed": count * bool(edited)}
            )
            by_position.update(dict.fromkeys(map(int, edited.split()), count))
        old_count, new_count = (side and self._count(side) for side in (self.old, self.new))
        schema = schema_changes(self.old.layer, self.new.layer) if self.old and self.new else []
        old_ids, new_ids = self._identity(self.old), self._identity(self.new)
        notes = list(self._notes)
        for age, ids in (("old", old_ids), ("new", new_ids)):
            if ids.null or ids.duplicated:
                notes.append(
                    f"in the {age} file, {self.id_column} is NULL in {ids.null:,} rows and repeated in "
                    f"{ids.duplicated:,}; a change to one of those may show as a removal and an addition"
                )
        if any(change.subject == "crs" for change in schema):
            notes.append("the CRS changed, and coordinates are compared as they are stored")
        differs = "changed" if counts or schema else "unchanged"
        names = list(self.columns)
        return LayerDiff(
            name=self.name,
            status="added" if not self.old else "removed" if not self.new else differs,
            matched_by=self.matched_by,
            id_column=self.id_column,
            old_count=old_count,
            new_count=new_count,
            schema_changes=schema,
            unchanged=(new_count or 0) - counts["added"] - counts["changed"],
            columns_changed={names[position]: count for position, count in sorted(by_position.items())},
            old_ids=old_ids,
            new_ids=new_ids,
            notes=notes,
            **counts,
        )

    def _count(self, side: Side) -> int:
        if side.alias in self._sifted:
            return self._sifted[side.alias].count
        count: int = self.db.execute(f"SELECT count(*) FROM {side.table}").fetchall()[0][0]
        return count

    def _identity(self, side: Side | None) -> Identity:
        if side is None or self.matched_by != "id":
            return Identity()
        if side.alias in self._sifted and self._sifted[side.alias].keys_are_sound:
            return Identity()
        ((null, duplicated),) = self.db.execute(
            "SELECT total(iif(key IS NULL, size, 0)), total(iif(key IS NULL, 0, size)) FROM "
            f"(SELECT {side.key} AS key, count(*) AS size FROM {side.source} GROUP BY 1 "
            f"HAVING count(*) > 1 OR {side.key} IS NULL)"
        )
        return Identity(null=int(null), duplicated=int(duplicated))

    @property
    def joined(self) -> str:
        """SQL for the changes, as `c`, each with its old and its new row."""
        pairs = ((self.old, "c.old"), (self.new, "c.new"))
        return " ".join(
            [f"{self.changes} AS c", *(f"LEFT JOIN {s.source} ON {s.row} = {to}" for s, to in pairs if s)]
        )

    @property
    def identifiers(self) -> list[str]:
        """SQL on `joined` for the id, the old fid and the new fid."""
        keys = [self._shown(side) for side in reversed(self.sides)]
        return [
            f"coalesce({', '.join(keys)}, NULL)",
            *(side.fid if side else "NULL" for side in (self.old, self.new)),
        ]

    def _shown(self, side: Side) -> str:
        return side.column(self.id_column) if self.id_column else side.key

    def features(self, limit: int | None) -> Iterator[dict[str, Any]]:
        """The fields of a `FeatureChange`, for the first `limit` added, removed and changed features."""
        names = list(self.columns)
        values = [
            f"iif(instr(' ' || c.columns, ' {at} '), {side}, NULL)"
            for at, one in enumerate(self.columns.values())
            for side in (one.old, one.new)
        ]
        for change in ("added", "removed", "changed"):
            chosen = (
                f"SELECT * FROM {self.changes} AS c WHERE {CHANGE} = '{change}' ORDER BY coalesce(new, old) "
                f"LIMIT {-1 if limit is None else limit:d}"
            )
            rows = self.db.execute(
                f"SELECT {', '.join([*self.identifiers, 'c.geometry', 'c.columns', *values])} "
                f"FROM {self.joined.replace(self.changes, f'({chosen})', 1)}"
            )
            for key, old_fid, new_fid, moved, edited, *stored in rows:
                yield {
                    "change": change,
                    "id": business_id(key),
                    "old_fid": old_fid,
                    "new_fid": new_fid,
                    "geometry": bool(moved),
                    "attributes": {
                        names[at]: (business_id(stored[2 * at]), business_id(stored[2 * at + 1]))
                        for at in map(int, edited.split())
                    },
                }

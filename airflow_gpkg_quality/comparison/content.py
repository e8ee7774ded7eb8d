"""Two digests of a whole GeoPackage, which tell whether other bytes hold the same data.

The rows of the layers were hashed by the scan. Only the other tables and the spatial indexes are read here.
"""

from __future__ import annotations

import hashlib
import marshal
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from airflow_gpkg_quality.comparison.fingerprints import GEOMETRY, Fingerprints
from airflow_gpkg_quality.comparison.hashing import combine
from airflow_gpkg_quality.errors import CannotJudge
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.connection import connect
from airflow_gpkg_quality.geopackage.identifiers import fold, quote
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.geopackage.rtree import BrokenIndexError, read_entries
from airflow_gpkg_quality.manifest import Content, LayerManifest

# Each export sets these to the time of day, so they count in neither digest.
_TIME_OF_EXPORT = {"gpkg_contents": "last_change", "gpkg_metadata_reference": "timestamp"}
# A reader can see these, but they tell which program wrote the file and when. A rollback disregards them.
_INCIDENTAL_COLUMNS = {"gpkg_extensions": "definition", "layer_styles": "update_time"}
_INCIDENTAL_TABLES = ("gpkg_spatial_ref_sys", "gpkg_ogr_contents")
_STANDARD_DEFINITIONS = re.compile(r"gpkg_|rtree_|trigger_(insert|delete)_feature_count_")
_FEWEST_INDEX_TRIGGERS = 6
_ENTRIES_AT_ONCE = 1 << 16


class _Fact(NamedTuple):
    """One thing about a file, as each of the two digests takes it. None leaves it out."""

    subject: str
    visible: object
    data: object


def describe_content(
    package: Package, layers: Mapping[str, LayerManifest], fingerprints: Mapping[str, Fingerprints]
) -> Content:
    """Return the digests of a file whose rows were all scanned, which gave `layers` and `fingerprints`."""
    with closing(connect(package.snapshot.path)) as db:
        db.text_factory = partial(str, encoding="latin-1")  # Keeps every byte, also of broken text.
        facts = [*_definitions(package.connection)]
        described = set()
        for layer in package.catalogue.layers:
            rows = layers[layer.name].profile.get("content") if layer.name in layers else None
            facts.append(_Fact(f"CRS {layer.name}", None, layer.crs.wkt))
            if isinstance(rows, dict) and not (layer.is_view or layer.is_housekeeping):
                described.add(fold(layer.name))
                facts.append(_Fact(f"rows {layer.name}", rows["rows_and_fids"], rows["rows"]))
                is_miscounted = layer.cached_count not in (None, layers[layer.name].count)
                facts.append(_Fact(f"count {layer.name}", None, is_miscounted))
                if layer.rtree and layer.geometry:
                    described |= {fold(f"{layer.rtree}_{part}") for part in ("node", "parent", "rowid")}
                    facts += _spatial_index(package, layer, fingerprints.get(layer.name))
        facts += (
            _rows(db, *table) for table in _tables(package.connection) if fold(table[0]) not in described
        )
    return Content(
        visible=_digest((fact.subject, fact.visible) for fact in facts if fact.visible is not None),
        data=_digest((fact.subject, fact.data) for fact in facts if fact.data is not None),
    )


def _digest(facts: Iterator[tuple[str, object]]) -> str:
    return hashlib.sha256("\n".join(sorted(map(ascii, facts))).encode()).hexdigest()[:32]


def _definitions(db: sqlite3.Connection) -> Iterator[_Fact]:
    """Yield the file's version, and the SQL of each table, view, index and trigger."""
    for pragma in ("application_id", "user_version", "encoding"):
        yield _Fact(pragma, db.execute(f"PRAGMA {pragma}").fetchone()[0], None)
    for kind, name, sql in db.execute("SELECT type, name, sql FROM sqlite_master").fetchall():
        if not fold(name).startswith("sqlite_"):
            is_standard = kind != "index" and _STANDARD_DEFINITIONS.match(fold(name))
            yield _Fact(f"{kind} {name}", sql, None if is_standard else sql)


def _tables(db: sqlite3.Connection) -> Iterator[tuple[str, list[str], str | None]]:
    """Yield each table that stores rows, with its columns and the one that numbers the rows, if one does."""
    stored = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0").fetchall()
    for (name,) in stored:
        if not fold(name).startswith("sqlite_"):
            columns = db.execute("SELECT name, upper(type), pk FROM pragma_table_info(?)", (name,)).fetchall()
            keys = [(column, declared) for column, declared, in_key in columns if in_key]
            is_numbered = len(keys) == 1 and keys[0][1] == "INTEGER"
            yield name, [column for column, *_ in columns], keys[0][0] if is_numbered else None


def _rows(db: sqlite3.Connection, table: str, columns: list[str], fid: str | None) -> _Fact:
    """Hash a table that the scan did not: one of the standard's, of styles or of tiles."""
    name = fold(table)
    is_standard = name.startswith("gpkg_")
    # The standard's tables refer to each other by their numbers.
    incidental = [
        c for c in columns if fold(c) == _INCIDENTAL_COLUMNS.get(name) or (c == fid and not is_standard)
    ]
    essential = [c for c in columns if c not in incidental and fold(c) != _TIME_OF_EXPORT.get(name)]
    # The order of gpkg_contents is that of the layers.
    is_ordered = name == "gpkg_contents" or not is_standard
    selected = ", ".join(map(quote, [*essential, *incidental])) or "NULL"
    visible = data = 0
    for position, row in enumerate(db.execute(f"SELECT {selected} FROM {quote(table)} NOT INDEXED")):
        values = _hash(row[: len(essential)])
        data += values
        visible += _hash((values, row[len(essential) :], position * is_ordered))
    return _Fact(f"rows {table}", visible, None if name in _INCIDENTAL_TABLES else data or None)


def _hash(values: tuple[Any, ...]) -> int:
    # Version 2 of the format is fixed, and writes equal values alike.
    return int.from_bytes(hashlib.sha256(marshal.dumps(values, 2)).digest()[:16])


def _spatial_index(package: Package, layer: Layer, fingerprints: Fingerprints | None) -> Iterator[_Fact]:
    """Yield which geometry each box of the index leads to. How the tree was built makes no difference."""
    if fingerprints is None:
        raise CannotJudge(f"layer {layer.name!r} has no fingerprints")
    prefix = fold(f"{layer.rtree}_")
    triggers = sum(name.startswith(prefix) for name in package.catalogue.triggers)
    yield _Fact(f"index triggers {layer.name}", None, min(triggers, _FEWEST_INDEX_TRIGGERS))
    try:
        entries = read_entries(package.connection, str(layer.rtree))
    except BrokenIndexError as error:
        yield _Fact(f"index {layer.name}", str(error), "broken")
        return
    order = fingerprints.fids.argsort(kind="stable")
    # An entry without a row finds the last place, which has no geometry.
    fids, geometries = (
        np.append(fingerprints.fids[order], 0),
        np.append(fingerprints.codes(GEOMETRY)[order], 0),
    )
    total = 0
    for start in range(0, len(entries.ids), _ENTRIES_AT_ONCE):
        some = slice(start, start + _ENTRIES_AT_ONCE)
        rows = fids[:-1].searchsorted(entries.ids[some])
        found = np.where(fids[rows] == entries.ids[some], geometries[rows], 0)
        total += int(combine([found, *entries.boxes_at(some).view(np.uint32).T], len(rows)).sum())
    state = total % 2**64, bool(entries.damage)
    yield _Fact(f"index {layer.name}", state, state)

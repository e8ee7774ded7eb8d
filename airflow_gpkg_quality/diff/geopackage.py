"""A diff as a GeoPackage, to lay over the data in a GIS."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from importlib.resources import files

from airflow_gpkg_quality.diff.changes import FIRST_COLUMN, GEOMETRY
from airflow_gpkg_quality.diff.compare import Comparison
from airflow_gpkg_quality.diff.layers import LayerComparison
from airflow_gpkg_quality.diff.matching import Side
from airflow_gpkg_quality.diff.schema import attributes
from airflow_gpkg_quality.geopackage.connection import quote
from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.geopackage.geometry import wkb
from airflow_gpkg_quality.steps.target import replacing
from airflow_gpkg_quality.storage import Address

_EMPTY_GEOPACKAGE = files("airflow_gpkg_quality.reports") / "assets" / "empty_geopackage.sql"
_CATALOGUE = """
PRAGMA output.journal_mode = OFF;
PRAGMA output.synchronous = OFF;
CREATE TABLE output.diff_layers (
  fid INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, layer TEXT, status TEXT, matched_by TEXT, added INTEGER,
  removed INTEGER, changed INTEGER, unchanged INTEGER, schema_changes TEXT, notes TEXT);
INSERT INTO output.gpkg_contents (table_name, data_type) VALUES ('diff_layers', 'attributes');
"""
_OWN_SRS_IDS = 100_000


def write_geopackage(comparison: Comparison, target: Address) -> None:
    """`LAYER_old` holds the removed and changed rows as they were, `LAYER_new` the added and changed ones."""
    db = comparison.db
    with replacing(target) as staged:
        with closing(sqlite3.connect(staged)) as output:
            output.execute("PRAGMA page_size = 32768")  # Fewer, larger writes.
            output.executescript(_EMPTY_GEOPACKAGE.read_text("utf-8"))
        db.execute("ATTACH ? AS output", (staged.as_uri(),))
        db.executescript(_CATALOGUE)
        db.create_function("with_srs_id", 2, _with_srs_id, deterministic=True)
        db.execute("BEGIN")
        for layer in comparison.summary.layers:
            db.execute(
                "INSERT INTO output.diff_layers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    *(layer.name, layer.status, layer.id_column or layer.matched_by),
                    *(layer.added, layer.removed, layer.changed, layer.unchanged),
                    f"[{','.join(change.model_dump_json() for change in layer.schema_changes)}]",
                    "\n".join(layer.notes),
                ),
            )
            for age, count in (("old", layer.removed), ("new", layer.added)):
                if count + layer.changed:
                    compared = comparison.layers[layer.name]
                    _write_rows(db, compared, getattr(compared, age))
        db.execute("COMMIT")
        db.execute("DETACH output")


def _write_rows(db: sqlite3.Connection, compared: LayerComparison, side: Side) -> None:
    age = side.age
    # The standard keeps names that start with gpkg for itself.
    name = f"{'_' * compared.name.lower().startswith('gpkg')}{compared.name}_{age}"
    columns = attributes(side.layer)
    taken = {column.name.casefold() for column in columns}

    def free(wanted: str) -> str:
        return free(f"{wanted}_") if wanted in taken else wanted

    own = [
        f"{free('fid')} INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL",
        f"{free('diff_change')} TEXT",
        f"{free('diff_geometry')} BOOLEAN",
        f"{free('diff_columns')} TEXT",
        f"{free('diff_old_fid')} INTEGER",
        f"{free('diff_new_fid')} INTEGER",
    ]
    fields = {f"{quote(one.name)} {(one.type or 'text').upper()}": side.column(one.name) for one in columns}
    srs_id = _srs_id(db, side.layer.crs) if side.layer.geometry else None
    if srs_id is not None:
        blob = f"CAST({side.geometry} AS BLOB)"
        # The first test spares most calls to Python.
        right = ", ".join(
            f"x'{flags:02x}{srs_id.to_bytes(4, 'little', signed=True).hex()}'" for flags in (1, 3, 5)
        )
        fields[f"{free('geom')} GEOMETRY"] = (
            f"iif(substr({blob}, 4, 5) IN ({right}), {blob}, with_srs_id({blob}, {srs_id}))"
        )
    db.execute(f"CREATE TABLE output.{quote(name)} ({', '.join([*own, *fields])})")
    names = dict(enumerate(compared.columns, FIRST_COLUMN))
    for batch in (batch for some in compared.changes if side in some.sides for batch in some.batches()):
        terms = ", ".join([*batch.fids, *fields.values()])
        insert = f"INSERT INTO output.{quote(name)} SELECT NULL, ?, ?, ?, {terms}"
        for bits, alike in batch.by_difference():
            edited = ", ".join(names[bit] for bit in bits if bit in names)
            alike.select(db, insert, batch.change, GEOMETRY in bits, edited or None)
    db.execute(
        "INSERT INTO output.gpkg_contents (table_name, data_type, srs_id) VALUES (?, ?, ?)",
        (name, "attributes" if srs_id is None else "features", srs_id),
    )
    if srs_id is None:
        return
    db.execute(
        "INSERT INTO output.gpkg_geometry_columns VALUES (?, ?, 'GEOMETRY', ?, 2, 2)",
        (name, free("geom"), srs_id),
    )
    if "gpkg_extensions" in side.package.catalogue.tables:
        extensions = side.package.connection.execute(
            "SELECT ?, ?, extension_name, definition, scope FROM gpkg_extensions "
            "WHERE table_name = ? AND extension_name LIKE 'gpkg_geom_%'",
            (name, free("geom"), side.layer.name),
        )
        db.executemany("INSERT OR IGNORE INTO output.gpkg_extensions VALUES (?, ?, ?, ?, ?)", extensions)


def _srs_id(db: sqlite3.Connection, crs: Crs) -> int:
    """The two files can mean different things by one `srs_id`, so the output deals out its own."""
    if (known := crs.proj) is None:
        return -1
    organization, _, code = crs.label.partition(":")
    if organization == "EPSG" and code.isdecimal():
        srs_id = int(code)
    else:
        srs_id = (
            _OWN_SRS_IDS + db.execute("SELECT count(*) FROM output.gpkg_spatial_ref_sys").fetchall()[0][0]
        )
        organization = "NONE"
    definition = crs.wkt if crs.wkt and "[" in crs.wkt else known.to_wkt("WKT1_GDAL")
    db.execute(
        "INSERT OR IGNORE INTO output.gpkg_spatial_ref_sys VALUES (?, ?, ?, ?, ?, NULL)",
        (known.name, srs_id, organization, srs_id, definition),
    )
    return srs_id


def _with_srs_id(blob: bytes | None, srs_id: int) -> bytes | None:
    if blob is None or blob[:2] != b"GP" or len(blob) < wkb.FIXED_HEADER_BYTES:
        return blob
    number = srs_id.to_bytes(4, "little" if blob[3] & wkb.LITTLE_ENDIAN_FLAG else "big", signed=True)
    return blob[:4] + number + blob[wkb.FIXED_HEADER_BYTES :]

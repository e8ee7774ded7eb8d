"""A diff as a GeoPackage, to lay over the data in a GIS."""

from __future__ import annotations

import sqlite3
from contextlib import closing

from airflow_gpkg_quality.diff.changes import FIRST_COLUMN, GEOMETRY
from airflow_gpkg_quality.diff.compare import Comparison
from airflow_gpkg_quality.diff.layers import LayerComparison
from airflow_gpkg_quality.diff.matching import Side
from airflow_gpkg_quality.diff.schema import attributes
from airflow_gpkg_quality.geopackage.geometry import wkb
from airflow_gpkg_quality.geopackage.geometry.encoding import with_srs_id
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.replacing import replacing
from airflow_gpkg_quality.geopackage.writing import Writer, create_geopackage
from airflow_gpkg_quality.storage import Address

_SUMMARY_COLUMNS = """fid INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, layer TEXT, status TEXT,
matched_by TEXT, added INTEGER, removed INTEGER, changed INTEGER, unchanged INTEGER, schema_changes TEXT,
notes TEXT"""


def write_geopackage(comparison: Comparison, target: Address) -> None:
    """Write removed and changed rows to `LAYER_old`, and added and changed rows to `LAYER_new`."""
    db = comparison.db
    with replacing(target) as staged:
        with closing(sqlite3.connect(staged)) as output:
            output.execute("PRAGMA page_size = 32768")  # Fewer, larger writes.
            create_geopackage(output)
        db.execute("ATTACH ? AS output", (staged.as_uri(),))
        db.executescript("PRAGMA output.journal_mode = OFF; PRAGMA output.synchronous = OFF")
        db.create_function("with_srs_id", 2, with_srs_id, deterministic=True)
        db.execute("BEGIN")
        Writer(db, "output").add_layer("diff_layers", [_SUMMARY_COLUMNS])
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
            for version, count in (("old", layer.removed), ("new", layer.added)):
                if count + layer.changed:
                    compared = comparison.layers[layer.name]
                    _write_rows(db, compared, getattr(compared, version))
        db.execute("COMMIT")
        db.execute("DETACH output")


def _write_rows(db: sqlite3.Connection, compared: LayerComparison, side: Side) -> None:
    version = side.version
    # The standard keeps names that start with gpkg for itself.
    name = f"{'_' * compared.name.lower().startswith('gpkg')}{compared.name}_{version}"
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
    own += [f"{quote(one.name)} {(one.type or 'text').upper()}" for one in columns]
    crs = side.layer.crs if side.layer.geometry else None
    srs_id = Writer(db, "output").add_layer(name, own, crs, geometry_column=free("geom"), z_and_m=True)
    values = [side.column(one.name) for one in columns]
    if side.layer.geometry:
        blob = f"CAST({side.geometry} AS BLOB)"
        # Testing for the usual headers first spares most calls to Python.
        right = ", ".join(f"x'{wkb.blob_header(srs_id, envelope).hex()}'" for envelope in range(3))
        values.append(f"iif(substr({blob}, 1, 8) IN ({right}), {blob}, with_srs_id({blob}, {srs_id}))")
    names = dict(enumerate(compared.columns, FIRST_COLUMN))
    for batch in (batch for some in compared.changes if side in some.sides for batch in some.batches()):
        terms = ", ".join([*batch.fids, *values])
        insert = f"INSERT INTO output.{quote(name)} SELECT NULL, ?, ?, ?, {terms}"
        for bits, alike in batch.by_difference():
            edited = ", ".join(names[bit] for bit in bits if bit in names)
            alike.select(db, insert, batch.change, GEOMETRY in bits, edited or None)
    if side.layer.geometry and "gpkg_extensions" in side.package.catalogue.tables:
        extensions = side.package.connection.execute(
            "SELECT ?, ?, extension_name, definition, scope FROM gpkg_extensions "
            "WHERE table_name = ? AND extension_name LIKE 'gpkg_geom_%'",
            (name, free("geom"), side.layer.name),
        )
        db.executemany("INSERT OR IGNORE INTO output.gpkg_extensions VALUES (?, ?, ?, ?, ?)", extensions)

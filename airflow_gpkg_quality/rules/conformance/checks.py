"""Every conformance check, listed once."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.rules.conformance import (
    core,
    data_columns,
    definitions,
    extensions,
    features,
    gdal,
    metadata,
    tiles,
    user_tables,
)
from airflow_gpkg_quality.rules.conformance.raw_file import RawFile
from airflow_gpkg_quality.rules.conformance.violation import FOR_GDAL, Violation, error

Check = Callable[[RawFile], Iterator[Violation]]

# Each check has the requirement to cite if SQLite cannot read what the check needs.
_CATALOGUE_CHECKS: dict[Check, int] = {
    core.header: 2,
    definitions.standard_tables: 13,
    gdal.queried_tables: FOR_GDAL,
    gdal.hidden_layers: FOR_GDAL,
    core.required_reference_systems: 11,
    core.contents: 14,
    features.data_type_spellings: 18,
    features.feature_layers: 22,
    features.geometry_columns: 23,
    user_tables.integer_keys: 29,
    user_tables.column_types: 5,
    tiles.matrix_owners: 39,
    tiles.pyramids: 42,
    extensions.registry: 58,
    extensions.spatial_index_registration: 76,
    extensions.own_table_registration: 59,
    extensions.crs_wkt: 115,
    metadata.reference_targets: 96,
    metadata.reference_timestamps: 100,
    metadata.reference_documents: 101,
    data_columns.described_columns: 103,
    data_columns.constraint_definitions: 107,
    partial(core.foreign_keys, housekeeping=True): 7,
}
_ROW_CHECKS: dict[Check, int] = {
    partial(core.foreign_keys, housekeeping=False): 7,
    user_tables.repeated_view_keys: 150,
    tiles.tile_positions: 44,
    metadata.referenced_rows: 99,
    data_columns.constrained_values: 106,
}


def violations(
    connection: sqlite3.Connection, *, scan_rows: bool = True, unreadable: Iterable[str] = ()
) -> Iterator[Violation]:
    """Stream the file's violations of the standard.

    Without `scan_rows`, no user table's rows are read. Nor are those of the `unreadable` layers, such as a
    view that is known to have no end.
    """
    file = RawFile(connection, unreadable)
    faults = set()
    for check, requirement in (_CATALOGUE_CHECKS | (_ROW_CHECKS if scan_rows else {})).items():
        try:
            yield from check(file)
        # Damaged pages raise neither of these. Like a time limit, they end the whole rule.
        except (sqlite3.OperationalError, sqlite3.DataError) as fault:
            if getattr(fault, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
                raise
            if str(fault) not in faults:
                faults.add(str(fault))
                yield error(requirement, f"what it concerns cannot be read: {show(str(fault))}")

"""The header, the reference systems, the list of contents and foreign keys."""

import re
import sqlite3
from collections.abc import Iterator
from datetime import datetime

from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.schema import folded
from airflow_gpkg_quality.geopackage.types import RASTER_DATA_TYPES
from airflow_gpkg_quality.rules.conformance.raw_file import OLD_APPLICATION_IDS, RawFile
from airflow_gpkg_quality.rules.conformance.violation import Violation, error, warning

_APPLICATION_ID = 0x47504B47
_REQUIRED_SYSTEMS = {4326: "EPSG", -1: "NONE", 0: "NONE"}
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z", re.ASCII)


def header(file: RawFile) -> Iterator[Violation]:
    if file.application_id in OLD_APPLICATION_IDS:
        return
    if file.application_id != _APPLICATION_ID:
        yield warning(2, f"application_id is {file.application_id:#x}, not GPKG, GP10 or GP11")
    elif not 10200 <= file.version < 20000:
        yield warning(2, f"user_version is {file.version}, not a version such as 10400 for 1.4.0")


def required_reference_systems(file: RawFile) -> Iterator[Violation]:
    needed = ("srs_id", "organization", "organization_coordsys_id", "definition")
    if not file.has_columns("gpkg_spatial_ref_sys", *needed):
        return
    systems = {row["srs_id"]: row for row in file.rows("gpkg_spatial_ref_sys")}
    for srs_id, organization in _REQUIRED_SYSTEMS.items():
        row = systems.get(srs_id)
        if row is None:
            yield warning(11, f"gpkg_spatial_ref_sys has no row for srs_id {srs_id}")
        elif (folded(row["organization"]), row["organization_coordsys_id"]) != (folded(organization), srs_id):
            found = f"{show(row['organization'])} {show(row['organization_coordsys_id'])}"
            yield warning(11, f"srs_id {srs_id} stands for {found}, not {organization} {srs_id}")
        elif srs_id != 4326 and row["definition"] != "undefined":
            yield warning(11, f"srs_id {srs_id} is defined as {show(row['definition'])}, not 'undefined'")


def contents(file: RawFile) -> Iterator[Violation]:
    for row in file.rows("gpkg_contents", "table_name"):
        name = row["table_name"]
        table = file.table(name)
        if table is None:
            yield error(14, f"gpkg_contents lists {show(name)}, which is no table or view")
        elif table.fault:
            # A reader with SpatiaLite or another SQLite extension may have what is lacking here.
            report = warning if table.fault.startswith(("no such function", "no such module")) else error
            yield report(14, f"{show(name)} cannot be opened: {show(table.fault)}")
        elif table.name != name:
            yield warning(14, f"gpkg_contents spells the table {show(table.name)} as {show(name)}")
        if "last_change" in row and not is_timestamp(row["last_change"]):
            found = f"last_change of {show(name)} is {show(row['last_change'])}"
            yield warning(15, f"{found}, not a UTC time like 2024-01-31T12:00:00.000Z")
        if row.get("srs_id") is not None:
            spatial = folded(row.get("data_type")) in ("features", *RASTER_DATA_TYPES)
            yield from srs_reference(file, 16, "gpkg_contents", name, row["srs_id"], in_use=spatial)


def srs_reference(
    file: RawFile, requirement: int, source: str, name: object, srs_id: object, *, in_use: bool
) -> Iterator[Violation]:
    """Check that an `srs_id` is defined. It is an error if a layer loses its CRS by that."""
    if file.lacks_srs(srs_id):
        report = error if in_use and srs_id not in (0, -1) else warning
        found = f"{source} gives {show(name)} the srs_id {show(srs_id)}"
        yield report(requirement, f"{found}, which gpkg_spatial_ref_sys does not define")


def is_timestamp(cell: object) -> bool:
    if not isinstance(cell, str) or not _TIMESTAMP.fullmatch(cell):
        return False
    try:
        datetime.fromisoformat(cell)
    except ValueError:
        return False
    return True


def foreign_keys(file: RawFile, *, housekeeping: bool) -> Iterator[Violation]:
    """Check the foreign keys of the housekeeping tables, or else those of the users' tables."""
    # Table by table, because one malformed key makes the pragma give up on the whole file.
    for key, (name, kind) in file.kinds.items():
        if kind != "table" or file.is_housekeeping(key) != housekeeping:
            continue
        try:
            yield from _dangling_rows(file, name, housekeeping=housekeeping)
        except sqlite3.OperationalError as fault:
            if not str(fault).startswith(("foreign key mismatch", "no such collation")):
                raise
            yield warning(7, f"the foreign keys of {show(name)} cannot be checked: {show(str(fault))}")


def _dangling_rows(file: RawFile, name: str, *, housekeeping: bool) -> Iterator[Violation]:
    keys: dict[int, list[tuple[str, str]]] = {}
    for number, _, parent, column, *_ in file.pragma("foreign_key_list", name).fetchall():
        keys.setdefault(number, []).append((parent, column))
    if not keys:
        return
    violations = {}
    for number, parts in keys.items():
        parent, columns = parts[0][0], ", ".join(show(column) for _, column in parts)
        # Where a stale catalogue row costs a consumer data, the requirement on that row gives the error.
        if housekeeping or file.is_housekeeping(parent):
            violations[number] = warning(7, f"{columns} in {show(name)} matches no row of {show(parent)}")
    if not violations:
        # Orphans between users' tables are for `reference.declared`. This only raises for a malformed key.
        file.connection.execute(f"EXPLAIN PRAGMA foreign_key_check({quote(name)})").fetchall()
        return
    table = None if housekeeping else file.table(name)
    lookup = None
    if table and table.primary_key and file.rowid_alias(table) is None:
        lookup = f"SELECT {file.fid_sql(table)} FROM {quote(name)} WHERE _rowid_ = ?"
    for _, fid, _, number in file.pragma("foreign_key_check", name):
        if number not in violations:
            continue
        if lookup and fid is not None:
            (fid,) = file.connection.execute(lookup, (fid,)).fetchone() or (None,)
        yield violations[number]._replace(fid=fid if table and isinstance(fid, int) else None)

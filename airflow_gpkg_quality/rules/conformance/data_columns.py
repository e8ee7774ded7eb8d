"""The schema extension: the constraints that a file declares, and the rows that break them."""

from collections.abc import Iterator
from typing import NamedTuple

from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.catalogue import Column
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.schema import folded
from airflow_gpkg_quality.rules.conformance.definitions import SPELLING_IN_1_0
from airflow_gpkg_quality.rules.conformance.raw_file import RawFile
from airflow_gpkg_quality.rules.conformance.violation import Violation, warning

_CONSTRAINTS = "gpkg_data_column_constraints"
_IS_RANGE = "constraint_type = 'range'"
_IS_ENUM_OR_GLOB = "constraint_type IN ('enum', 'glob')"
# The requirement, the rows that break it, and what to say of their constraint.
_MALFORMED = (
    (
        108,
        "(constraint_type IN ('range', 'enum', 'glob')) IS NOT 1",
        "is not of the type range, enum or glob",
    ),
    (110, f"{_IS_RANGE} AND value NOT NULL", "is a range, but has a value"),
    (
        111,
        f"{_IS_RANGE} AND (min < max AND typeof(max) IN ('integer', 'real')) IS NOT 1",
        "is a range, but lacks a min that is below its max",
    ),
    (
        112,
        f"{_IS_RANGE} AND (min_is_inclusive IN (0, 1) AND max_is_inclusive IN (0, 1)) IS NOT 1",
        "is a range, but does not say with 0 or 1 whether each end is inclusive",
    ),
    (
        113,
        f"{_IS_ENUM_OR_GLOB} AND coalesce(min, max, min_is_inclusive, max_is_inclusive) NOT NULL",
        "is an enum or glob, but has the bounds of a range",
    ),
    (114, f"{_IS_ENUM_OR_GLOB} AND value IS NULL", "is an enum or glob, but has a NULL value"),
)


class _Test(NamedTuple):
    """SQL that is true of an allowed value, which it calls `{cell}`."""

    sql: str
    parameters: tuple[object, ...]
    wording: str


def _constraints_sql(file: RawFile) -> str | None:
    """The constraints table with today's column names, and NULL for the optional ones that it lacks."""
    if not file.has_columns(_CONSTRAINTS, "constraint_name", "constraint_type"):
        return None
    columns = []
    for name in ("value", "min", "max", "min_is_inclusive", "max_is_inclusive"):
        spellings = (name, SPELLING_IN_1_0.get(name, name))
        stored = next(
            (spelling for spelling in spellings if file.has_columns(_CONSTRAINTS, spelling)), "NULL"
        )
        columns.append(f"{stored} AS {name}")
    return f"(SELECT constraint_name, constraint_type, {', '.join(columns)} FROM {_CONSTRAINTS})"


def described_columns(file: RawFile) -> Iterator[Violation]:
    extension_tables = {table for _, table, _ in file.registered if table}
    source = _constraints_sql(file)
    query = f"SELECT DISTINCT constraint_name FROM {source}"
    defined = {name for (name,) in file.connection.execute(query)} if source else set()
    for row in file.rows("gpkg_data_columns", "table_name", "column_name"):
        name, constraint = row["table_name"], row.get("constraint_name")
        found = f"gpkg_data_columns describes {show(row['column_name'])} in {show(name)}"
        if file.is_unlisted(name) and folded(name) not in extension_tables:
            yield warning(104, f"{found}, a table in neither gpkg_contents nor gpkg_extensions")
        if file.lacks_column(name, row["column_name"]):
            yield warning(105, f"{found}, which has no such column")
        if constraint is not None and constraint not in defined:
            yield warning(106, f"{found} with the constraint {show(constraint)}, which is not defined")


def constraint_definitions(file: RawFile) -> Iterator[Violation]:
    if (source := _constraints_sql(file)) is None:
        return
    for requirement, condition, problem in _MALFORMED:
        for (name,) in file.connection.execute(
            f"SELECT DISTINCT constraint_name FROM {source} WHERE {condition}"
        ):
            yield warning(requirement, f"the constraint {show(name)} {problem}")
    query = f"""SELECT constraint_name FROM {source} GROUP BY 1
        HAVING count(*) > 1 AND max(constraint_type IN ('range', 'glob'))"""
    for (name,) in file.connection.execute(query):
        yield warning(109, f"the constraint {show(name)} is a range or glob, but has more than one row")


def constrained_values(file: RawFile) -> Iterator[Violation]:
    """The rows whose value breaks the constraint on its column. NULL breaks none."""
    if (source := _constraints_sql(file)) is None:
        return
    for row in file.rows("gpkg_data_columns", "table_name", "column_name", "constraint_name"):
        table, constraint = file.table(row["table_name"]), row["constraint_name"]
        if constraint is None or table is None or not file.can_scan(table):
            continue
        column = table.columns.get(folded(row["column_name"]))
        if column is None or (test := _test(file, source, constraint, column)) is None:
            continue
        cell = f"layer.{quote(column.name)}"
        query = f"""SELECT {file.fid_sql(table)}, {cell} FROM {quote(table.name)} AS layer
            WHERE {cell} NOT NULL AND NOT ({test.sql.format(cell=cell)})"""
        subject = f"{show(column.name)} in {show(table.name)}"
        rule = f"the file's own constraint {show(constraint)} allows {test.wording}"
        for fid, value in file.connection.execute(query, test.parameters):
            yield warning(106, f"{subject} is {show(value)}, but {rule}", fid)


def _test(file: RawFile, source: str, constraint: object, column: Column) -> _Test | None:
    """The test of a constraint's values, or None if it is too malformed to say what it allows."""
    query = f"SELECT * FROM {source} WHERE constraint_name = ? ORDER BY value IS NULL LIMIT 1"
    found = file.connection.execute(query, (constraint,)).fetchone()
    if found is None:
        return None
    _, kind, value, low, high, low_inclusive, high_inclusive = found
    if folded(kind) == "enum" and value is not None:
        values = f"(SELECT value FROM {source} WHERE constraint_name = ?1 AND value NOT NULL)"
        # The values are text. A numeric column compares them as numbers; an untyped one needs the cast.
        sql = f"{{cell}} COLLATE BINARY IN {values} OR CAST({{cell}} AS TEXT) COLLATE BINARY IN {values}"
        return _Test(sql, (constraint,), "only the values that it lists")
    if folded(kind) == "glob" and isinstance(value, str):
        return _Test("{cell} GLOB ?", (value,), f"only the pattern {show(value)}")
    # The standard does not say how a range's numbers would stand for dates.
    if folded(kind) == "range" and "DATE" not in column.declared.upper():
        ends = ((">" if low_inclusive == 0 else ">=", low), ("<" if high_inclusive == 0 else "<=", high))
        bounds = {operator: bound for operator, bound in ends if isinstance(bound, int | float)}
        number = "CAST({cell} AS NUMERIC)"  # Equal to the cell only if that is, or spells, a number.
        sql = " AND ".join([f"{number} = {{cell}}", *(f"{number} {operator} ?" for operator in bounds)])
        wording = " and ".join(f"{operator} {bound}" for operator, bound in bounds.items())
        return _Test(sql, tuple(bounds.values()), f"only numbers {wording}") if bounds else None
    return None

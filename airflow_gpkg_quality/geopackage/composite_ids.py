"""The one text, such as `E07|12`, that stands for a business id of several columns.

Waivers store these texts, so the way in which they are made must never change.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from airflow_gpkg_quality.geopackage.values import Values

SEPARATOR = "|"


def composite_ids(columns: Sequence[Values]) -> Values:
    """Join the columns' values row by row. A row with a NULL in any of them has no id."""
    ids: list[str | None] = list(map(SEPARATOR.join, zip(*map(_parts, columns), strict=True)))
    for column in columns:
        for row in (~column.is_present).nonzero()[0].tolist():
            ids[row] = None
    return Values.of(ids)


def composite_id_sql(columns: Iterable[str]) -> str:
    """Give SQL for the same text, from the SQL of each column."""
    return f" || '{SEPARATOR}' || ".join(
        f"CASE typeof({one}) WHEN 'blob' THEN lower(hex({one})) "
        f"WHEN 'real' THEN iif({one} = CAST({one} AS INTEGER), CAST({one} AS INTEGER), quote({one})) "
        rf"ELSE replace(replace({one}, '\', '\\'), '{SEPARATOR}', '\{SEPARATOR}') END"
        for one in columns
    )


def _parts(column: Values) -> Iterable[str]:
    if column.kinds <= {int}:
        return map(str, column.stored)
    if column.kinds == {str} and not column.has_nulls:
        joined = "".join(column.stored)
        if SEPARATOR not in joined and "\\" not in joined:
            return column.stored
    return map(_part, column.stored)


def _part(value: object) -> str:
    """Exporters turn 7 into 7.0 and back. The escapes keep ('a|b', 'c') apart from ('a', 'b|c')."""
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).replace("\\", "\\\\").replace(SEPARATOR, f"\\{SEPARATOR}")

"""Compare what two layers declare. Another spelling of the same name or type is no change."""

from __future__ import annotations

from airflow_gpkg_quality.diff.model import SchemaChange
from airflow_gpkg_quality.geopackage.catalogue import Column, Layer
from airflow_gpkg_quality.geopackage.types import geometry_type


def is_retyped(old: Column, new: Column) -> bool:
    return (old.type or old.declared.upper()) != (new.type or new.declared.upper())


def attributes(layer: Layer) -> list[Column]:
    return [column for column in layer.columns if column.name != layer.fid_column]


def common_columns(old: Layer, new: Layer) -> list[tuple[Column, Column]]:
    """The attribute columns that both have, in any letter case and order."""
    pairs = [(old.column(column.name), column) for column in attributes(new)]
    return [(before, after) for before, after in pairs if before and before.name != old.fid_column]


def schema_changes(old: Layer, new: Layer) -> list[SchemaChange]:
    changes = [
        SchemaChange(subject="column", column=column.name, old=column.declared, new=None)
        for column in attributes(old)
        if not new.column(column.name)
    ]
    for column in attributes(new):
        before = old.column(column.name)
        if before is None or is_retyped(before, column):
            was = before.declared if before else None
            changes.append(SchemaChange(subject="column", column=column.name, old=was, new=column.declared))
    if old.data_type != new.data_type:
        changes.append(SchemaChange(subject="data_type", old=old.data_type, new=new.data_type))
    if _geometry(old) != _geometry(new):
        changes.append(SchemaChange(subject="geometry_type", old=_geometry(old), new=_geometry(new)))
    if old.crs != new.crs and not old.crs.same_as(new.crs):
        changes.append(SchemaChange(subject="crs", old=old.crs.label, new=new.crs.label))
    return changes


def _geometry(layer: Layer) -> str | None:
    if (column := layer.geometry) is None:
        return None
    flags = "".join(
        ("", f" {axis}", f" (optional {axis})")[flag] for axis, flag in (("Z", column.z), ("M", column.m))
    )
    return (geometry_type(column.type_name) or column.type_name) + flags

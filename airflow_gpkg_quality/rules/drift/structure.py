"""Rules about what a layer declares: its columns and its CRS."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from airflow_gpkg_quality.comparison.hashing import needs_its_type
from airflow_gpkg_quality.contract.drift import DriftSwitch
from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.geopackage.types import (
    GDAL_DATA_TYPES,
    column_type,
    geometry_type,
    is_hidden_by_gdal,
    is_kind_of,
    is_unknown_to_gdal,
)
from airflow_gpkg_quality.manifest import LayerManifest
from airflow_gpkg_quality.rules.base import Tally, Target
from airflow_gpkg_quality.rules.drift.base import HANDFUL, LayerDriftRule, Versions, crs_of
from airflow_gpkg_quality.rules.drift.nulls import null_share
from airflow_gpkg_quality.text import plural

# The share of the rows that a column may have filled, and still go with a warning.
_ALMOST_NOTHING = 0.01
# What writers call a key that only numbers the rows. One of another name may be the business id.
_ROW_NUMBERS = ("fid", "ogc_fid", "objectid", "oid", "gid")


def _meaning(declared: str) -> str:
    return column_type(declared) or " ".join(declared.partition("(")[0].upper().split())


def _is_hidden(name: str, declared: str, layer: LayerManifest) -> bool:
    return is_hidden_by_gdal(name, declared, has_geometry=layer.geometry_type is not None)


def _unless_almost_empty(message: str, column: str, before: LayerManifest) -> Finding:
    """Return a finding that only warns if the published column held almost nothing."""
    share = null_share(before, column)
    held = round((1 - (share or 0)) * before.count)
    if share is None or held > max(_ALMOST_NOTHING * before.count, min(HANDFUL, before.count / 10)):
        return Finding(message)
    return Finding(f"{message}; it held {plural(held, 'value')}", severity=Severity.WARNING)


def _keeps_its_numbers(column: str, old: str, new: str, versions: Versions) -> bool:
    """Return whether a column went between REAL and INTEGER, and no value was rounded on the way."""
    if {_meaning(old), _meaning(new)} != {"integer", "real"} or is_unknown_to_gdal(new):
        return False
    if (changes := versions.changes) is None or not (changes.old.has(column) and changes.new.has(column)):
        return False
    found = changes.column(column)
    return not needs_its_type(found.before[found.changed]).any()


class Schema(LayerDriftRule[DriftSwitch]):
    """No column was removed or retyped. An added column warns."""

    id = "drift.schema"
    setting_kind = DriftSwitch
    expectation = "The layer has the columns and types of the published file"

    def compare_layer(self, versions: Versions) -> Tally:
        now, before = versions.now, versions.before
        findings = [*self._columns(versions), *self._geometry(before, now), *self._data_type(before)]
        checked = len({name.casefold() for name in (*now.columns, *before.columns)})
        checked += bool(now.geometry_type or before.geometry_type)
        message = None if findings else "the columns are those of the published file"
        return Tally(checked, findings, message=message, absolute=True)

    def _columns(self, versions: Versions) -> Iterator[Finding]:
        before, now = versions.before, versions.now
        form: Any = before.profile.get("form", {})
        key, renamed = self.target.layer.fid_column, None
        for name, old in before.columns.items():
            new = named(now.columns, name)
            if new is None and key and name == form.get("fid") and name.casefold() in _ROW_NUMBERS:
                renamed = key
                yield Finding(f"the fid column is now {key}, and was {name}", severity=Severity.WARNING)
            elif new is None:
                yield _unless_almost_empty(f"column {name} was removed", name, before)
            elif _is_hidden(name, new, now) and not _is_hidden(name, old, before):
                yield Finding(f"column {name} was removed for GDAL, which hides one declared {new}")
            elif _meaning(new) != _meaning(old):
                message = f"column {name} changed from {old or 'no type'} to {new or 'no type'}"
                if _keeps_its_numbers(name, old, new, versions):
                    yield Finding(f"{message}, and no value suffered", severity=Severity.WARNING)
                else:
                    yield _unless_almost_empty(message, name, before)
            elif is_unknown_to_gdal(new) and not is_unknown_to_gdal(old) and _meaning(old) != "text":
                yield Finding(f"column {name} changed from {old} to {new}, which GDAL reads as text")
        if key and key.casefold() in _ROW_NUMBERS and form and form.get("fid") not in before.columns:
            renamed = key  # Any export gives a key to a table that had none.
        for name, new in now.columns.items():
            if named(before.columns, name) is None and name != renamed:
                yield Finding(f"column {name} ({new or 'no type'}) was added", severity=Severity.WARNING)

    def _data_type(self, before: LayerManifest) -> Iterator[Finding]:
        form: Any = before.profile.get("form", {})
        old, layer = form.get("data_type"), self.target.layer
        if old in GDAL_DATA_TYPES and layer.data_type not in GDAL_DATA_TYPES:
            yield Finding(f"the data_type is now {layer.data_type}, so GDAL no longer lists the layer")
        elif old == "features" != layer.data_type and layer.geometry:
            yield Finding(f"the data_type is now {layer.data_type}, so GDAL no longer shows the geometry")

    def _geometry(self, before: LayerManifest, now: LayerManifest) -> Iterator[Finding]:
        old, new = (
            one.geometry_type and (geometry_type(one.geometry_type) or one.geometry_type)
            for one in (before, now)
        )
        if old == new:
            return
        if not old or not new:
            severity = Severity.WARNING if new else None
            yield Finding(f"the geometry column was {'added' if new else 'removed'}", severity=severity)
            return
        # Exporters choose among these by the rows of the day, and readers take them in their stride.
        akin = is_kind_of(old, new) or is_kind_of(new, old) or f"Multi{old}" == new or f"Multi{new}" == old
        yield Finding(
            f"the geometry type changed from {old} to {new}", severity=Severity.WARNING if akin else None
        )


class CrsDrift(LayerDriftRule[DriftSwitch]):
    """The CRS means what the published one does."""

    id = "drift.crs"
    about_tiles = True
    setting_kind = DriftSwitch
    expectation = "The CRS is that of the published file"

    @classmethod
    def applies(cls, target: Target) -> bool:
        return target.layer.geometry is not None or target.layer.is_tiles

    def compare_layer(self, versions: Versions) -> Tally:
        if versions.same_crs:
            return Tally(1, message=f"the CRS is still {versions.now.crs}")
        message = f"the CRS changed from {crs_of(versions.before)} to {crs_of(versions.now)}"
        return Tally(1, [Finding(message)], absolute=True)

"""The functions that a contract's SQL has beyond those of every connection, and the units that they give."""

from __future__ import annotations

import re

from airflow_gpkg_quality.contract.model import Contract
from airflow_gpkg_quality.contract.sql import functions_in
from airflow_gpkg_quality.geopackage.connection import SqlFunction
from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.geopackage.package import Package

_IN_METRES = {
    "ST_Area": "ST_Area_m2",
    "ST_Length": "ST_Length_m",
    "ST_Perimeter": "ST_Length_m",
    "ST_Distance": "ST_Distance_m",
    "ST_DWithin": "ST_DWithin_m",
}


def add_functions(package: Package, contract: Contract) -> None:
    """Give a file's connections `REGEXP` and the `ST_` functions. The file's own views are read without."""
    package.add_functions([SqlFunction("REGEXP", 2, _matches)])
    # Importing GEOS and PROJ takes longer than checking a small file.
    if re.search(
        r"(?i)st_\w+(\s|\\[ntr])*\(", contract.model_dump_json(exclude_defaults=True, exclude={"waivers"})
    ):
        from airflow_gpkg_quality.spatial.sql_functions import spatial_functions

        package.add_functions(spatial_functions(package.catalogue.crs_by_id))


def _matches(pattern: str | None, value: object) -> bool | None:
    """Search a value for a pattern, as the `pattern` of a column does."""
    if pattern is None or value is None:
        return None
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return re.search(pattern, text) is not None


def note_on_units(query: str, crs: Crs) -> str:
    """Say in what unit a query's measures are, if that is not the metre. Otherwise return an empty text."""
    called = functions_in(query)
    planar = next((name for name in _IN_METRES if name.lower() in called), None)
    if planar is None or crs.proj is None or (unit := crs.proj.axis_info[0].unit_name) == "metre":
        return ""
    units = ("square " if planar == "ST_Area" else "") + (f"{unit}s".replace("foots", "feet"))
    return f" ({planar} is in {units} in {crs.label}; {_IN_METRES[planar]} is in metres)"

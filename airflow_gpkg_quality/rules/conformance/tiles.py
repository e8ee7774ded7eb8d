"""The structure of tile pyramids. Images are never read."""

import math
from collections.abc import Iterator
from itertools import pairwise

from airflow_gpkg_quality.findings import show
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.schema import Row, Table, folded
from airflow_gpkg_quality.geopackage.types import RASTER_DATA_TYPES, TILE_KEY
from airflow_gpkg_quality.rules.conformance.core import srs_reference
from airflow_gpkg_quality.rules.conformance.raw_file import RawFile
from airflow_gpkg_quality.rules.conformance.violation import Violation, error, warning

_BOUNDS = ("min_x", "min_y", "max_x", "max_y")
_SIZES = {
    "matrix_width": 47,
    "matrix_height": 48,
    "tile_width": 49,
    "tile_height": 50,
    "pixel_x_size": 51,
    "pixel_y_size": 52,
}
_AXES = {"x": ("matrix_width", "tile_width"), "y": ("matrix_height", "tile_height")}
# Writers round pixel sizes, some to a handful of digits.
_RELATIVE_TOLERANCE = 1e-3


def matrix_owners(file: RawFile) -> Iterator[Violation]:
    for requirement, source in ((39, "gpkg_tile_matrix_set"), (43, "gpkg_tile_matrix")):
        for rows in file.by_table(source).values():
            name = rows[0]["table_name"]
            if not file.is_unlisted(name):
                continue
            if requirement == 39 and file.has_columns(name, *TILE_KEY):
                yield error(34, f"the tile table {show(name)} has no row in gpkg_contents")
            else:
                yield warning(requirement, f"{show(name)} is in {source} but not in gpkg_contents")


def pyramids(file: RawFile) -> Iterator[Violation]:
    matrix_sets = file.by_table("gpkg_tile_matrix_set", "srs_id", *_BOUNDS)
    matrices = file.by_table("gpkg_tile_matrix", "zoom_level", *_SIZES)
    for table in file.layers(*RASTER_DATA_TYPES):
        name, key = table.name, folded(table.name)
        for column in (*TILE_KEY, "tile_data"):
            if column not in table.columns:
                yield error(54, f"the tile table {show(name)} has no column {column}")
        levels = []
        for level in matrices.get(key, []):
            violations = list(_level_values(name, level))
            yield from violations
            if not violations:
                levels.append(level)
        levels.sort(key=lambda level: level["zoom_level"])
        yield from _level_steps(file, name, levels)
        if key in matrix_sets:
            yield from _matrix_set(file, name, matrix_sets[key][0], levels)
        elif file.has_columns("gpkg_tile_matrix_set", "table_name", "srs_id", *_BOUNDS):
            yield error(40, f"the tile table {show(name)} has no row in gpkg_tile_matrix_set")


def _is_number(cell: object) -> bool:
    return isinstance(cell, int | float) and math.isfinite(cell)


def _level_values(name: str, level: Row) -> Iterator[Violation]:
    where = f"zoom level {show(level['zoom_level'])} of {show(name)}"
    if not _is_number(level["zoom_level"]) or level["zoom_level"] < 0:
        yield warning(46, f"{where} is not a number from 0 up")
    for column, requirement in _SIZES.items():
        if not _is_number(level[column]) or level[column] <= 0:
            yield error(requirement, f"{column} at {where} is {show(level[column])}, not above 0")


def _level_steps(file: RawFile, name: str, levels: list[Row]) -> Iterator[Violation]:
    free_steps = ("gpkg_zoom_other", folded(name), "tile_data") in file.registered
    for coarse, fine in pairwise(levels):
        factors = [coarse[size] / fine[size] for size in ("pixel_x_size", "pixel_y_size")]
        step = f"from zoom level {coarse['zoom_level']} to {fine['zoom_level']} of {show(name)}"
        halved = all(math.isclose(factor, 2, rel_tol=_RELATIVE_TOLERANCE) for factor in factors)
        if min(factors) <= 1:
            yield warning(53, f"the pixel size does not shrink {step}")
        elif fine["zoom_level"] == coarse["zoom_level"] + 1 and not halved and not free_steps:
            yield warning(35, f"the pixel size does not halve {step}, and gpkg_zoom_other is not registered")


def _matrix_set(file: RawFile, name: str, matrix_set: Row, levels: list[Row]) -> Iterator[Violation]:
    srs_id = matrix_set["srs_id"]
    yield from srs_reference(file, 41, "gpkg_tile_matrix_set", name, srs_id, in_use=True)
    listed = file.contents[folded(name)].get("srs_id", srs_id)
    if listed != srs_id:
        found = f"{show(name)} has the srs_id {show(srs_id)} in gpkg_tile_matrix_set"
        yield warning(147, f"{found} but {show(listed)} in gpkg_contents")
    for axis, (tiles, pixels) in _AXES.items():
        low, high = matrix_set[f"min_{axis}"], matrix_set[f"max_{axis}"]
        if not (_is_number(low) and _is_number(high) and low < high):
            found = f"the tile matrix set of {show(name)} runs from {show(low)} to {show(high)} in {axis}"
            yield error(144, f"{found}, so its tiles cannot be placed")
            continue
        for level in levels:
            span = level[tiles] * level[pixels] * level[f"pixel_{axis}_size"]
            if not math.isclose(span, high - low, rel_tol=_RELATIVE_TOLERANCE):
                found = f"zoom level {level['zoom_level']} of {show(name)} spans {span:g} in {axis}"
                yield warning(45, f"{found}, but its tile matrix set spans {high - low:g}")


def tile_positions(file: RawFile) -> Iterator[Violation]:
    """Find the tiles that lie outside the declared matrices, which readers never show."""
    if not file.has_columns("gpkg_tile_matrix", "table_name", "zoom_level", *_SIZES):
        return
    matrices = file.by_table("gpkg_tile_matrix")
    for table in file.layers(*RASTER_DATA_TYPES):
        if file.can_scan(table) and file.has_columns(table.name, *TILE_KEY):
            levels = {row["zoom_level"]: row for row in matrices.get(folded(table.name), [])}
            yield from _stray_tiles(file, table, levels)


def _stray_tiles(file: RawFile, table: Table, levels: dict[object, Row]) -> Iterator[Violation]:
    name, source = table.name, quote(table.name)
    numbers = [zoom for zoom in levels if isinstance(zoom, int)]
    # Both queries are answered from the table's UNIQUE index alone.
    for zoom, tiles in file.connection.execute(f"SELECT zoom_level, count(*) FROM {source} GROUP BY 1"):
        where = f"zoom level {show(zoom)} of {show(name)}"
        if zoom not in levels:
            beyond = numbers and isinstance(zoom, int) and not min(numbers) <= zoom <= max(numbers)
            yield error(55 if beyond else 44, f"{where} has {tiles:,} tiles but no row in gpkg_tile_matrix")
            continue
        for requirement, column, size in (
            (56, "tile_column", "matrix_width"),
            (57, "tile_row", "matrix_height"),
        ):
            limit = levels[zoom][size]
            if not _is_number(limit) or limit <= 0:
                continue
            query = f"""SELECT {file.fid_sql(table)} FROM {source}
                WHERE zoom_level = ? AND ({column} BETWEEN 0 AND ?) IS NOT 1"""
            for (fid,) in file.connection.execute(query, (zoom, limit - 1)):
                yield error(requirement, f"a {column} at {where} is outside 0 to {limit - 1}", fid)

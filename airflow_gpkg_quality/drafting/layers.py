"""One layer's part of a draft."""

from __future__ import annotations

from datetime import datetime

import numpy as np

from airflow_gpkg_quality.contract.geometry import UNDEFINED_CRS
from airflow_gpkg_quality.drafting.columns import ENOUGH_ROWS, MANY_ROWS, draft_column
from airflow_gpkg_quality.drafting.entries import Entry, rounded
from airflow_gpkg_quality.drafting.ids import choose_id_column
from airflow_gpkg_quality.drafting.observations import ColumnFacts, GeometryFacts, LayerFacts
from airflow_gpkg_quality.geopackage.crs import Crs, crs_from_text
from airflow_gpkg_quality.geopackage.types import geometry_type, is_kind_of

_TWINS = (("LineString", "MultiLineString"), ("Polygon", "MultiPolygon"))


def draft_layer(seen: list[LayerFacts], *, optional: bool, now: datetime) -> Entry:
    """Draft a layer's keys from `seen`, which has its facts from each delivery that has the layer."""
    entry = Entry()
    keys = entry.children
    if optional:
        keys["required"] = Entry(False, comments=["Some of the deliveries lack this layer."])
    crs, geometry = seen[0].layer.crs, GeometryFacts()
    spatial = all(facts.layer.geometry for facts in seen)
    one_crs = all(facts.layer.crs.same_as(crs) for facts in seen)
    if spatial:
        for facts in seen:
            geometry.merge(facts.geometry)
        keys["crs"] = _crs(crs)
        if not one_crs:
            labels = ", ".join(facts.layer.crs.label for facts in seen)
            keys["crs"].comments, keys["crs"].proposed = [f"The deliveries disagree: {labels}."], True
        keys |= _geometry_type(seen, geometry)
    counts = [facts.rows for facts in seen]
    if fewest := min(counts):
        floor = rounded(fewest / 2, fewest / 2, up=False) if fewest >= ENOUGH_ROWS else 1
        keys["feature_count"] = Entry([floor, None])
        if fewest < max(counts) / 2:
            keys["feature_count"].comments.append(
                f"The deliveries have from {fewest:,} to {max(counts):,} rows."
            )
    else:
        entry.comments.append("This layer was empty. If it should not be, add feature_count: [1, null].")

    columns: dict[str, list[ColumnFacts]] = {}
    spellings: dict[str, str] = {}
    for facts in seen:
        for name, column in facts.columns.items():
            columns.setdefault(spellings.setdefault(name.casefold(), name), []).append(column)
    if id_column := choose_id_column(columns, len(seen)):
        keys["id_column"] = Entry(id_column)
    if spatial and crs.proj and fewest >= ENOUGH_ROWS and (layer_class := _class(seen, geometry)):
        keys["class"] = Entry(layer_class)
    if columns:
        keys["columns"] = Entry(
            children={
                name: draft_column(found, is_id=name == id_column, optional=len(found) < len(seen), now=now)
                for name, found in columns.items()
            }
        )
    if spatial and geometry.types:
        keys["geometry"] = Entry(children={"dimensions": _dimensions(geometry)})
        if fewest >= MANY_ROWS and not geometry.absent:
            keys["geometry"].children["present"] = Entry(True)
        if one_crs and geometry.extent:
            keys["geometry"].children["extent"] = _extent(geometry, geometry.extent, crs)
    return entry


def _crs(crs: Crs) -> Entry:
    if crs.proj is None:
        return Entry(UNDEFINED_CRS, comments=["The layer has no CRS. If it should have one, name it here."])
    if crs_from_text(crs.label).code:
        return Entry(crs.label)
    return Entry(" ".join(str(crs.wkt).split()), comments=[f"{crs.label} has no code, so this is its WKT."])


def _geometry_type(seen: list[LayerFacts], geometry: GeometryFacts) -> dict[str, Entry]:
    written = (facts.layer.geometry.type_name for facts in seen if facts.layer.geometry)
    declared = list(dict.fromkeys(map(geometry_type, written)))
    if None in declared:
        return {}
    others = [name for name in geometry.types if not any(is_kind_of(name, str(kind)) for kind in declared)]
    # A writer goes from the single type to the multipart one, or back, by the rows of the day.
    twins = [twin for pair in _TWINS if {*pair} & {*declared} for twin in pair]
    names = [*dict.fromkeys([*declared, *others, *twins])]
    comments = [
        f"{geometry.types[name]:,} rows are {name}, in a layer declared as {declared[0]}." for name in others
    ]
    return {"geometry_type": Entry(names[0] if len(names) == 1 else names, comments=comments)}


def _class(seen: list[LayerFacts], geometry: GeometryFacts) -> str | None:
    """Guess the layer's topology class from its geometry type and how many vertices features share."""
    families = {name.removeprefix("Multi") for name in geometry.types}
    shared = min(facts.geometry.shared_corners for facts in seen)
    connected = shared > 0.6
    if families == {"Polygon"}:
        # Districts with long coasts share few of their vertices, but they fill their extent.
        west, south, east, north = seen[0].geometry.extent or (0, 0, 0, 0)
        filling = shared > 0.1 and seen[0].geometry.area > 0.35 * (east - west) * (north - south)
        return "partition" if connected or filling else "footprints"
    if families == {"LineString"}:
        return "network" if connected else None
    return "points" if families == {"Point"} else None


def _dimensions(geometry: GeometryFacts) -> Entry:
    usual = Entry(geometry.dimensions.most_common(1)[0][0])
    if len(geometry.dimensions) > 1:
        mixture = ", ".join(f"{count:,} {name}" for name, count in geometry.dimensions.most_common())
        usual.comments, usual.proposed = [f"The rows are mixed: {mixture}."], True
    return usual


def _extent(geometry: GeometryFacts, box: list[float], crs: Crs) -> Entry:
    in_degrees = bool(crs.proj and crs.proj.is_geographic)
    side = max(box[2] - box[0], box[3] - box[1])
    if side > 1e12:
        return Entry(box, comments=["Some coordinates are too large for any map."], proposed=True)
    few = geometry.types.total() < ENOUGH_ROWS
    least = (0.5 if few else 0.01) if in_degrees else (50_000 if few else 1000)
    room = max(side * (2 if few else 1), least)
    padded = [
        rounded(end + (room if up else -room), room, up=up)
        for end, up in zip(box, (False, False, True, True), strict=True)
    ]
    if in_degrees:
        world = (min(-180, box[0]), min(-90, box[1]), max(180, box[2]), max(90, box[3]))
        padded = [*map(max, padded[:2], world[:2]), *map(min, padded[2:], world[2:])]
    entry = Entry(padded)
    low, high = np.percentile(np.concatenate(geometry.centres), [5, 95], axis=0)
    if not few and side > 10 * (high - low).max():
        entry.comments.append("A few features lie far from the rest, and this extent lets them pass.")
    return entry

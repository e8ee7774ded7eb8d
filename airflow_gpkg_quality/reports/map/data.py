"""The stored form of the map, which one task writes and another puts into the page."""

from __future__ import annotations

from typing import Literal, NamedTuple

from airflow_gpkg_quality.manifest import Stored

MAP_FILE = "map.json"

# Rings, each of them its kind, its first vertex and then the steps to the others, in the layer's `unit`.
Sketch = list[list[int]]


class Mark(NamedTuple):
    """One finding. Ids are text, because a browser rounds integers above 2^53."""

    fid: str | None
    id: str | None
    message: str
    at: tuple[float, float] | None
    waiver: str | None = None
    sketch: Sketch | None = None


class MapLayer(Stored):
    name: str
    crs: str
    unit: float
    # How much narrower than tall a step is on the ground, and its height in metres if that is known.
    aspect: float = 1
    metres: float | None = None
    # Either the features themselves, or the area that a sample of them covers.
    outline: list[Sketch] = []
    is_footprint: bool = False
    # What is around the first findings, where the outline is a footprint or simplified.
    neighbours: list[Sketch] = []
    note: str = ""


class MapData(Stored):
    format: Literal[1] = 1
    layers: list[MapLayer] = []
    # Some of each record's findings, by `Record.key`, starting with its examples.
    marks: dict[str, list[Mark]] = {}
    # How many `findings.gpkg` has of each. After a step these are fewer than the record counts.
    totals: dict[str, int] | None = None
    note: str = ""


def inert_json(text: str) -> str:
    """JSON that cannot end the script element which holds it."""
    return text.replace("<", "\\u003c")

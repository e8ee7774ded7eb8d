"""Encode the outline of a waived defect as text, so that the defect cannot move unseen within its box.

Outlines are stored in users' contracts, so those that were written must always be read. One is the base64 of
zlib of the JSON `[decimals, polygons]`, in which a ring is its steps in x and y, in units of the last
decimal.
"""

from __future__ import annotations

import base64
import json
import zlib

import numpy as np
import shapely

from airflow_gpkg_quality.errors import ContractError

# About a millimetre, in degrees and in metres or feet.
_DECIMALS_OF_DEGREES, _DECIMALS = 8, 3
_MOST_BYTES = 256 * 1024 * 1024


def _polygons(wkb: bytes) -> list[shapely.Polygon]:
    parts = shapely.get_parts(shapely.get_parts(shapely.get_parts(shapely.from_wkb(wkb))))
    return [part for part in parts if isinstance(part, shapely.Polygon) and not part.is_empty]


def outline_of(wkb: bytes) -> str | None:
    """Encode the outline of the polygons in some WKB. It is None if there are none or they fill their box."""
    areas = shapely.MultiPolygon(_polygons(wkb))
    if areas.is_empty or areas.area >= areas.envelope.area * (1 - 1e-12):
        return None
    decimals = _DECIMALS_OF_DEGREES if max(map(abs, areas.bounds)) <= 360 else _DECIMALS

    def steps(ring: shapely.LinearRing) -> object:
        units = np.rint(shapely.get_coordinates(ring) * 10**decimals).astype(np.int64)
        return np.diff(units, axis=0, prepend=0).ravel().tolist()

    polygons = [[*map(steps, shapely.get_rings(one))] for one in areas.normalize().geoms]
    text = json.dumps([decimals, polygons], separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode())).decode()


def area_in(outline: str, slack: float) -> shapely.Geometry:
    """What an outline encloses, widened by `slack` or by what rounding may have cost it."""
    try:
        text = zlib.decompressobj().decompress(base64.b64decode(outline), _MOST_BYTES)
        decimals, polygons = json.loads(text)
        rings = [
            [np.reshape(ring, (-1, 2)).cumsum(axis=0) / 10.0**decimals for ring in one] for one in polygons
        ]
        areas = shapely.MultiPolygon([shapely.Polygon(shell, holes) for shell, *holes in rings])
    except (ValueError, TypeError, OverflowError, zlib.error) as error:
        raise ContractError(f"a waiver's outline {outline[:20]!r} is damaged; draft it again") from error
    return shapely.make_valid(areas).buffer(max(slack, 2 * 10.0**-decimals))


def keeps_within(wkb: bytes | None, outline: str, slack: float) -> bool:
    if wkb is None or outline_of(wkb) == outline:
        return True
    return bool(shapely.covers(area_in(outline, slack), _polygons(wkb)).all())

"""How far something moved, in metres if the layer's units are known."""

from __future__ import annotations

import math

import numpy as np

from airflow_gpkg_quality.geopackage.crs import EARTH_RADIUS_M, Crs
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats
from airflow_gpkg_quality.manifest import Extent
from airflow_gpkg_quality.rules.drift.bands import figure

# With unknown units, a move counts from this share of the layer's width.
_SHARE_OF_WIDTH = 0.001
# Moves this close to the typical one, as a share of it, are one shift.
_ALIKE = 0.1
_DIRECTIONS = ("east", "north-east", "north", "north-west", "west", "south-west", "south", "south-east")


class LayerScale:
    """One scale for the whole layer, taken at its middle: close enough to tell a move from an edit."""

    def __init__(self, crs: Crs, extent: Extent) -> None:
        proj = crs.proj
        self._known = proj is not None and (proj.is_geographic or proj.is_projected)
        self._x = self._y = proj.axis_info[0].unit_conversion_factor if proj and self._known else 1.0
        # The x at which a layer in degrees comes round again.
        self.full_turn = math.inf
        if proj and proj.is_geographic:
            self.full_turn = math.tau / self._x
            latitude = np.clip((extent[1] / 2 + extent[3] / 2) * self._y, -math.pi / 2, math.pi / 2)
            self._y *= EARTH_RADIUS_M
            self._x = self._y * math.cos(latitude)
        self.width = max(self.length(extent[2] - extent[0], 0), self.length(0, extent[3] - extent[1]))

    def length(self, dx: float, dy: float) -> float:
        return math.hypot(dx * self._x, dy * self._y)

    def lengths(self, dx: Floats, dy: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.hypot(dx * self._x, dy * self._y)

    def common_move(self, dx: Floats, dy: Floats) -> tuple[tuple[float, float], Bools]:
        """Return the typical one of some moves, and which of them are so like it that they are one shift."""
        x, y = float(np.median(dx)), float(np.median(dy))
        return (x, y), self.lengths(dx - x, dy - y) <= _ALIKE * self.length(x, y)

    def least_move(self, metres: float) -> float:
        return metres if self._known else _SHARE_OF_WIDTH * self.width

    def in_words(self, length: float) -> str:
        if self._known and length >= 10_000:
            return f"{figure(length / 1000)} km"
        return f"{figure(length)} {'m' if self._known else 'units'}"

    def describe(self, dx: float, dy: float) -> str:
        eighths = round(4 * math.atan2(dy * self._y, dx * self._x) / math.pi)
        return f"{self.in_words(self.length(dx, dy))} {_DIRECTIONS[eighths % 8]}"

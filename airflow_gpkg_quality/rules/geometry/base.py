"""What the geometry rules have in common."""

from collections.abc import Iterable

import numpy as np

from airflow_gpkg_quality.geopackage.catalogue import GeometryColumn
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.rules.base import Rule

# Chords 4 degrees apart stray from their arc by 0.06% of its radius.
_CHORD_SLACK = 1e-3


class GeometryRule(Rule):
    """A rule about each layer with geometry. Its id is also its key in the layer's contract."""

    level = "geometry"
    unit = "geometries"

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.contract_key = vars(cls).get("contract_key", getattr(cls, "id", None))

    @property
    def declared(self) -> GeometryColumn:
        return self.target.layer.geometry or GeometryColumn("")


def chord_slack(geometries: Geometries) -> Floats:
    """How far each row's bounds may be off because its curves were linearised; 0 without curves."""
    bounds = geometries.bounds
    with np.errstate(all="ignore"):
        return np.where(geometries.curved, _CHORD_SLACK * (bounds[:, 2:] - bounds[:, :2]).max(axis=1), 0.0)


def show_box(box: Iterable[float]) -> str:
    return "[{:.10g}, {:.10g}, {:.10g}, {:.10g}]".format(*box)


class PackedFids:
    """Fids stored as their differences, to save memory during a scan. Consecutive ones take no room."""

    def __init__(self, fids: Ints) -> None:
        self._first, self._count = fids[:1].copy(), len(fids)
        steps = np.diff(fids).view(np.uint64)  # a step back wraps round, and wraps again when it is added
        self._steps = None if (steps == 1).all() else steps.astype(np.min_scalar_type(steps.max()))

    def unpack(self) -> Ints:
        if self._steps is None:
            return self._first + np.arange(self._count)
        return np.concatenate([self._first, self._steps.astype(np.int64)]).cumsum()

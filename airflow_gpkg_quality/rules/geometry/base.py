"""What the geometry rules have in common."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from airflow_gpkg_quality.contract.setting import each_of
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.catalogue import GeometryColumn
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.rules.base import RowRule, Rule, Tally, Target
from airflow_gpkg_quality.rules.base.repeated import with_distinct_ids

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


class OptionalRule(GeometryRule, RowRule):
    """A rule about each geometry that runs only if the contract states it, which it may do several times."""

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        settings = each_of(getattr(target.layer_contract.geometry, cls.id.partition(".")[2]))
        return with_distinct_ids(cls(target, setting) for setting in settings if not setting.is_off)

    def tally(
        self, batch: Batch, rows: Ints, messages: str | Iterable[str], at: Floats | None = None
    ) -> Tally:
        return Tally(int(np.count_nonzero(batch.geometries.present)), batch.findings(rows, messages, at=at))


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

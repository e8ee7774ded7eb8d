"""Whether a layer has the kind of geometry that a topology rule looks at."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Geometries, Kind
from airflow_gpkg_quality.rules.base import Aggregator, CannotJudge, Scan

_NAMES = {Kind.POINT: "points", Kind.LINE: "lines", Kind.SHELL: "polygons"}
_DECLARED = {
    "POINT": "points",
    **dict.fromkeys(("LINESTRING", "CURVE", "CIRCULARSTRING", "COMPOUNDCURVE"), "lines"),
    **dict.fromkeys(("POLYGON", "SURFACE", "CURVEPOLYGON"), "polygons"),
}


def kinds_in(geometries: Geometries) -> set[str]:
    counts = np.bincount(geometries.vertices.kinds, minlength=len(Kind))
    return {name for kind, name in _NAMES.items() if counts[kind]}


def require_kind(subject: str, needed: Collection[str], present: Collection[str]) -> None:
    """Raises `CannotJudge` if there is geometry, and none of it is of a kind that is needed."""
    if present and not set(needed) & set(present):
        raise CannotJudge(
            f"{subject} is for {' or '.join(needed)}, and there are only {' and '.join(sorted(present))}; "
            "choose a class or rules that suit the layer"
        )


class KindsAggregator(Aggregator[set[str], set[str]]):
    """Finds the kinds of geometry in the chosen rows or, if they have none, the declared kind."""

    def __init__(self, where: str | None) -> None:
        self.where = where
        # What each rule that shares this aggregator needs.
        self.needs: list[Collection[str]] = []

    def measure(self, batch: Batch) -> set[str]:
        return kinds_in(batch.geometries)

    def merge(self, partials: list[set[str]], scan: Scan) -> set[str]:
        target, kinds = scan.target, set[str]().union(*partials)
        if target.scope != "full":
            # A sample, or the changed rows, may happen to lack a kind that the layer has.
            batches = target.batches(where=[self.where])
            while any(kinds.isdisjoint(need) for need in self.needs) and (batch := next(batches, None)):
                kinds |= self.measure(batch)
        declared = target.layer.geometry.type_name.upper() if target.layer.geometry else ""
        return kinds or {kind for name, kind in _DECLARED.items() if name == declared.removeprefix("MULTI")}

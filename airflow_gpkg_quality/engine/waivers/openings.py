"""Waived gaps that have opened to the outside.

Such a gap is no hole any more, so no rule finds it, though features were lost to open it. Only its waiver
still knows that the area was enclosed.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import shapely

from airflow_gpkg_quality.contract.waivers import WaivedFinding
from airflow_gpkg_quality.engine.waivers.matching import SAME_POSITION_M, geometries_of
from airflow_gpkg_quality.engine.waivers.outlines import area_in
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.geometry.arrays import Shapes
from airflow_gpkg_quality.rules.base import Rule
from airflow_gpkg_quality.spatial.scale import MetricScale

_OPENED = "a waived gap has opened to the outside; if that is right, remove its waiver"


def opened_gaps(
    rule: Rule, subjects: Sequence[WaivedFinding], gaps: Iterable[Finding], tolerance_m: float
) -> Iterator[Finding]:
    """Find the waived gaps whose point is in no gap and no feature, though features still lie around it."""
    subjects = [one for one in subjects if one.at and one.size is not None]
    if not subjects:
        return
    x, y = np.array([one.at for one in subjects]).T
    scale, points = MetricScale(rule.target.layer.crs.proj), shapely.points(x, y)
    metre = 1 / scale.at(x, y).least * np.ones(len(x)) if scale.known else np.ones(len(x))
    # A gap that has become narrower than the tolerance has closed.
    reach = max(tolerance_m, SAME_POSITION_M) * metre
    met = shapely.STRtree(geometries_of([*gaps])).query(points, "dwithin", reach)[0]
    idle = np.setdiff1d(np.arange(len(subjects)), met).tolist()
    if not idle:
        return
    surroundings = np.array([_surroundings(subjects[one], reach[one], metre[one]) for one in idle])
    for one, around in zip(idle, _features_at(rule, surroundings), strict=True):
        # With none around it, the waiver is for a place that this delivery does not hold.
        if not around or shapely.dwithin(around, points[one], reach[one]).any():
            continue
        if subjects[one].within or shapely.GeometryCollection(around).convex_hull.contains(points[one]):
            yield Finding(_OPENED, at=subjects[one].at)


def _surroundings(subject: WaivedFinding, reach: float, metre: float) -> shapely.Geometry:
    """The area that the gap took up, as nearly as its waiver tells."""
    if subject.outline:
        return area_in(subject.outline, reach)
    if subject.within:
        return shapely.box(*subject.within).buffer(reach)
    return shapely.Point(subject.at).buffer(reach + math.sqrt(subject.size or 0) * metre)


def _features_at(rule: Rule, surroundings: Shapes) -> list[list[shapely.Geometry]]:
    found: list[list[shapely.Geometry]] = [[] for _ in surroundings]
    tree = shapely.STRtree(surroundings)
    shapely.prepare(surroundings)
    for batch in rule.target.batches(where=[rule.options.where]):
        shapes = batch.geometries.shapes
        for row, near in tree.query(shapes).T.tolist():
            if surroundings[near].intersects(shapes[row]):
                found[near].append(shapes[row])
    return found

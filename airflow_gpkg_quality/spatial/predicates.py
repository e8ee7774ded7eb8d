"""Whether a feature is within, meets or enters a shape, exactly or give or take some metres on the ground."""

from __future__ import annotations

from enum import Enum, auto

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.spatial.scale import LocalScale, MetricScale

_MOST_VERTICES_TRIED = 500
_ARC_STEPS = 16


class Test(Enum):
    COVERED = auto()  # No part of it is outside.
    WITHIN = auto()  # Nor does it lie only on the outline. Takes no tolerance.
    MEETS = auto()  # They share a point.
    ENTERS = auto()  # They do more than touch.


class Predicates:
    """Tests features against `shapes`. Each feature comes with the position of its shape in `theirs`."""

    def __init__(self, shapes: Shapes, scale: MetricScale) -> None:
        self._shapes, self._scale = shapes, scale
        self._outlines = np.full(len(shapes), None, dtype=object)

    def exactly(self, test: Test, features: Shapes, theirs: Ints) -> Bools:
        shapes = self._shapes[theirs]
        predicate = {Test.COVERED: shapely.covers, Test.WITHIN: shapely.contains}.get(
            test, shapely.intersects
        )
        passed: Bools = predicate(shapes, features)
        if test is Test.ENTERS:
            passed[passed] = ~shapely.touches(shapes[passed], features[passed])
        return passed

    def tolerantly(self, test: Test, features: Shapes, theirs: Ints, metres: float) -> Bools:
        """Tests again, with a tolerance, the pairs that failed `exactly` or, with `ENTERS`, passed it."""
        local, shapes = self._scale.at_shapes(features), self._shapes[theirs]
        reach = metres / local.least
        if test is Test.MEETS:
            passed: Bools = shapely.dwithin(shapes, features, metres / local.most)
            settled = passed | ~shapely.dwithin(shapes, features, reach)
        elif test is Test.ENTERS:
            passed = self._has_deep_vertex(features, theirs, reach, inside=True)
            # Between lines and points there is no depth to forgive.
            passed |= (shapely.get_dimensions(features) < 2) & (shapely.get_dimensions(shapes) < 2)
            settled = passed
        else:
            passed = np.zeros(len(features), dtype=bool)
            settled = self._has_deep_vertex(features, theirs, reach, inside=False)
        rest = np.flatnonzero(~settled)
        if len(rest):
            ours, near = _in_metres(features[rest], shapes[rest], local.select(rest), reach[rest])
            passed[rest] = _give_or_take(test, ours, near, metres)
        return passed

    def _has_deep_vertex(self, features: Shapes, theirs: Ints, reach: Floats, *, inside: bool) -> Bools:
        """Which features have a vertex far on the wrong side. This costs a hundredth of a buffer."""
        shapes = self._shapes[theirs]
        tried = shapely.get_num_coordinates(features) <= _MOST_VERTICES_TRIED
        if inside:
            tried &= np.isin(shapely.get_type_id(shapes), (3, 6))
        xy, pairs = shapely.get_coordinates(np.where(tried, features, np.array(None)), return_index=True)
        wrong = np.flatnonzero(shapely.intersects_xy(shapes[pairs], *xy.T) == inside)
        pairs, firsts, counts = np.unique(pairs[wrong], return_index=True, return_counts=True)
        edges = self._outlines_of(theirs[pairs]) if inside else shapes[pairs]
        points = shapely.points(xy[wrong[firsts + counts // 2]])
        deep = np.zeros(len(features), dtype=bool)
        deep[pairs] = ~shapely.dwithin(edges, points, reach[pairs])
        return deep

    def _outlines_of(self, theirs: Ints) -> Shapes:
        new = np.unique(theirs[shapely.is_missing(self._outlines[theirs])])
        self._outlines[new] = shapely.boundary(self._shapes[new])
        shapely.prepare(self._outlines[new])
        return self._outlines[theirs]


def _in_metres(features: Shapes, shapes: Shapes, local: LocalScale, reach: Floats) -> tuple[Shapes, Shapes]:
    """Each feature, and the part of its shape around it, redrawn in metres."""
    windows = shapely.bounds(features) + reach[:, None] * [-3, -3, 3, 3]

    def redrawn(drawn: Shapes) -> Shapes:
        xy, pairs = shapely.get_coordinates(drawn, return_index=True)
        metres = local.select(pairs).metres(*(xy - windows[pairs, :2]).T)
        result: Shapes = shapely.set_coordinates(drawn, np.column_stack(metres))
        return result

    return redrawn(shapely.force_2d(features)), redrawn(shapely.intersection(shapes, shapely.box(*windows.T)))


def _give_or_take(test: Test, features: Shapes, shapes: Shapes, metres: float) -> Bools:
    passed: Bools
    if test is Test.MEETS:
        passed = shapely.dwithin(shapes, features, metres)
    elif test is Test.ENTERS:
        # Either way round, since a line, or a shape narrower than the tolerance, shrinks to nothing.
        passed = shapely.intersects(shapely.buffer(shapes, -metres, quad_segs=_ARC_STEPS), features)
        passed |= shapely.intersects(shapely.buffer(features, -metres, quad_segs=_ARC_STEPS), shapes)
    else:
        passed = shapely.covers(shapely.buffer(shapes, metres, quad_segs=_ARC_STEPS), features)
    return passed

"""Where the features lie, against the contract, the CRS and `gpkg_contents`."""

from collections import Counter

import numpy as np

from airflow_gpkg_quality.contract.setting import Options
from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats
from airflow_gpkg_quality.rules.base import (
    Aggregator,
    NotApplicable,
    RowRule,
    Sample,
    Scan,
    Tally,
    Target,
    WaivedBy,
)
from airflow_gpkg_quality.rules.geometry.base import GeometryRule, chord_slack, show_box
from airflow_gpkg_quality.spatial import crs_area
from airflow_gpkg_quality.spatial.crs_area import Box

# As a share of the largest coordinate: writers round the declared extent to as few as six digits.
_DECLARED_ROUNDING = 1e-5
_CAUSES = (crs_area.SWAPPED, crs_area.DEGREES_AS_METRES, crs_area.METRES_AS_DEGREES)
# The share of its rows that makes a layer swapped as a whole. A few strays, at (0, 0) say, do not hide that.
_WHOLE_LAYER = 0.9
_SAMPLES_A_BATCH = 64


def outside(geometries: Geometries, box: Box) -> Bools:
    """Rows with a vertex outside the box, which may cross the antimeridian. Rows without vertices are not."""
    found = geometries.present & ~crs_area.within(geometries.bounds, box)
    if box[0] > box[2] and found.any():
        # A feature on both sides of the antimeridian has bounds that span the world.
        vertices = geometries.vertices
        strays = ~crs_area.within(np.array([vertices.x, vertices.y] * 2).T, box)
        found[:] = False
        found[vertices.rows.repeat(vertices.counts)[strays]] = True
    return found


class _LayerExtent:
    """The bounds of all finite coordinates in some rows."""

    def __init__(self, bounds: Floats, rows: int, slack: float, samples: Floats) -> None:
        self.rows, self.slack = rows, slack
        # The bounds of a few of the rows, which tell whether the layer is worth reading again.
        self.samples = samples
        low, high = bounds[:, :2].min(axis=0, initial=np.inf), bounds[:, 2:].max(axis=0, initial=-np.inf)
        self.bounds: Floats = np.concatenate([low, high])


class _ExtentAggregator(Aggregator[_LayerExtent, _LayerExtent]):
    def measure(self, batch: Batch) -> _LayerExtent:
        geometries = batch.geometries
        finite = np.isfinite(geometries.bounds).all(axis=1)
        slack = chord_slack(geometries).max(initial=0, where=finite) if geometries.curved.any() else 0
        bounds = geometries.bounds if finite.all() else geometries.bounds[finite]
        samples = bounds[:: 1 + len(bounds) // _SAMPLES_A_BATCH].copy()
        return _LayerExtent(bounds, len(bounds), float(slack), samples)

    def merge(self, partials: list[_LayerExtent], scan: Scan) -> _LayerExtent:
        bounds = np.array([partial.bounds for partial in partials]).reshape(-1, 4)
        slack = max((partial.slack for partial in partials), default=0)
        samples = np.concatenate([np.empty((0, 4)), *(partial.samples for partial in partials)])
        return _LayerExtent(bounds, sum(partial.rows for partial in partials), slack, samples)


_LAYER_EXTENT = _ExtentAggregator()


class Extent(GeometryRule, RowRule):
    """Every geometry lies in the contract's box or, without one, where its CRS makes sense."""

    id = "geometry.extent"
    waived_by = WaivedBy.SHAPE
    offence = "lie outside the extent"
    needs_crs = True

    def __init__(self, target: Target, options: Options | None = None) -> None:
        super().__init__(target, options)
        self.box: Box | None = self.value
        if not self.box:
            self.aggregators = (_LAYER_EXTENT,)

    @property
    def expectation(self) -> str:
        return (
            f"Every geometry lies {f'within {show_box(self.box)}' if self.box else 'where its CRS applies'}"
        )

    def measure(self, batch: Batch) -> Tally:
        assert self.box
        return self._outside(batch, self.box, None)

    def _outside(self, batch: Batch, box: Box, severity: Severity | None) -> Tally:
        geometries = batch.geometries
        rows = np.flatnonzero(outside(geometries, box))
        bounds = geometries.bounds[rows]
        causes = crs_area.likely_causes(bounds, box, self.target.layer.crs) if len(rows) else []
        messages = (
            f"it lies at {show_box(sides)}{cause and '; '}{cause}"
            for sides, cause in zip(bounds.tolist(), causes, strict=True)
        )
        findings = batch.findings(rows, messages, severity)
        return Tally(
            int(np.count_nonzero(geometries.present)), findings, details=dict(Counter(filter(None, causes)))
        )

    def evaluate(self, scan: Scan) -> Tally:
        tally = scan.merged(self) if self.box else self._against_crs(scan)
        causes = {cause: int(str(tally.details.pop(cause, 0))) for cause in _CAUSES}
        if tally.findings:
            where = show_box(self.box) if self.box else f"the area of {self.target.layer.crs}"
            tally.message = f"{len(tally.findings):,} of {tally.checked:,} geometries lie outside {where}"
            cause = max(causes, key=causes.__getitem__)
            if 2 * causes[cause] > len(tally.findings):
                tally.message += f": {cause}"
                tally.details["likely_cause"] = cause
        return tally

    def _against_crs(self, scan: Scan) -> Tally:
        crs, found = self.target.layer.crs, scan.merged(_LAYER_EXTENT)
        box, area = crs_area.plausible_box(crs), crs_area.area_of_use(crs)
        if box is None:
            raise NotApplicable("the contract gives no extent, and the CRS has no known area of use")
        if not found.rows:
            return Tally(0)
        # Small numbers alone prove little. A whole layer that falls on the CRS's own region as degrees does.
        origin = np.zeros(4)
        if area and crs_area.within(found.bounds, area) and not crs_area.within(origin, area):
            return Tally.merged(map(self._all_in_degrees, scan.batches()))
        if swapped := self._swapped_as_a_whole(scan, found):
            return swapped
        if crs_area.within(found.bounds, box):
            return Tally(found.rows)
        # No place has such degrees, whereas a projection still works far from home.
        severity = None if crs_area.in_degrees(crs) else Severity.WARNING
        return Tally.merged(self._outside(batch, box, severity) for batch in scan.batches())

    def _swapped_as_a_whole(self, scan: Scan, found: _LayerExtent) -> Tally | None:
        """An error where the CRS leaves no doubt, and a warning where the layer is only far from its area."""
        crs = self.target.layer.crs
        far, telling = crs_area.around_area(crs, crs_area.FAR_METRES), crs_area.telling_box(crs)
        if far is None or crs_area.look_swapped(found.samples, crs, far).mean() < 0.5:
            return None
        suspect = certain = 0
        for batch in scan.batches():
            suspect += int(crs_area.look_swapped(batch.geometries.bounds, crs, far).sum())
            certain += int(crs_area.look_swapped(batch.geometries.bounds, crs, telling).sum())
        if suspect < _WHOLE_LAYER * found.rows:
            return None
        impossible = crs_area.in_degrees(crs) and not crs_area.within(found.bounds, crs_area.DEGREES)
        severity = None if impossible or 2 * certain > found.rows else Severity.WARNING
        return Tally.merged(self._outside(batch, far, severity) for batch in scan.batches())

    @staticmethod
    def _all_in_degrees(batch: Batch) -> Tally:
        rows, cause = np.flatnonzero(batch.geometries.present), crs_area.DEGREES_AS_METRES
        return Tally(len(rows), batch.findings(rows, cause), details={cause: len(rows)})


class DeclaredExtent(GeometryRule):
    """The extent in `gpkg_contents` fits the coordinates. A warning, unless the contract asks for it."""

    id = "geometry.declared_extent"
    waived_by = WaivedBy.VALUE
    expectation = "The extent in gpkg_contents is that of the coordinates"
    unit = "layers"
    offence = "declare another extent"
    shown_by_sample = Sample.ONLY_REFUTES
    default_severity, error_if_stated = Severity.WARNING, True

    def __init__(self, target: Target, options: Options | None = None) -> None:
        super().__init__(target, options)
        self.aggregators = (_LAYER_EXTENT,)

    def evaluate(self, scan: Scan) -> Tally:
        declared, found = self.target.layer.declared_extent, scan.merged(_LAYER_EXTENT)
        if not found.rows:
            raise NotApplicable("the layer has no coordinates")
        if declared is None:
            if not self.stated:
                raise NotApplicable("gpkg_contents declares no extent")
            return self._failed("gpkg_contents declares no extent")
        tolerance = _DECLARED_ROUNDING * np.abs(found.bounds).max() + found.slack
        spare = (np.array(declared) - found.bounds) * [-1, -1, 1, 1]
        if declared[0] > declared[2] and crs_area.in_degrees(self.target.layer.crs):
            spare = spare[1::2]  # Across the antimeridian, the least and greatest x are not the ends.
        # Some of the rows may well cover less than the whole layer.
        errors = np.abs(spare) if self.target.scope == "full" else -spare
        if (errors <= tolerance).all():
            return Tally(
                1, message=f"gpkg_contents declares {show_box(declared)}, which fits the coordinates"
            )
        return self._failed(
            f"gpkg_contents declares {show_box(declared)}, but the coordinates span {show_box(found.bounds)}"
        )

    @staticmethod
    def _failed(message: str) -> Tally:
        return Tally(1, [Finding(message)], message=message)

"""Coordinates lie on a decimal grid."""

import numpy as np

from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats
from airflow_gpkg_quality.rules.base import RowRule, Tally, Target, WaivedBy
from airflow_gpkg_quality.rules.geometry.base import GeometryRule

# A double holds no decimal exactly, and snapping leaves it a few units in the last place further off.
_SHARE_OF_COORDINATE, _SHARE_OF_GRID = 4e-15, 1e-6


def too_precise(geometries: Geometries, decimals: int) -> dict[int, tuple[float, float]]:
    """The first vertex of each row whose x or y has more decimal places. Curves are judged as stored."""
    vertices = geometries.stored_vertices
    off = np.flatnonzero(_off_grid(vertices.x, decimals) | _off_grid(vertices.y, decimals))
    if not len(off):
        return {}
    starts = vertices.offsets[vertices.first_rings]
    ahead = off.searchsorted(np.append(starts, len(vertices.x)))
    offends = ahead[:-1] < ahead[1:]
    first = off[ahead[:-1][offends]]
    points = zip(vertices.x[first].tolist(), vertices.y[first].tolist(), strict=True)
    return dict(zip(vertices.rows[vertices.first_rings[offends]].tolist(), points, strict=True))


def _off_grid(values: Floats, decimals: int) -> Bools:
    with np.errstate(all="ignore"):
        steps = values * 10.0**decimals
        error = np.rint(steps)
        error -= steps
        off = np.abs(error, out=error) > _SHARE_OF_GRID
        if off.any():
            off &= error > _SHARE_OF_COORDINATE * np.abs(steps)
        return off


class Precision(GeometryRule, RowRule):
    """No stored x or y has more decimal places than the contract allows."""

    id = "geometry.precision"
    waived_by = WaivedBy.SHAPE
    offence = "have too many decimal places"
    needs_crs = True

    @classmethod
    def runs_by_default(cls, target: Target) -> bool:
        return False

    @property
    def expectation(self) -> str:
        return f"Coordinates have at most {self.value} decimal places"

    def measure(self, batch: Batch) -> Tally:
        decimals = self.value
        points = too_precise(batch.geometries, decimals)
        rows = list(points)
        findings = (
            Finding(f"the vertex {point} has more than {decimals} decimal places", fid, id_, point)
            for point, fid, id_ in zip(
                points.values(), batch.fids[rows].tolist(), batch.ids(rows), strict=True
            )
        )
        return Tally(int(np.count_nonzero(batch.geometries.present)), findings)

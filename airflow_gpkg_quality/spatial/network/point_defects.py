"""Defects at single points, in a third of the memory of `Defects`. An unsplit network has millions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.geometry import Kind
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats, Ints
from airflow_gpkg_quality.spatial.coverage.defects import Defects
from airflow_gpkg_quality.spatial.paths import paths_of

_AT_ONCE = 50_000


class PointDefects(NamedTuple):
    x: Floats
    y: Floats
    # The features that each defect involves, with the offender in the first column.
    rows: NDArray[np.int32]
    sizes: Floats | None = None
    remarks: NDArray[np.object_] | None = None

    def expanded(self, which: Ints | slice) -> Defects:
        """Some of the defects, in the form from which findings are made."""
        x, y = self.x[which], self.y[which]
        points = paths_of(x, y, np.ones(len(x), np.int64), np.arange(len(x)), Kind.POINT)
        sizes = np.full(len(x), np.nan) if self.sizes is None else self.sizes[which]
        defects = Defects.of_rows(points, sizes, *self.rows[which].T.astype(np.int64))
        return defects._replace(remarks=None if self.remarks is None else self.remarks[which])

    def portions(self) -> Iterator[Defects]:
        return (self.expanded(slice(start, start + _AT_ONCE)) for start in range(0, len(self.x), _AT_ONCE))

"""What a step wants done to some rows of a layer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import shapely
from numpy.typing import ArrayLike

from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.geopackage.geometry.encoding import encode


class Patch:
    """The changes to a batch of rows, of which there are none at first. Methods take positions in `fids`."""

    def __init__(self, fids: Ints, geometries: Geometries, srs_id: int) -> None:
        self.fids = fids
        self.srs_id = srs_id
        self.bounds: Floats = geometries.bounds.copy()
        self.removed = np.zeros(len(fids), dtype=bool)
        self.blobs: dict[int, bytes] = {}
        # The types that rows have now and did not have before.
        self.new_types: set[str] = set()
        self.noted: dict[str, list[int]] = {}
        self.counts: Counter[str] = Counter()
        # By what stops the step: the reason for each fid.
        self.refused: dict[str, dict[int, str]] = {}
        self.note("unreadable", list(geometries.problems))

    def note(self, name: str, rows: ArrayLike) -> None:
        positions = np.asarray(rows)
        if positions.size and len(fids := self.fids[positions]):
            self.noted.setdefault(name, []).extend(fids.tolist())

    def refuse(self, what: str, reasons: Mapping[int, str]) -> None:
        for row, reason in reasons.items():
            self.refused.setdefault(what, {})[int(self.fids[row])] = reason

    def put_blobs(self, rows: Ints, blobs: Iterable[bytes], bounds: Floats) -> None:
        self.blobs.update(zip(self.fids[rows].tolist(), blobs, strict=True))
        self.bounds[rows] = bounds

    def refuse_lost(self, rows: Ints, lost: Bools, why: str) -> None:
        """Stop for the rows whose Z or M, the two columns of `lost`, the step cannot keep."""
        for ordinate, unkept in zip("ZM", lost.T, strict=True):
            self.refuse(
                f"features whose {ordinate} values this step cannot keep; "
                f"leave them out, or remove the {ordinate} values first",
                dict.fromkeys(rows[unkept].tolist(), why),
            )

    def linearise(self, rows: Ints, geometries: Geometries) -> None:
        """Account for the curves among rows that are about to get linear shapes."""
        curved = rows[geometries.curved[rows]]
        self.note("linearised", curved)
        self.refuse_lost(
            curved, np.outer(geometries.has_m[curved], [False, True]), "a curve would lose its M"
        )

    def put_shapes(self, rows: Ints, shapes: Shapes, old_types: Ints) -> None:
        """Gives the rows new shapes. `old_types` are their WKB types from before the step."""
        self.put_blobs(rows, encode(shapes, self.srs_id), shapely.bounds(shapes))
        # Shapely numbers its types as WKB does, but from 0 and with rings in third place.
        kinds = shapely.get_type_id(shapes)
        retyped = np.flatnonzero(kinds + (kinds < shapely.GeometryType.LINEARRING) != old_types)
        examples = retyped[np.unique(kinds[retyped], return_index=True)[1]]
        self.new_types.update(shape.geom_type for shape in shapes[examples])

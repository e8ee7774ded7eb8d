"""Read a few rows of a layer again, to see the values behind their fingerprints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from airflow_gpkg_quality.findings import BusinessId
from airflow_gpkg_quality.geopackage.batches import Batch, Selection, read_batches
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.geopackage.package import Package

_SHAPE_BYTES = 8 << 20


class _BlobStart(bytes):
    """The first bytes of a blob followed by its length, so that a thousand photos fit in memory."""

    def __len__(self) -> int:
        return int.from_bytes(self[-8:])


def _kept(cell: Any) -> Any:
    return _BlobStart(cell[:8] + len(cell).to_bytes(8)) if type(cell) is bytes else cell


@dataclass(frozen=True)
class LayerRows:
    """Reads rows of one layer by their fids. Use it only in a worker, which has a time limit."""

    package: Package
    layer: Layer

    @property
    def attributes(self) -> tuple[str, ...]:
        """The layer's columns without the fid and the geometry."""
        return tuple(one.name for one in self.layer.columns if one.name != self.layer.fid_column)

    def cells(self, columns: Sequence[str], fids: Ints) -> list[list[Any]]:
        """Return each column's values in the order of `fids`. A blob has only its start and its length."""
        names = [column.name if column else None for column in map(self.layer.column, columns)]
        found: dict[str | None, dict[int, Any]] = {name: {} for name in names}
        present = list(filter(None, found))
        for batch in self._batches(present, fids, geometry=False) if present else ():
            for name in present:
                found[name].update(zip(batch.fids.tolist(), map(_kept, batch.stored(name)), strict=True))
        return [list(map(found[name].get, fids.tolist())) for name in names]

    def ids(self, key: Sequence[str], fids: Ints) -> list[BusinessId]:
        """Return the business ids that `key` gives those rows, which are None without a key."""
        found: dict[int, BusinessId] = {}
        names = [column.name for column in map(self.layer.column, key) if column]
        if key and len(names) == len(key) and len(fids):
            chosen = Selection(fids=fids.tolist())
            for batch in read_batches(
                self.package.connection, self.layer, (), chosen, id_columns=names, geometry=False
            ):
                found.update(zip(batch.fids.tolist(), batch.ids(range(len(batch))), strict=True))
        return list(map(found.get, fids.tolist()))

    def shapes(self, fids: Ints) -> dict[int, bytes | None]:
        """Return the WKB of the first of those features by fid, as far as a few megabytes go."""
        shapes: dict[int, bytes | None] = {}
        room = _SHAPE_BYTES
        for batch in self._batches((), fids, geometry=True):
            geometries = batch.geometries
            rows = np.flatnonzero(geometries.present & ~geometries.curved & ~geometries.faceted)
            shapes.update(zip(batch.fids[rows].tolist(), geometries.wkb_at(rows), strict=True))
            if (room := room - batch.size) < 0:
                break
        return shapes

    def _batches(self, columns: Sequence[str], fids: Ints, *, geometry: bool) -> Iterator[Batch]:
        if len(fids):
            chosen = Selection(fids=fids.tolist())
            yield from read_batches(self.package.connection, self.layer, columns, chosen, geometry=geometry)

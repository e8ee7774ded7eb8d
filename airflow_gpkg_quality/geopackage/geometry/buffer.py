"""A batch of blobs end to end, from which numbers are read at many offsets at once."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.values import as_integers

# A walk may read a header and an envelope past a short blob before it finds that the blob has ended.
_PADDING = bytes(128)


class Buffer:
    """The bytes of a batch of blobs. Values that are not blobs take no room. Offsets need no alignment."""

    def __init__(self, values: Sequence[object]) -> None:
        blobs = cast("Sequence[bytes]", values)
        self.null: Bools = np.zeros(len(values), dtype=bool)
        try:
            self.data = b"".join([*blobs, _PADDING])
        except TypeError:
            self.null = np.array([value is None for value in values])
            blobs = [value if isinstance(value, bytes) else b"" for value in values]
            self.data = b"".join([*blobs, _PADDING])
        sizes = as_integers([*map(len, blobs)])
        self.ends: Ints = sizes.cumsum()
        self.starts: Ints = self.ends - sizes
        self.bytes = np.frombuffer(self.data, np.uint8)

    def _at(self, offsets: Ints, size: int) -> NDArray[Any]:
        # Opaque items are copied whole, which is much faster than reading unaligned numbers.
        items = np.ndarray((len(self.data) - size + 1,), f"V{size}", self.data, strides=(1,))
        return items[offsets]

    def integers(self, offsets: Ints, big_endian: Bools) -> Ints:
        """The unsigned 32-bit integer at each offset."""
        values = self._at(offsets, 4).view("<u4")
        if big_endian.any():
            values = np.where(big_endian, values.byteswap(), values)
        return values.astype(np.int64)

    def doubles(self, offsets: Ints, width: int, big_endian: Bools) -> Floats:
        """A row of `width` doubles from each offset. `big_endian` has one entry, or one an offset."""
        values = self._at(offsets, 8 * width).view("<f8").reshape(-1, width)
        if big_endian.all():
            return values.byteswap(inplace=True)
        if big_endian.any():
            return np.where(big_endian[:, None], values.byteswap(), values)
        return values

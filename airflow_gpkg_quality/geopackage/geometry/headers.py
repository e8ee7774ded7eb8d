"""The GeoPackage headers of a batch of blobs."""

from functools import cached_property

import numpy as np

from airflow_gpkg_quality.geopackage.geometry import wkb
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.buffer import Buffer

_HEADER_BYTES = wkb.FIXED_HEADER_BYTES + np.array([*wkb.ENVELOPE_BYTES, 0, 0, 0])
_MAGIC_AND_VERSION = int.from_bytes(b"GP\0", "little")


class Headers:
    """The header fields, as arrays with one entry a row. They mean nothing where a row is not `sound`."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        first_word = buffer.integers(buffer.starts, np.zeros(1, dtype=bool))
        self._flags = first_word >> 24
        self._envelope_code = self._flags >> 1 & 7
        self.wkb_starts: Ints = buffer.starts + _HEADER_BYTES[self._envelope_code]
        self.sound: Bools = (
            (first_word & (wkb.EXTENDED_FLAG << 24 | 0xFFFFFF) == _MAGIC_AND_VERSION)
            & (self._envelope_code < len(wkb.ENVELOPE_BYTES))
            & (self.wkb_starts < buffer.ends)
        )

    @cached_property
    def _big_endian(self) -> Bools:
        return ~(self._flags & wkb.LITTLE_ENDIAN_FLAG > 0)

    @cached_property
    def srs_ids(self) -> Ints:
        unsigned = self._buffer.integers(self._buffer.starts + 4, self._big_endian)
        return unsigned.astype(np.int32).astype(np.int64)

    @cached_property
    def empty_flags(self) -> Bools:
        return self._flags & wkb.EMPTY_FLAG > 0

    @cached_property
    def has_envelope(self) -> Bools:
        return self.sound & (self._envelope_code > 0)

    @cached_property
    def envelopes(self) -> Floats:
        """Min x, min y, max x, max y; NaN where the header has none."""
        stored = self._buffer.doubles(self._buffer.starts + wkb.FIXED_HEADER_BYTES, 4, self._big_endian)
        envelopes = stored.T[[0, 2, 1, 3]].T
        envelopes[~self.has_envelope] = np.nan
        return envelopes

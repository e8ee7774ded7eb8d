"""The file that holds the fingerprints of all layers of one GeoPackage.

It is the arrays end to end, an index in JSON, and then the index's length and a CRC-32 of all before it.
"""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from airflow_gpkg_quality.comparison.fingerprints import Array, Fingerprints
from airflow_gpkg_quality.comparison.rows import LayerRows
from airflow_gpkg_quality.comparison.traits import TRAITS

# Any change to a hash or an array needs a new number. A file with another is made again from the data.
FORMAT = 1
_TRAILER = struct.Struct("<QI")
_PROBE_BYTES, _CHUNK_BYTES = 16 << 10, 4 << 20


class Place(NamedTuple):
    """Where an array is in a file. Traits have no `dtype`."""

    start: int
    length: int
    is_compressed: bool
    dtype: str | None


def write_array(file: IO[bytes], array: Array, *, compress: bool) -> Place:
    """Append an array to a file. Equal numbers, such as the widths of points, are written once."""
    is_traits = array.dtype == TRAITS
    data = (array if is_traits or (array != array[:1]).any() else array[:1]).tobytes()
    # Hashes do not compress, unless they repeat.
    compress = compress and 2 * len(zlib.compress(probe := data[:_PROBE_BYTES], 1)) < len(probe)
    data = zlib.compress(data, 1) if compress else data
    place = Place(file.tell(), len(data), compress, None if is_traits else array.dtype.str)
    file.write(data)
    return place


def read_array(path: Path, place: Place) -> Array:
    with path.open("rb") as file:
        file.seek(place.start)
        data = file.read(place.length)
    return np.frombuffer(zlib.decompress(data) if place.is_compressed else data, place.dtype or TRAITS)


def write_fingerprints(
    path: Path, layers: Iterable[tuple[LayerRows, int, Iterable[tuple[str, Array]]]]
) -> None:
    """Write a file from each layer, its number of rows, and its arrays with their names."""
    index: dict[str, Any] = {}
    with path.open("w+b") as file:
        for rows, count, arrays in layers:
            index[rows.layer.name] = {
                "count": count,
                "columns": rows.attributes,
                "fid_column": rows.layer.fid_column,
                "has_geometry": rows.layer.geometry is not None,
                "arrays": {name: write_array(file, array, compress=True) for name, array in arrays},
            }
        length = file.write(json.dumps({"format": FORMAT, "layers": index}, separators=(",", ":")).encode())
        file.write(_TRAILER.pack(length, _checksum(file, file.tell())))


def read_fingerprints(path: Path) -> dict[str, Fingerprints] | None:
    """Return a file's fingerprints by layer, or None if it is damaged or of another format.

    The file must stay while they are in use.
    """
    end = path.stat().st_size - _TRAILER.size
    if end <= 0:
        return None
    with path.open("rb") as file:
        checksum = _checksum(file, end)
        length, expected = _TRAILER.unpack(file.read())
        if checksum != expected or not 0 < length <= end:
            return None
        file.seek(end - length)
        index = json.loads(file.read(length))
    if index["format"] != FORMAT:
        return None
    return {
        name: Fingerprints(
            layer["count"],
            tuple(layer["columns"]),
            layer["fid_column"],
            layer["has_geometry"],
            partial(_fetch, path, layer["arrays"]),
        )
        for name, layer in index["layers"].items()
    }


def _fetch(path: Path, places: dict[str, Any], name: str) -> Array:
    return read_array(path, Place(*places[name]))


def _checksum(file: IO[bytes], end: int) -> int:
    file.seek(0)
    checksum = 0
    for start in range(0, end, _CHUNK_BYTES):
        checksum = zlib.crc32(file.read(min(_CHUNK_BYTES, end - start)), checksum)
    return checksum

"""Make geometry blobs, and edit them without decoding their coordinates."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry import Kind, wkb
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Shapes
from airflow_gpkg_quality.geopackage.geometry.layout import Layout
from airflow_gpkg_quality.geopackage.geometry.vertices import offsets_of, spread

_HEADER = np.dtype([("fixed", "S8"), ("envelope", "<f8", 4)])
_SINGLE_PARTS = {
    wkb.POINT,
    wkb.LINESTRING,
    wkb.POLYGON,
    wkb.CIRCULARSTRING,
    wkb.COMPOUNDCURVE,
    wkb.CURVEPOLYGON,
}


def with_headers(bodies: Iterable[bytes], bounds: Floats, srs_id: int) -> list[bytes]:
    """Make blobs from WKB that is not empty, with `bounds` as their envelopes."""
    headers = np.empty(len(bounds), _HEADER)
    headers["fixed"] = wkb.blob_header(srs_id, envelope_code=1)
    headers["envelope"] = bounds[:, [0, 2, 1, 3]]
    return list(map(bytes.__add__, headers.view(f"V{_HEADER.itemsize}").tolist(), bodies))


def encode(shapes: Shapes, srs_id: int) -> list[bytes]:
    """Make blobs from shapely geometries that are not empty, keeping Z and M."""
    bodies = shapely.to_wkb(shapes, flavor="iso", byte_order=1, output_dimension=4)
    return with_headers(bodies, shapely.bounds(shapes), srs_id)


def with_srs_id(blob: bytes | None, srs_id: int) -> bytes | None:
    """A blob with another `srs_id` in its header. What has no header is returned as it is."""
    if blob is None or blob[:2] != b"GP" or len(blob) < wkb.FIXED_HEADER_BYTES:
        return blob
    number = srs_id.to_bytes(4, "little" if blob[3] & wkb.LITTLE_ENDIAN_FLAG else "big", signed=True)
    return blob[:4] + number + blob[wkb.FIXED_HEADER_BYTES :]


def as_multipart(blob: bytes, code: int) -> bytes:
    """Wrap a single-part blob in the multi-part WKB type `code`. Any other blob is returned as it is."""
    try:
        walk = wkb.Walk(blob)
    except wkb.BlobError:
        return blob
    if walk.type not in _SINGLE_PARTS:
        return blob
    start = wkb.wkb_start(blob)
    opening = struct.pack("<BII", 1, code + 1000 * walk.has_z + 2000 * walk.has_m, bool(walk.runs))
    return walk.blob[:start] + opening + (walk.blob[start:] if walk.runs else b"")


def keep_vertices(blobs: Sequence[bytes], kept: Bools) -> list[bytes]:
    """The WKB of readable, linear blobs with only the kept vertices, whose Z and M stay bit for bit.

    `kept` follows the stored order. A ring that loses its first vertex is closed on its next one.
    """
    layout = Layout(blobs)
    runs, data = layout.runs, layout.buffer.bytes.copy()
    starts, width = offsets_of(runs.counts)[:-1], 8 * runs.ordinates
    kept = kept.copy()

    opened = np.flatnonzero(~kept[starts])
    survivors = np.flatnonzero(kept)
    new_first = survivors[np.searchsorted(survivors, starts[opened])] - starts[opened]
    last, size, offset = runs.counts[opened] - 1, width[opened], runs.offsets[opened]
    data[spread(offset + last * size, size)] = data[spread(offset + new_first * size, size)]
    kept[starts[opened] + last] = True

    counts = np.add.reduceat(kept, starts, dtype=np.int64)
    words = np.where(runs.big_endian, counts.astype("<u4").byteswap(), counts.astype("<u4")).astype("<u4")
    counted = runs.kinds != Kind.POINT
    data[spread(runs.offsets[counted] - 4, np.full(counted.sum(), 4))] = words[counted].view(np.uint8)

    # The buffer as alternating stretches that stay and go, with one that goes for each lost vertex.
    lost = spread(runs.offsets, runs.counts, width)[~kept]
    edges = np.stack([lost, lost + np.repeat(width, runs.counts - counts)], axis=1).ravel()
    stays = np.repeat(np.arange(len(edges) + 1) % 2 == 0, np.diff(np.r_[0, edges, len(data)]))
    left = data[stays].tobytes()
    saved = offsets_of(np.bincount(runs.rows, (runs.counts - counts) * width, len(blobs)).astype(np.int64))
    begins, ends = layout.headers.wkb_starts - saved[:-1], layout.buffer.ends - saved[1:]
    return [left[begin:end] for begin, end in zip(begins.tolist(), ends.tolist(), strict=True)]

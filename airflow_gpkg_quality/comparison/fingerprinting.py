"""Take a layer's fingerprints from its batches. They wait on disk, so a wide layer costs no more memory."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from airflow_gpkg_quality.comparison.fingerprints import Array
from airflow_gpkg_quality.comparison.hashing import combine, hash_column, hash_integers, shorten
from airflow_gpkg_quality.comparison.rows import LayerRows
from airflow_gpkg_quality.comparison.store import Place, read_array, write_array
from airflow_gpkg_quality.comparison.traits import traits_of
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.catalogue import Column
from airflow_gpkg_quality.geopackage.geometry import Geometries
from airflow_gpkg_quality.geopackage.geometry.arrays import Hashes, Ints

# Traits are kept for this many rows, and for fewer of a very wide layer.
_SAMPLED_ROWS, _SAMPLED_CELLS, _FEWEST_SAMPLED_ROWS = 1000, 30_000, 300
_GEOMETRY_ARRAYS = (
    "geometry",
    "x",
    "y",
    "width",
    "height",
    "area",
    "length",
    "vertices",
    "rings",
    "heading",
    "z",
)


@dataclass(frozen=True)
class BatchFingerprints:
    """Where the arrays of one batch are, and the sums of its rows' hashes without and with their fids."""

    count: int
    file: Path
    places: dict[str, Place]
    unnumbered: int
    numbered: int


def fingerprint_batch(batch: Batch, folder: Path) -> BatchFingerprints:
    """Write the fingerprints of a batch that has all of its layer's columns to a new file in `folder`."""
    arrays: dict[str, Array] = {"fids": batch.fids}
    hashes = {}
    columns = [column for column in batch.layer.columns if column.name != batch.layer.fid_column]
    for position, column in enumerate(columns):
        hashes[column.name], arrays[f"codes {position}"] = hash_column(
            batch.values(column.name), instants=column.type in ("date", "datetime")
        )
    parts = [hashes[name] for name in sorted(hashes, key=str.casefold)]
    if batch.layer.geometry:
        parts.append(_geometry_hashes(batch, batch.layer.geometry.name))
        arrays |= {"geometry": shorten(parts[-1]), **_measures(batch.geometries)}
    rows = combine([*parts, *_stored_forms(batch, columns)], len(batch))
    numbered = hash_integers(rows + hash_integers(batch.fids))
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        places = {name: write_array(file.file, array, compress=False) for name, array in arrays.items()}
    return BatchFingerprints(len(batch), Path(file.name), places, int(rows.sum()), int(numbered.sum()))


def _stored_forms(batch: Batch, columns: Sequence[Column]) -> Iterator[Array]:
    """Yield what a reader can see of each row beyond its values: how they are written, and false headers."""
    for column in columns:
        values = batch.values(column.name)
        if column.type in ("date", "datetime"):
            yield hash_column(values)[0]
        elif column.type in (None, "blob"):  # Only here does SQLite keep both 1 and 1.0.
            yield np.fromiter((type(cell) is float for cell in values.stored), np.bool_, len(batch))
    if batch.layer.geometry:
        geometries, headers = batch.geometries, batch.geometries.headers
        yield (2 * headers.srs_ids + headers.empty_flags) * geometries.readable
        is_loose = (headers.envelopes != geometries.bounds).any(axis=1) & headers.has_envelope
        rows = np.flatnonzero(is_loose & geometries.present)
        envelopes = np.zeros(len(batch), np.uint64)
        envelopes[rows] = combine(np.ascontiguousarray(headers.envelopes[rows].T).view(np.uint64), len(rows))
        yield envelopes


def digests(columns: Sequence[str], batches: Sequence[BatchFingerprints]) -> dict[str, str]:
    """Return two digests of a layer, which neither the order of its rows nor that of its columns changes.

    `rows` is equal for the same values under the same column names. `rows_and_fids` also takes the same fids.
    """
    names, count = sorted(map(str.casefold, columns)), sum(batch.count for batch in batches)
    totals = {
        "rows": sum(batch.unnumbered for batch in batches),
        "rows_and_fids": sum(batch.numbered for batch in batches),
    }
    return {
        name: hashlib.sha256(ascii((names, count, total % 2**64)).encode()).hexdigest()[:32]
        for name, total in totals.items()
    }


def layer_arrays(rows: LayerRows, batches: Sequence[BatchFingerprints]) -> Iterator[tuple[str, Array]]:
    """Yield each array of a layer's `Fingerprints` with its name, and delete the batches' files."""

    def joined(name: str) -> Array:
        pieces = [np.broadcast_to(read_array(one.file, one.places[name]), one.count) for one in batches]
        return np.concatenate(pieces) if pieces else np.empty(0, np.uint32)

    fids, columns = joined("fids"), rows.attributes
    sample = _sample(len(fids), len(columns))
    yield "fid steps", np.diff(fids, prepend=0)
    yield "sample", sample
    for name in _GEOMETRY_ARRAYS if rows.layer.geometry else ():
        yield name, joined(name)
    for position, cells in enumerate(rows.cells(columns, fids[sample])):
        yield f"codes {position}", joined(f"codes {position}")
        yield f"traits {position}", traits_of(cells)
    for batch in batches:
        batch.file.unlink()


def _sample(count: int, columns: int) -> Ints:
    size = min(_SAMPLED_ROWS, max(_FEWEST_SAMPLED_ROWS, _SAMPLED_CELLS // max(1, columns)))
    if count <= size:
        return np.arange(count)
    # One row from each of as many equal stretches, at a place in it that no pattern in the rows can follow.
    edges = np.arange(size + 1) * count // size
    return edges[:-1] + (hash_integers(edges[:-1]) % np.diff(edges).astype(np.uint64)).astype(np.int64)


def _geometry_hashes(batch: Batch, column: str) -> Hashes:
    """Return a hash of each geometry's meaning, or of the bytes of a blob that does not decode."""
    geometries = batch.geometries
    if not geometries.problems:
        return geometries.hashes
    return np.where(geometries.readable, geometries.hashes, hash_column(batch.values(column))[0])


def _measures(geometries: Geometries) -> dict[str, Array]:
    vertices, count = geometries.vertices, len(geometries)
    west, south, east, north = geometries.bounds.T
    counts = vertices.sum_by_row(vertices.counts.astype(np.float64))
    heading, z = np.zeros(count), np.zeros(count)
    with np.errstate(all="ignore"):
        if (length := geometries.line_lengths).any():
            first, last = vertices.offsets[:-1], vertices.offsets[1:] - 1
            runs = vertices.x[last] - vertices.x[first] + vertices.y[last] - vertices.y[first]
            heading = np.sign(np.nan_to_num(vertices.sum_by_row(runs)))
        if geometries.has_z.any():
            z = (
                np.bincount(vertices.rows.repeat(vertices.counts), geometries.ordinates()[:, 0], count)
                / counts
            )
        sizes = {"width": east - west, "height": north - south, "area": geometries.areas, "length": length}
        return {
            "x": west,
            "y": south,
            **{name: size.astype(np.float32) for name, size in sizes.items()},
            "vertices": counts.astype(np.uint32),
            "rings": np.bincount(vertices.rows, None, count).clip(0, 255).astype(np.uint8),
            "heading": heading.astype(np.int8),
            "z": np.nan_to_num(z).astype(np.float32),
        }

"""Hashes of stored values. Destinations keep them, so they are the same on every machine and never change.

They guard against chance, not against someone who sets out to forge a collision.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Hashes, Ints
from airflow_gpkg_quality.geopackage.geometry.mixing import fold_halves, mix
from airflow_gpkg_quality.geopackage.geometry.vertices import offsets_of
from airflow_gpkg_quality.geopackage.values import Values

# A code is the 32 bits of a hash that are kept for a cell. 0 is NULL, and the other low ones are blank text.
Codes = NDArray[np.uint32]
_FIRST_FILLED = 1 << 16
_TYPE_BIT = np.uint64(1 << 32)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FRACTION, _TEXT = np.uint64(0xA0761D6478BD642F), np.uint64(0xE7037ED1A0B428DB)
# By the number of bytes of a word that belong to the value.
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


def hash_integers(numbers: NDArray[Any]) -> Hashes:
    """Return a hash of each 64-bit integer. That of 0 is not 0, which stands for NULL."""
    return mix(numbers.view(np.uint64) + _GOLDEN)


def combine(parts: Iterable[NDArray[Any]], count: int) -> Hashes:
    """Return one hash for each of `count` rows, from arrays of integers whose order matters."""
    hashes = np.zeros(count, np.uint64)
    for part in parts:
        hashes += part.astype(np.uint64, copy=False)
        hashes *= _GOLDEN
        hashes = fold_halves(hashes)
    return hash_integers(hashes)


def is_filled(codes: Codes) -> Bools:
    """Return which cells are neither NULL nor blank."""
    return codes >= _FIRST_FILLED


def shorten(hashes: Hashes) -> Codes:
    """Return the code of each hash, for values that are not blank. The hash 0 stays NULL."""
    codes = (hashes >> np.uint64(32)).astype(np.uint32)
    codes[(codes < _FIRST_FILLED) & (hashes != 0)] += _FIRST_FILLED
    return codes


def hash_column(values: Values, *, instants: bool = False) -> tuple[Hashes, Codes]:
    """Return each cell's hash and code. 1 equals 1.0, and with `instants` `.000Z` equals `+00:00`."""
    hashes = np.zeros(len(values.stored), np.uint64)
    blank = np.zeros(len(hashes), np.bool_)
    for kind in values.kinds:
        rows: Ints | slice = values.rows if values.has_nulls else slice(None)
        cells = values.present
        if len(values.kinds) > 1:
            rows = np.flatnonzero([type(cell) is kind for cell in values.stored])
            cells = [cell for cell in cells if type(cell) is kind]
        if kind is str:
            hashes[rows], blank[rows] = _hash_texts(cells, instants)
        elif kind is bytes:
            hashes[rows] = np.frombuffer(
                b"".join(blake2b(one, digest_size=8).digest() for one in cells), "<u8"
            )
        else:
            layout = "q" if kind is int else "d"
            hashes[rows] = hash_numbers(np.frombuffer(struct.pack(f"{len(cells)}{layout}", *cells), layout))
    codes = shorten(hashes)
    codes[blank] = 1 + codes[blank] % (_FIRST_FILLED - 1)
    return hashes, codes


def codes_of(cells: Sequence[Any]) -> Codes:
    """Return the codes that these values would have in a column."""
    if not cells:
        return np.empty(0, np.uint32)
    return hash_column(Values.of(cells))[1]


def hash_numbers(numbers: Ints | Floats) -> Hashes:
    """Return a hash of each number, in which one bit is the answer of `needs_its_type`."""
    if numbers.dtype.kind == "f":
        is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63)
        integers = np.where(is_whole, numbers, 0).astype(np.int64).view(np.uint64)
        bits = np.where(is_whole, integers, numbers.view(np.uint64) ^ _FRACTION)
    else:
        is_whole, bits = np.True_, numbers.view(np.uint64)
    is_special = ~is_whole | (np.abs(numbers) > 2**53)
    hashes: Hashes = hash_integers(bits) & ~_TYPE_BIT | is_special * _TYPE_BIT
    return hashes


def needs_its_type(codes: Codes) -> Bools:
    """Return which codes of numbers are of one that REAL and INTEGER cannot both hold: 1.5, or 2**53 + 1."""
    return np.logical_and(is_filled(codes), codes % 2)


def _hash_texts(cells: Sequence[str], instants: bool) -> tuple[Hashes, Bools]:
    data = _encoded("\0".join(cells) + "\0", instants)
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)
    if len(ends) == len(cells):
        starts = np.append(0, ends[:-1] + 1)
        lengths = ends - starts
    else:  # Some text holds a zero itself.
        pieces = [_encoded(cell + "\0", instants)[:-1] for cell in cells]
        data, (starts, lengths) = b"".join(pieces) + b"\0", _end_to_end(pieces)
    blank = lengths == 0
    # Each kind of white space starts with a byte up to 32, or with one of these in UTF-8.
    first = np.frombuffer(data, np.uint8)[starts]
    suspects = np.flatnonzero(
        ~blank & ((first <= 32) | (first == 0xC2) | ((first >= 0xE1) & (first <= 0xE3)))
    )
    blank[suspects] = [cells[row].isspace() for row in suspects.tolist()]
    return _hash_pieces(data, starts, lengths), blank


def _encoded(text: str, instants: bool) -> bytes:
    if instants:
        text = text.replace("+00:00\0", "Z\0").replace(".000Z\0", "Z\0").replace(".000\0", "\0")
    return text.encode(errors="surrogatepass")


def _end_to_end(pieces: Sequence[bytes]) -> tuple[Ints, Ints]:
    lengths = np.fromiter(map(len, pieces), np.int64, len(pieces))
    return offsets_of(lengths)[:-1], lengths


def _hash_pieces(data: bytes, starts: Ints, lengths: Ints) -> Hashes:
    """Hash slices of `data` eight bytes at a time, with a few array operations for all of them."""
    at_each_byte = np.ndarray(len(data) + 1, "<u8", data + bytes(8), strides=(1,))
    counts = np.maximum(1, (lengths + 7) >> 3)
    offsets = offsets_of(counts)
    within = (np.arange(offsets[-1]) - offsets[:-1].repeat(counts)) << 3
    words = at_each_byte[starts.repeat(counts) + within]
    words[offsets[1:] - 1] &= _MASKS[lengths - ((counts - 1) << 3)]
    words += within.view(np.uint64) * _TEXT
    sums = np.add.reduceat(mix(words), offsets[:-1])
    return hash_integers(sums + (lengths.view(np.uint64) + np.uint64(1)) * _TEXT)

"""SQL functions that give one form to values that are stored differently and mean the same."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any

from airflow_gpkg_quality.geopackage.connection import decode_text
from airflow_gpkg_quality.geopackage.geometry import wkb
from airflow_gpkg_quality.geopackage.values import parse_instant

_LITTLE_ENDIAN = b"\x01"
_TYPE_FLAGS_AT = 4
# The first four bytes of a header with an XY envelope, none or an XYZ one, and where SQL finds its WKB.
_USUAL_HEADERS = {
    wkb.blob_header(0, code)[:4].hex(): wkb.FIXED_HEADER_BYTES + wkb.ENVELOPE_BYTES[code] + 1
    for code in (1, 0, 2)
}


def shape(blob: bytes | None) -> bytes | None:
    """A geometry as little-endian ISO WKB without its header. An unreadable blob is returned as it is."""
    if blob is None:
        return None
    try:
        body = blob[wkb.wkb_start(blob) :]
    except wkb.BlobError:
        return blob
    if body[:1] == _LITTLE_ENDIAN and body[_TYPE_FLAGS_AT : _TYPE_FLAGS_AT + 1] == b"\0":
        return body
    import shapely

    try:
        rewritten: bytes = shapely.to_wkb(
            shapely.from_wkb(body), flavor="iso", byte_order=1, output_dimension=4
        )
    except (shapely.errors.GEOSException, NotImplementedError):
        return body
    return rewritten


def instant(stored: bytes | None) -> bytes | float | str | None:
    """A date or datetime in one spelling for each instant. Any other value is returned as it is."""
    found = parse_instant(decode_text(stored)) if stored else None
    return f"{found.replace(microsecond=0).timestamp()} {found.microsecond}" if found else stored


def surely_other_shapes(old: str, new: str) -> str:
    """SQL that is true for most geometries that differ, and never for the same. It spares calls to Python.

    With one header layout and one WKB byte order and type, equal geometries end in the same bytes.
    """
    tests = [
        f"substr({old}, 1, 4) = x'{header}' AND substr({new}, 1, 4) = x'{header}' "
        f"AND substr({old}, {body}, 5) = substr({new}, {body}, 5) "
        f"AND substr({old}, {body}, 1) = x'01' AND substr({old}, {body + _TYPE_FLAGS_AT}, 1) = x'00' "
        f"AND substr({old}, {body}) != substr({new}, {body})"
        for header, body in _USUAL_HEADERS.items()
    ]
    return " OR ".join(tests)


def surely_other_instants(old: str, new: str) -> str:
    """SQL that is true only for instants that differ. The margin is wider than a leap second."""
    return f"abs(julianday({old}) - julianday({new})) * 86400 > 2"


# Each takes a blob, since Python's sqlite3 fails on an argument that is text but not UTF-8.
SQL_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "shape": shape,
    "instant": instant,
    "digest": lambda data: hashlib.sha256(data).digest()[:16],
}

"""SQL functions that give one form to values that are stored differently and mean the same."""

from __future__ import annotations

import hashlib
import sqlite3

from airflow_gpkg_quality.geopackage.connection import decode_text
from airflow_gpkg_quality.geopackage.geometry import wkb
from airflow_gpkg_quality.geopackage.values import parse_instant

_LITTLE_ENDIAN = b"\x01"
_TYPE_FLAGS_AT = 4


def shape(blob: bytes | None) -> bytes | None:
    """A geometry as little-endian ISO WKB, without its header. What cannot be read stands for itself."""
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
    """One spelling for each instant. Junk stands for itself."""
    found = parse_instant(decode_text(stored)) if stored else None
    return f"{found.replace(microsecond=0).timestamp()} {found.microsecond}" if found else stored


def add_functions(db: sqlite3.Connection) -> None:
    """Each takes a blob, since Python's sqlite3 fails on an argument that is text but not UTF-8."""
    db.create_function("shape", 1, shape, deterministic=True)
    db.create_function("instant", 1, instant, deterministic=True)
    db.create_function("digest", 1, lambda data: hashlib.sha256(data).digest()[:16], deterministic=True)

"""Geometry blobs written byte by byte, in forms that ordinary writers refuse to produce."""

import struct

import shapely


def header(srs_id=27700, envelope=(), empty=False, big_endian=False):
    """`envelope` is in stored order: min x, max x, min y, max y, then any Z and M."""
    flags = {0: 0, 4: 1, 6: 2, 8: 4}[len(envelope)] << 1 | empty << 4 | (not big_endian)
    order = ">" if big_endian else "<"
    return b"GP\0" + struct.pack(f"{order}Bi{len(envelope)}d", flags, srs_id, *envelope)


def blob_of(shape, big_endian=False, **fields):
    """The blob of a shapely geometry or of WKT."""
    if isinstance(shape, str):
        shape = shapely.from_wkt(shape)
    body = shapely.to_wkb(shape, flavor="iso", byte_order=int(not big_endian))
    return header(**{"empty": shape.is_empty, "big_endian": big_endian, **fields}) + body


def points(*vertices):
    return struct.pack("<I", len(vertices)) + b"".join(struct.pack(f"<{len(v)}d", *v) for v in vertices)


def string(code, *vertices):
    """The WKB of a line (2) or a circular string (8)."""
    return struct.pack("<BI", 1, code) + points(*vertices)


def container(code, *members):
    """The WKB of a polygon, from `points`, or of any collection, from its members' WKB."""
    return struct.pack("<BII", 1, code, len(members)) + b"".join(members)


def circle(x, y, radius):
    return string(8, (x - radius, y), (x, y + radius), (x + radius, y), (x, y - radius), (x - radius, y))

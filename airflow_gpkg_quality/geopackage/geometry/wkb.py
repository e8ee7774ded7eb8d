"""Walk one GeoPackage blob. This reader takes every type, and alone says why a blob is unreadable."""

from enum import IntEnum
from struct import Struct
from struct import error as StructError

POINT, LINESTRING, POLYGON, MULTIPOINT, MULTILINESTRING, MULTIPOLYGON, COLLECTION = range(1, 8)
CIRCULARSTRING, COMPOUNDCURVE, CURVEPOLYGON, MULTICURVE, MULTISURFACE = range(8, 13)
POLYHEDRALSURFACE, TIN, TRIANGLE = range(15, 18)

TYPE_NAMES = {
    POINT: "Point",
    LINESTRING: "LineString",
    POLYGON: "Polygon",
    MULTIPOINT: "MultiPoint",
    MULTILINESTRING: "MultiLineString",
    MULTIPOLYGON: "MultiPolygon",
    COLLECTION: "GeometryCollection",
    CIRCULARSTRING: "CircularString",
    COMPOUNDCURVE: "CompoundCurve",
    CURVEPOLYGON: "CurvePolygon",
    MULTICURVE: "MultiCurve",
    MULTISURFACE: "MultiSurface",
    POLYHEDRALSURFACE: "PolyhedralSurface",
    TIN: "TIN",
    TRIANGLE: "Triangle",
}
_CURVES = {LINESTRING, CIRCULARSTRING, COMPOUNDCURVE}
_MEMBERS = {
    MULTIPOINT: {POINT},
    MULTILINESTRING: {LINESTRING},
    MULTIPOLYGON: {POLYGON},
    COLLECTION: set(TYPE_NAMES),
    COMPOUNDCURVE: {LINESTRING, CIRCULARSTRING},
    CURVEPOLYGON: _CURVES,
    MULTICURVE: _CURVES,
    MULTISURFACE: {POLYGON, CURVEPOLYGON},
    POLYHEDRALSURFACE: {POLYGON},
    TIN: {TRIANGLE},
}

# Type code to (base type, has Z, has M): the ISO codes, and the older ones with Z and M in the top bits.
_CODES = {
    code: (base, z, m)
    for base in TYPE_NAMES
    for z in (False, True)
    for m in (False, True)
    for code in (base + 1000 * z + 2000 * m, base | z << 31 | m << 30)
}

FIXED_HEADER_BYTES = 8
ENVELOPE_BYTES = (0, 32, 48, 48, 64)
LITTLE_ENDIAN_FLAG, EMPTY_FLAG, EXTENDED_FLAG = 0x01, 0x10, 0x20
MAX_DEPTH = 30  # GDAL reads nothing much deeper
MAX_ARCS = 100_000  # each may become 90 vertices

_INTEGER = (Struct(">I"), Struct("<I"))
_XY = (Struct(">2d"), Struct("<2d"))


class Kind(IntEnum):
    """What a run of vertices is."""

    POINT = 0
    LINE = 1
    SHELL = 2
    HOLE = 3
    ARCS = 4


_POINT, _LINE, _SHELL, _HOLE, _ARCS = map(int, Kind)


class BlobError(ValueError):
    """The value is not a geometry that can be decoded."""


def blob_header(srs_id: int, envelope_code: int = 0) -> bytes:
    """The fixed part of a little-endian blob's header. The envelope of that code, if any, must follow it."""
    flags = LITTLE_ENDIAN_FLAG | envelope_code << 1
    return b"GP\0" + bytes([flags]) + srs_id.to_bytes(4, "little", signed=True)


# A header with no CRS and no envelope, to put before bare WKB.
BARE_HEADER = blob_header(0)


def wkb_start(value: object) -> int:
    """Where the WKB starts in a blob."""
    if not isinstance(value, bytes):
        raise BlobError(f"the value is {'text' if isinstance(value, str) else 'a number'}, not a blob")
    if value[:2] != b"GP":
        raise BlobError("the blob has no GP header")
    if len(value) < FIXED_HEADER_BYTES:
        raise BlobError("the blob is truncated in its header")
    if value[2]:
        raise BlobError(f"the header has the unknown version {value[2]}")
    if value[3] & EXTENDED_FLAG:
        raise BlobError("the blob is in an extension's own encoding, not WKB")
    envelope = value[3] >> 1 & 7
    if envelope >= len(ENVELOPE_BYTES):
        raise BlobError(f"the header has the unknown envelope code {envelope}")
    return FIXED_HEADER_BYTES + ENVELOPE_BYTES[envelope]


class Walk:
    """The structure of one blob. Raises `BlobError`. Time and memory are linear in the blob's size."""

    __slots__ = (
        "arcs",
        "blob",
        "curved",
        "empty_part",
        "faceted",
        "has_m",
        "has_z",
        "nesting",
        "runs",
        "type",
    )

    def __init__(self, value: object) -> None:
        start = wkb_start(value)
        assert isinstance(value, bytes)
        self.blob = value
        # Five numbers for each run that has vertices: offset, count, kind, ordinates, is big-endian.
        self.runs: list[int] = []
        self.curved = False
        self.arcs = 0
        # Whether a member or a hole has no vertices.
        self.empty_part = False
        # Where the members that GEOS has no type for start.
        self.faceted: list[int] = []
        # A digest of how collections and curves nest, which the runs alone do not tell.
        self.nesting = 0
        try:
            self._geometry(start, COLLECTION, 0)
        except (StructError, IndexError):
            raise BlobError("the WKB is truncated") from None

    def _geometry(self, at: int, parent: int, depth: int) -> int:
        blob = self.blob
        little = blob[at]
        if little > 1:
            raise BlobError(f"the WKB has the unknown byte order {little}")
        integer = _INTEGER[little].unpack_from
        (code,) = integer(blob, at + 1)
        if code not in _CODES:
            raise BlobError(f"the WKB has the unknown geometry type {code}")
        base, z, m = _CODES[code]
        if not depth:
            self.type, self.has_z, self.has_m = base, z, m
        elif base not in _MEMBERS[parent]:
            raise BlobError(f"a {TYPE_NAMES[parent]} holds a {TYPE_NAMES[base]}")
        if self.type > MULTIPOLYGON:
            self.nesting = (self.nesting * 1_000_003 + base + 32 * depth) % (2**61 - 1)
            if base >= POLYHEDRALSURFACE:
                self.faceted.append(at)
            elif base >= CIRCULARSTRING:
                self.curved = True
        ordinates = 2 + z + m
        at += 5
        if base == POINT:
            return self._point(at, ordinates, little)
        if base in (LINESTRING, CIRCULARSTRING):
            return self._run(at, _LINE if base == LINESTRING else _ARCS, ordinates, little)
        (count,) = integer(blob, at)
        at += 4
        if count * 4 > len(blob) - at:
            raise BlobError(f"the WKB is truncated: it claims {count:,} parts or rings")
        if base in (POLYGON, TRIANGLE):
            return self._rings(at, count, ordinates, little)
        if depth >= MAX_DEPTH:
            raise BlobError(f"collections are nested more than {MAX_DEPTH} deep")
        for _ in range(count):
            runs = len(self.runs)
            at = self._geometry(at, base, depth + 1)
            if len(self.runs) == runs:
                self.empty_part = True
        return at

    def _point(self, at: int, ordinates: int, little: int) -> int:
        end = at + 8 * ordinates
        if end > len(self.blob):
            raise BlobError("the WKB is truncated")
        x, y = _XY[little].unpack_from(self.blob, at)
        if x == x or y == y:  # an empty point is stored as NaN, NaN
            self.runs += (at, 1, _POINT, ordinates, 1 - little)
        return end

    def _rings(self, at: int, count: int, ordinates: int, little: int) -> int:
        if not count:
            return at
        end = self._run(at, _SHELL, ordinates, little)
        shell_is_empty = end == at + 4
        for _ in range(count - 1):
            start, end = end, self._run(end, _HOLE, ordinates, little)
            if end == start + 4:
                self.empty_part = True
        if shell_is_empty and end != at + 4 * count:
            raise BlobError("a polygon has holes but an empty outer ring")
        return end

    def _run(self, at: int, kind: int, ordinates: int, little: int) -> int:
        blob = self.blob
        count: int = _INTEGER[little].unpack_from(blob, at)[0]
        at += 4
        if not count:
            return at
        end = at + 8 * ordinates * count
        if end > len(blob):
            raise BlobError(f"the WKB is truncated: it claims {count:,} points")
        if kind == _LINE:
            if count == 1:
                raise BlobError("a line has only one point")
        elif kind == _ARCS:
            if count == 1 or count % 2 == 0:
                raise BlobError(f"a circular string needs 3, 5, 7... points, not {count:,}")
            self.arcs += count // 2
            if self.arcs > MAX_ARCS:
                raise BlobError(f"the geometry has more than {MAX_ARCS:,} arcs, which is the limit")
        else:
            xy = _XY[little].unpack_from
            if xy(blob, at) != xy(blob, end - 8 * ordinates):
                raise BlobError("a ring is not closed")
            if count < 3:
                raise BlobError("a ring has fewer than 3 points")
        self.runs += (at, count, kind, ordinates, 1 - little)
        return end


def facets_as_polygons(blob: bytes) -> bytes:
    """The blob with its triangles as polygons, and its TINs and polyhedral surfaces as collections."""
    patched = bytearray(blob)
    for at in Walk(blob).faceted:
        integer = _INTEGER[blob[at]]
        base, z, m = _CODES[integer.unpack_from(blob, at + 1)[0]]
        stand_in = POLYGON if base == TRIANGLE else COLLECTION
        integer.pack_into(patched, at + 1, stand_in + 1000 * z + 2000 * m)
    return bytes(patched)

"""What is kept of a sampled value, so that a later version can tell how it changed. No text is kept."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airflow_gpkg_quality.geopackage.values import parse_instant


class ValueKind(IntEnum):
    MISSING = 0  # NULL or blank.
    NUMBER = 1
    INSTANT = 2
    TEXT = 3
    BLOB = 4


Traits = NDArray[np.void]
TRAITS = np.dtype(
    [
        ("kind", "u1"),
        # The number, also of a numeral in text, or an instant's seconds since 1970. NaN for the rest.
        ("number", "<f8"),
        ("length", "<u4"),
        # Hashes: of the text without letter case or padding, and of the first two characters.
        ("folded", "<u2"),
        ("start", "u1"),
        ("accented", "?"),
        ("garbled", "?"),
        ("placeholder", "?"),
    ]
)

_PLACEHOLDER_TEXT = re.compile(
    r"[<(\[]?(nan|none|null|nil|na|n/a|n\.a\.|nat|undefined|unknown|missing|tbd|todo"
    r"|no data|not available)[>)\]]?"
    r"|\\n|x{3,}|[-?]+|0(\.0)?|-1|-9{2,}|#n/a|#[a-z/0]+[!?]|0000-00-00|\[object object\]"
)
_PLACEHOLDER_NUMBERS = frozenset(
    (0, -1, -99, -999, -9999, -99999, 999, 9999, 99999, 999999, -32768, 32767, 65535, -(2**31), 2**31 - 1)
)
_PLACEHOLDER_DAYS = ("0001-01-01", "1753-01-01", "1899-12-3", "1900-01-01", "1970-01-01", "9999-12-31")
# The bytes that continue a UTF-8 character, as Latin-1 and Windows-1252 show them.
_TRAIL = "[\x80-\xbf" + bytes(range(0x80, 0xA0)).decode("cp1252", "ignore") + "]"
_GARBLED = re.compile(
    f"[\xc2-\xc5\xce-\xd1\xd7-\xd9]{_TRAIL}|[\xe0-\xef]{_TRAIL}{{2}}|[\ufffd\x80-\x9f\ud800-\udfff]"
)
# A quantity that is stored as text. Longer runs of digits, and those that start with 0, are codes.
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,7})(\.[0-9]+)?")
_MISSING = (ValueKind.MISSING, math.nan, 0, 0, 0, False, False, False)


def traits_of(cells: Sequence[Any]) -> Traits:
    """Return the traits of each stored value."""
    positions: dict[Any, int] = {}
    which = [positions.setdefault(cell, len(positions)) for cell in cells]
    return np.array(list(map(_describe, positions)), TRAITS)[np.array(which, np.intp)]


def _describe(cell: Any) -> tuple[Any, ...]:
    if isinstance(cell, int | float):
        is_placeholder = cell in _PLACEHOLDER_NUMBERS or abs(cell) > 1e37
        return ValueKind.NUMBER, cell, 0, 0, 0, False, False, is_placeholder
    if isinstance(cell, bytes):
        return ValueKind.BLOB, math.nan, len(cell), 0, zlib.crc32(cell[:2]) & 0xFF, False, False, not cell
    if cell is None or not (text := cell.strip()):
        return _MISSING
    if instant := parse_instant(text):
        is_placeholder = text.startswith(_PLACEHOLDER_DAYS)
        return ValueKind.INSTANT, instant.timestamp(), len(cell), 0, 0, False, False, is_placeholder
    accented, folded = not text.isascii(), text.casefold()
    garbled = accented and _GARBLED.search(text) is not None
    hashes = _hash(folded) & 0xFFFF, _hash(text[:2]) & 0xFF
    number = float(text) if _NUMERAL.fullmatch(text) else math.nan
    is_placeholder = _PLACEHOLDER_TEXT.fullmatch(folded) is not None
    return ValueKind.TEXT, number, len(cell), *hashes, accented, garbled, is_placeholder


def _hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))

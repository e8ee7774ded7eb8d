"""Pack JSON into compressed text, which a page can hold and a browser can unpack."""

from __future__ import annotations

import base64
import json
import zlib
from typing import Any

from pydantic_core import to_json

# A browser parses this much JSON in well under a second.
LARGEST_UNPACKED_BYTES = 48_000_000
# Higher levels take several times as long, to save about a tenth.
_LEVEL = 3


def pack(value: object) -> str:
    """Return the value as JSON, deflated and in base64, so that nothing in it can end a script element."""
    return base64.b64encode(zlib.compress(to_json(value, inf_nan_mode="null"), _LEVEL)).decode()


def unpack(text: str | bytes) -> Any:
    """Undo `pack`. Raises `ValueError` if the text is damaged or unpacks to more than a page may hold."""
    try:
        return json.loads(zlib.decompressobj().decompress(base64.b64decode(text), LARGEST_UNPACKED_BYTES))
    except zlib.error as error:
        raise ValueError(str(error)) from error

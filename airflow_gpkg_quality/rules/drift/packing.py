"""Arrays as short JSON text."""

from __future__ import annotations

import base64
import zlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def pack(records: NDArray[Any]) -> str:
    """Byte by byte across the records, so that the high bytes, which are much alike, compress well."""
    planes = records.view(np.uint8).reshape(len(records), records.itemsize).T
    return base64.b64encode(zlib.compress(planes.tobytes(), 9)).decode()


def unpack(text: str, dtype: DTypeLike) -> NDArray[Any]:
    planes = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)
    return np.frombuffer(planes.reshape(np.dtype(dtype).itemsize, -1).T.tobytes(), dtype)

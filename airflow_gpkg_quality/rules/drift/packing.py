"""Arrays as short JSON text, and a hash that is the same on every machine and in every version."""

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


def scramble(numbers: NDArray[np.int64]) -> NDArray[np.uint64]:
    """One to one, and with no trace of the order. Stored samples depend on it, so it must never change."""
    bits: NDArray[np.uint64] = numbers.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits

"""When values in two layers are the same key."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any


def key_of(value: object) -> Hashable:
    """Files differ in how they type one code, so 7, 7.0 and '7' are one key. '007' is another."""
    if type(value) is float and value.is_integer():
        value = int(value)
    return str(value) if type(value) in (int, float) else value


def keys_of(*columns: Sequence[Any]) -> Sequence[Hashable]:
    """A key for each row; None where any of its columns is NULL."""
    keyed = [cells if set(map(type, cells)) <= {str} else list(map(key_of, cells)) for cells in columns]
    return keyed[0] if len(keyed) == 1 else [None if None in row else row for row in zip(*keyed, strict=True)]

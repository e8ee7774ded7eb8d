"""Read an operator's arguments, which a template may have turned into text."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeVar

from airflow.sdk import ObjectStoragePath

from airflow_gpkg_quality.errors import UsageError

_Number = TypeVar("_Number", int, float)
# What a template or a task that has no value comes out as.
NOTHING = (None, "", "None")


def templatable(address: Any) -> Any:
    """A path object as text, in which Airflow renders templates and which holds no storage options."""
    return str(address) if isinstance(address, ObjectStoragePath | os.PathLike) else address


def given(name: str, value: Any) -> Any:
    """Return the one address that a template or a task gave. Nothing at all must not mean "no contract"."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if value in NOTHING or isinstance(value, list):
        advice = ". Give the sensor limit=1, or map over them" if isinstance(value, list) and value else ""
        raise UsageError(f"{name} should be one address, and came out as {value!r}{advice}")
    return value


def number(name: str, value: Any, kind: Callable[[Any], _Number]) -> _Number:
    """Convert an argument that a template may have turned into text, with `int` or `float`."""
    try:
        return kind(value)
    except (TypeError, ValueError):
        wanted = "must be a whole number" if kind is int else "takes numbers"
        raise UsageError(f"{name} {wanted}, not {value!r}") from None

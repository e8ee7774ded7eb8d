"""A column as a pandas series, in which no stored value has been repaired or coerced."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.types import ColumnType
from airflow_gpkg_quality.geopackage.values import Values, parse_instant

_TYPE_OF_VALUE: dict[type, ColumnType] = {int: "integer", float: "real", str: "text", bytes: "blob"}
_EXACT_IN_A_FLOAT = 2**53
# pandas would decode a stray blob into text that could then pass.
_STRAY_BLOB = "\N{REPLACEMENT CHARACTER}"


class StoredColumn:
    """One column's values. Without a declared type, it has the type of most of them."""

    def __init__(self, stored: list[Any], declared: ColumnType | None = None) -> None:
        self.stored = stored
        self._values = Values.of(stored)
        self.type = declared or self._usual_type()
        self.holds_dates = self.type in ("date", "datetime")

    def _usual_type(self) -> ColumnType:
        counts = Counter(map(type, self._values.present))
        usual = _TYPE_OF_VALUE.get(max(counts, key=counts.__getitem__, default=str), "text")
        return "real" if usual == "integer" and float in counts else usual

    @cached_property
    def misfits(self) -> list[int]:
        """The rows whose value is not of the column's type."""
        values = self._values
        if self.holds_dates:
            rows = values.rows[:0] if values.are_instants else values.rows_failing(parse_instant)
        elif self.type == "boolean":
            rows = values.rows_failing(lambda value: value in (0, 1))
        else:
            kinds = {kind for kind, name in _TYPE_OF_VALUE.items() if name == self.type}
            kinds |= {int} if self.type == "real" else set()
            if values.kinds <= kinds:
                return []
            rows = values.rows_failing(lambda value: type(value) in kinds)
        return list(rows.tolist())

    @cached_property
    def objects(self) -> Any:
        return pd.Series(self.stored, dtype=object)

    @cached_property
    def typed(self) -> Any:
        """A series in the column's own dtype, in which misfits are missing."""
        values = self.stored.copy()
        for row in self.misfits:
            values[row] = None
        if self.holds_dates:
            instants = np.full(len(values), None)
            instants[self._values.rows] = self._values.instants
            return pd.Series(pd.to_datetime(instants, utc=True))
        if self.type in ("integer", "boolean"):
            return pd.Series(values, dtype="Int64" if self.type == "integer" else "boolean")
        inexact = int in self._values.kinds and any(
            type(value) is int and abs(value) > _EXACT_IN_A_FLOAT for value in values
        )
        return pd.Series(values, dtype="float64" if self.type == "real" and not inexact else object)

    def series(self) -> Any:
        """`typed` if every value fits. Otherwise objects, with the misfits as they are stored."""
        if not self.misfits:
            return self.typed
        values = self.typed.to_numpy(dtype=object, na_value=None, copy=True)
        for row in self.misfits:
            values[row] = _STRAY_BLOB if isinstance(self.stored[row], bytes) else self.stored[row]
        return pd.Series(values, dtype=object)


def free_name(layer: Layer, name: str) -> str:
    """The name for a column that a frame adds. If an attribute has it, it gets an underscore in front."""
    return free_name(layer, f"_{name}") if layer.column(name) else name

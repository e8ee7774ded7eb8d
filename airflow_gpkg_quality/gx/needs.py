"""Which rows and columns of a layer an expectation has to see."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

from great_expectations.expectations.expectation import (
    ColumnMapExpectation,
    ColumnPairMapExpectation,
    MulticolumnMapExpectation,
)

from airflow_gpkg_quality.gx.base import DescribedExpectation

_OF_SCHEMA = re.compile(r"expect_(table_column|column_to_exist|table_crs)")
_OF_SPREAD = re.compile(r"z_scores|outliers")
_OF_OTHER_ROWS = re.compile(r"to_be_(unique|increasing|decreasing)$")


class Reach(Enum):
    """Which rows an expectation has to see."""

    SCHEMA = auto()  # No row at all.
    ROW = auto()  # Each row alone.
    ROWS = auto()  # Rows against each other: some of them can show a fault, but not that there is none.
    LAYER = auto()  # Some of the rows show nothing either way.


def judges_rows(expectation: Any) -> bool:
    return isinstance(
        expectation, ColumnMapExpectation | ColumnPairMapExpectation | MulticolumnMapExpectation
    )


def is_known(expectation: Any) -> bool:
    """Whether the expectation is GX's or this package's. What a user's own reads cannot be told."""
    return isinstance(expectation, DescribedExpectation) or type(expectation).__module__.startswith(
        "great_expectations."
    )


def reach_of(expectation: Any) -> Reach:
    kind = expectation.expectation_type
    if is_known(expectation) and _OF_SCHEMA.match(kind):
        return Reach.SCHEMA
    if not judges_rows(expectation) or _OF_SPREAD.search(kind):
        return Reach.LAYER
    return Reach.ROW if is_known(expectation) and not _OF_OTHER_ROWS.search(kind) else Reach.ROWS


def subjects_of(expectation: Any) -> list[str]:
    """The columns whose values an expectation judges, as it spells them."""
    if reach_of(expectation) is Reach.SCHEMA:
        return []
    single = (
        getattr(expectation, key, None) for key in ("column", "column_A", "column_B", "geometry_column")
    )
    return list(dict.fromkeys(filter(None, [*single, *(getattr(expectation, "column_list", None) or ())])))


def condition_columns(expectation: Any, available: list[str]) -> list[str]:
    """The columns that an expectation's `row_condition` reads or, if that is text, mentions."""

    def walk(part: Any) -> Iterator[str]:
        if isinstance(part, str):
            yield from (name for name in available if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", part))
        elif isinstance(part, dict):
            if "column" in part:
                yield part["column"]["name"]
            for inner in (part.get("pass_through_filter"), *part.get("conditions", ())):
                yield from walk(inner)

    return list(dict.fromkeys(walk(expectation.dict().get("row_condition"))))

"""What a mapped task can know of its own item, and of the others."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from airflow.sdk import Context

from airflow_gpkg_quality.airflow_internals import expanded_over, fetched
from airflow_gpkg_quality.operators.base import map_index_of


def index_of(task: Any, other: Any, context: Context) -> int:
    """The instance of `other` that belongs with this one of `task`, or -1 if they are not mapped together."""
    group, theirs = task.get_closest_mapped_task_group(), other.get_closest_mapped_task_group()
    return map_index_of(context) if group and theirs and group.group_id == theirs.group_id else -1


def mapped_items(task: Any, context: Context) -> list[set[str]]:
    """The texts in each item that the task, or its group, is mapped over. Empty if it is not mapped."""
    items = fetched(task.render_template(expanded_over(task), context)) or ()
    if isinstance(items, Mapping):
        # As `expand` does: each combination of its arguments, and a mapping as pairs.
        arguments = map(fetched, items.values())
        items = itertools.product(*(one.items() if isinstance(one, dict) else one for one in arguments))
    return [set(_texts(item)) for item in items]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(part)
    else:
        yield str(value)

"""Work done side by side, whose results are wanted one by one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from airflow_gpkg_quality.workers import Job, stream_jobs, worker_count

T = TypeVar("T")


def in_order(tasks: Sequence[Callable[[], T]], seconds: float) -> Iterator[T]:
    """The results of the tasks, from worker processes. Raises what a task raised."""
    early: dict[int, T] = {}
    due = 0
    for index, result in stream_jobs([Job(task, seconds) for task in tasks], worker_count()):
        if isinstance(result, Exception):
            raise result
        early[index] = result
        while due in early:
            yield early.pop(due)
            due += 1

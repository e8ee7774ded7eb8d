"""Something to wait for, in a form that a worker can hand to the triggerer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

_MOST_DESCRIBED = 10


@dataclass(frozen=True)
class Sighting:
    # The sensor's result, or None while it must wait.
    found: Any = None
    # A sentence for each thing that is not ready. Sentences may quote file names.
    waiting: tuple[str, ...] = ()

    def describe(self) -> str:
        """One line that is safe to log."""
        from airflow_gpkg_quality.reports.text import log_safe

        left_out = len(self.waiting) - _MOST_DESCRIBED
        more = f"; and {left_out:,} more" if left_out > 0 else ""
        return "; ".join(map(log_safe, self.waiting[:_MOST_DESCRIBED])) + more


@dataclass(frozen=True)
class Watch(ABC):
    """Its fields are plain JSON. It remembers nothing, so any process can look at any time."""

    @abstractmethod
    def look(self) -> Sighting:
        """It may block, and never forks."""

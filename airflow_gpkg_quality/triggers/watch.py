"""Something to wait for, in a form that a worker can hand to the triggerer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from airflow_gpkg_quality.text import log_safe

_MOST_DESCRIBED = 10


@dataclass(frozen=True)
class WatchResult:
    # The sensor's result, or None while it must wait.
    found: Any = None
    # A sentence for each thing that is not ready. Sentences may quote file names.
    waiting: tuple[str, ...] = ()

    def describe(self) -> str:
        """Say what is not ready, in one line that is safe to log."""

        left_out = len(self.waiting) - _MOST_DESCRIBED
        more = f"; and {left_out:,} more" if left_out > 0 else ""
        return "; ".join(map(log_safe, self.waiting[:_MOST_DESCRIBED])) + more


@dataclass(frozen=True)
class Watch(ABC):
    """A condition whose fields are plain JSON. It keeps no state, so any process can test it."""

    @abstractmethod
    def look(self) -> WatchResult:
        """Test the condition once. This may block, and never forks."""

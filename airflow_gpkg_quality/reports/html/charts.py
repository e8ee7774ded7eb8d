"""Small line charts, laid out here and drawn as SVG so that they need no script."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

WIDTH, HEIGHT = 300, 84
_MARGIN = 6


class Reading(NamedTuple):
    at: datetime
    value: float
    # As words, such as "3 of 1,000".
    label: str
    limit: float | None = None
    is_bad: bool = False
    # Why it cannot be compared with the reading before it.
    break_reason: str | None = None


class Dot(NamedTuple):
    x: float
    y: float
    reading: Reading


@dataclass(frozen=True)
class Trend:
    title: str
    kind: Literal["rate", "count", "bytes"]
    readings: Sequence[Reading]

    @property
    def top(self) -> float:
        """The top of the axis. Every axis starts at zero, so that noise looks like noise."""
        return max(max(one.value, one.limit or 0) for one in self.readings)

    @property
    def dots(self) -> list[Dot]:
        step = (WIDTH - 2 * _MARGIN) / max(1, len(self.readings) - 1)
        top = self.top
        return [
            Dot(round(_MARGIN + index * step, 1), _height(one.value, top), one)
            for index, one in enumerate(self.readings)
        ]

    @property
    def line(self) -> str:
        dots = self.dots
        return "".join(
            f"{'M' if dot is dots[0] or dot.reading.break_reason else 'L'}{dot.x} {dot.y}" for dot in dots
        )

    @property
    def limit_line(self) -> str:
        """The threshold's SVG path. It has a step for each reading, since a contract can change it."""
        half, top = (WIDTH - 2 * _MARGIN) / max(1, len(self.readings) - 1) / 2, self.top
        path, previous = "", None
        for x, _, reading in self.dots:
            if reading.limit is not None:
                if reading.limit != previous:
                    path += f"M{max(0, x - half):.1f} {_height(reading.limit, top)}"
                path += f"H{min(WIDTH, x + half):.1f}"
            previous = reading.limit
        return path


def _height(value: float, top: float) -> float:
    return round(HEIGHT - _MARGIN - (HEIGHT - 2 * _MARGIN) * value / (top or 1), 1)

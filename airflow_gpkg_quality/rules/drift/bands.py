"""A total held against its earlier values: the band, the rolling median and the slow slide."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from pydantic import JsonValue

from airflow_gpkg_quality.contract.drift import Band, SlidingBand

# A slide is more than two steps, and what it wins back on the way is small beside what it loses.
_FEWEST_STEPS = 3
_MOST_WON_BACK = 0.25
_LEAST_SLIDE = 0.1
_ROUNDING = 1e-9


def percent(share: float) -> str:
    return f"{round(share * 100, 1 if abs(share) >= 0.01 else 3):,g}%"


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def reference(band: Band, published: Sequence[float]) -> float:
    return statistics.median_low(published[: band.window]) if band.against == "median" else published[0]


def band_in_words(band: Band, default: float) -> str:
    fall, rise = band.sides(default)
    basis = (
        f"the median of {band.window} published files" if band.against == "median" else "the published file"
    )
    sides = [
        f"{percent(most)} {side}" for most, side in ((fall, "below"), (rise, "above")) if most < math.inf
    ]
    if not sides:
        return f"free to differ from {basis}"
    return f"within {percent(fall)} of {basis}" if fall == rise else f"at most {' and '.join(sides)} {basis}"


@dataclass(frozen=True)
class Change:
    """`published` is newest first."""

    now: float
    published: Sequence[float]
    band: Band
    default: float

    @property
    def before(self) -> float:
        fall, rise = self.band.sides(self.default)
        # Two files that fit one band are never this far apart, so such a step was published on purpose.
        widest = (1 + rise) / (1 - fall) if fall < 1 else math.inf
        steps = enumerate(pairwise(self.published), 1)
        end = next((at for at, pair in steps if max(pair) > widest * min(pair)), None)
        return reference(self.band, self.published[:end])

    @property
    def share(self) -> float:
        return self.now / self.before - 1 if self.before else 0.0

    @property
    def limit(self) -> float:
        return self.band.sides(self.default)[self.share > 0]

    @property
    def is_outside(self) -> bool:
        return abs(self.share) > self.limit + _ROUNDING

    @property
    def details(self) -> dict[str, JsonValue]:
        return {"before": self.before, "after": self.now, "change": round(self.share, 6)}

    def __str__(self) -> str:
        median = "a median of " if self.band.against == "median" and len(self.published) > 1 else ""
        if self.now == self.before:
            return f"stayed at {median}{figure(self.now)}"
        by = f" by {percent(abs(self.share))}," if self.before else ""
        verb = "fell" if self.now < self.before else "rose"
        return f"{verb}{by} from {median}{figure(self.before)} to {figure(self.now)}"

    def slide(self, slack: float = 0) -> str | None:
        """In words, if the total has been falling by steps that each passed. A loss of `slack` is none."""
        band = self.band
        if not isinstance(band, SlidingBand) or band.slide is False or self.now >= self.published[0]:
            return None
        step = band.sides(self.default)[0]
        limit = max(2 * step, _LEAST_SLIDE) if band.slide is True else band.slide
        won_back = 0.0
        for steps, (later, earlier) in enumerate(pairwise([self.now, *self.published]), 1):
            if later < earlier * (1 - step) - slack:
                break  # A drop like that was published on purpose.
            won_back += max(0, later - earlier)
            lost = earlier - self.now
            steady = steps >= _FEWEST_STEPS and won_back <= _MOST_WON_BACK * lost
            if steady and lost > max(limit * earlier, slack):
                return (
                    f"has slid by {percent(lost / earlier)} over {steps} deliveries, from {figure(earlier)} "
                    f"to {figure(self.now)}; a slide may lose {percent(limit)}"
                )
        return None

"""What earlier publications show to be usual for a layer."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.manifest import LayerManifest, Manifest

# The entry of a layer's profile that says how it differed from the file before: shares by kind and column.
SHARES = "shares"
# The kind for any change but a small revision. The geometry and whole rows stand under the column "".
CHANGED = "changed"
# With fewer earlier updates, nothing is known to be steady.
ENOUGH_UPDATES = 4


def with_shares(manifest: Manifest, shares: Mapping[str, Any]) -> Manifest:
    """Return the manifest with the shares of each layer's features that changed. They hold no values."""
    layers = {
        name: layer.model_copy(update={"profile": {**layer.profile, SHARES: shares[name]}})
        for name, layer in manifest.layers.items()
        if name in shares
    }
    return manifest.model_copy(update={"layers": manifest.layers | layers})


def repeated(sizes: Sequence[float]) -> float:
    """Return the size that was reached twice, and a fifth of the time. A single event is no habit."""
    ranked = sorted(sizes, reverse=True)
    return ranked[max(1, len(ranked) // 5)] if len(ranked) > 1 else 0


def was_decided(manifest: Manifest) -> bool:
    """Return whether a person put this file in place, by a rollback or an override of a drift rule."""
    how = manifest.publication
    overridden = how.override.rules if how and how.override else ()
    return bool(how and how.rollback) or any(rule.startswith("drift.") for rule in overridden)


@dataclass(frozen=True)
class Habits:
    """One layer in the recent publications, newest first, also those before an override."""

    name: str
    manifests: Sequence[Manifest]

    @cached_property
    def _layers(self) -> list[tuple[LayerManifest, bool]]:
        found = ((named(one.layers, self.name), was_decided(one)) for one in self.manifests)
        return [(layer, decided) for layer, decided in found if layer]

    def _shares(self, kind: str, column: str) -> list[float]:
        known: list[Any] = [layer.profile[SHARES] for layer, _ in self._layers if SHARES in layer.profile]
        return [named(shares.get(kind, {}), column) or 0 for shares in known]

    @property
    def are_known(self) -> bool:
        return len(self._shares(CHANGED, "")) >= ENOUGH_UPDATES

    def is_usual(self, kind: str, share: float, column: str = "") -> bool:
        """Return whether it has happened again and again, to at least half as many features."""
        return 0 < share <= 2 * repeated(self._shares(kind, column))

    def has_precedent(self, kind: str, share: float, column: str, *, lately: bool) -> bool:
        """Return whether it has happened to at least half as many features: at all, or in the last update."""
        return 0 < share <= 2 * max(self._shares(kind, column)[: 1 if lately else None], default=0)

    def count_steps(self, *, decided: bool) -> list[float]:
        """Return the logarithm of each update's factor on the count, with or without `decided` ones."""
        return [
            math.log(later.count / earlier.count)
            for (later, by_person), (earlier, _) in pairwise(self._layers)
            if later.count and earlier.count and (decided or not by_person)
        ]

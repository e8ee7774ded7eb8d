"""A delivery and the published file, compared layer by layer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from airflow_gpkg_quality.comparison.changes import LayerChanges
from airflow_gpkg_quality.comparison.fingerprints import Fingerprints
from airflow_gpkg_quality.comparison.rows import LayerRows
from airflow_gpkg_quality.errors import CannotJudge
from airflow_gpkg_quality.geopackage.identifiers import fold
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.results import ChangeSummary


@dataclass(frozen=True)
class PublishedFeatures:
    """The published file's fingerprints by layer, and a way to its values."""

    layers: Mapping[str, Fingerprints]
    # Opens the file itself, at the first call. It gives None if the file has gone or cannot be read.
    package: Callable[[], Package | None]
    # False if opening the file means a download, which only a block is worth.
    is_at_hand: bool

    def layer(self, name: str) -> Fingerprints | None:
        """Return a layer's fingerprints, whatever the letter case of its name."""
        found = (one for key, one in self.layers.items() if fold(key) == fold(name))
        return self.layers.get(name) or next(found, None)

    def rows(self, name: str, *, blocks: bool) -> LayerRows | None:
        """Return a reader of a published layer, if the file is at hand or a block needs explaining."""
        package = self.package() if blocks or self.is_at_hand else None
        layer = package.catalogue.layer(name) if package else None
        return LayerRows(package, layer) if package and layer and not layer.fault else None


@dataclass
class FileChanges:
    """Matches a layer's features when it is first asked to, and keeps only the last layer's in memory.

    The drift rules leave here, by layer, what the manifest and the report keep of the comparison.
    """

    published: PublishedFeatures
    # The delivery's fingerprints by layer, or why they could not be taken.
    delivered: Mapping[str, Fingerprints] | Exception
    shares: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    summaries: dict[str, ChangeSummary] = field(default_factory=dict)
    _last: dict[str, LayerChanges] = field(default_factory=dict)

    def layer(self, rows: LayerRows, id_columns: tuple[str, ...], *, same_crs: bool) -> LayerChanges | None:
        """Return the changes of the delivered layer that `rows` reads, if both versions have fingerprints."""
        name = rows.layer.name
        if isinstance(self.delivered, Exception):
            raise CannotJudge(f"the delivery's fingerprints could not be taken: {self.delivered}")
        if name not in self._last:
            self._last.clear()
            old, new = self.published.layer(name), self.delivered.get(name)
            if old is None or new is None:
                return None
            self._last[name] = LayerChanges(old, new, rows, id_columns, same_crs=same_crs)
        return self._last[name]

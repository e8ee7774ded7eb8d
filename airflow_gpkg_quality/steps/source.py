"""The layer that a step reads."""

from __future__ import annotations

import math
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import shapely

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.errors import InputError, UsageError, suggest
from airflow_gpkg_quality.geopackage.batches import Batch, Selection, read_batches
from airflow_gpkg_quality.geopackage.catalogue import Column, GeometryColumn, Layer
from airflow_gpkg_quality.geopackage.package import Package, open_package
from airflow_gpkg_quality.geopackage.snapshot import require_unchanged
from airflow_gpkg_quality.geopackage.spans import split
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.storage import Address, Location, locate
from airflow_gpkg_quality.workers import in_order

T = TypeVar("T")
# An overlay costs far more than the pass over a file that the limit is made for.
_PASSES = 100


@dataclass(frozen=True)
class Source:
    address: Address
    package: Package
    layer: Layer
    geometry: GeometryColumn

    def column(self, name: str) -> Column:
        if found := self.layer.column(name):
            return found
        advice = suggest(name, (column.name for column in self.layer.columns))
        raise UsageError(f"{self.layer.name} has no attribute column {name!r}; {advice}")

    def metric_scale(self) -> MetricScale:
        """Return the layer's scale, for a step that works in metres. A layer without a CRS is refused."""
        scale = MetricScale(self.layer.crs.proj)
        if not scale.known:
            raise InputError(
                f"{self.address}: {self.layer.name} has no CRS, so its units are unknown "
                "and a tolerance in metres means nothing"
            )
        return scale

    def scan(self, work: Callable[[Batch], T]) -> Iterator[T]:
        """`work` done on each batch, in fid order. Every scan sees the same batches."""

        def work_through(selection: Selection) -> list[T]:
            return list(map(work, read_batches(self.package.connection, self.layer, (), selection)))

        spans = split(self.package.connection, self.layer, self.package.snapshot.bytes)
        for results in self.side_by_side([partial(work_through, span) for span in spans]):
            yield from results

    def side_by_side(self, tasks: Sequence[Callable[[], T]]) -> Iterator[T]:
        """The results of the tasks, in order, from worker processes."""
        return in_order(tasks, _PASSES * limits.job_seconds(self.package.snapshot.bytes))

    def require_unchanged(self) -> None:
        require_unchanged(self.package.snapshot.input, self.package.snapshot.signature)

    def refusal(self, problems: dict[int, str], what: str) -> InputError:
        """The error for features that a step can neither process nor pass on, given the reason by fid."""
        listed = "; ".join(f"fid {fid}: {reason}" for fid, reason in sorted(problems.items())[:5])
        return InputError(
            f"{self.address}: {self.layer.name} has {len(problems):,} {what} "
            f"({listed}{'; ...' if len(problems) > 5 else ''}). Nothing was written."
        )


def require_metres(tolerance_m: object) -> float:
    """Return a step's `tolerance_m`, or raise `UsageError` if it is not a distance."""
    if isinstance(tolerance_m, bool) or not (
        isinstance(tolerance_m, int | float) and 0 <= tolerance_m < math.inf
    ):
        raise UsageError(f"tolerance_m must be a number of metres, 0 or more, not {tolerance_m!r}")
    return tolerance_m


@contextmanager
def open_source(location: Location, layer: str | None, argument: str = "layer") -> Iterator[Source]:
    """The named layer, or else the only one with geometry. `argument` is what the caller calls the name."""
    address = locate(location)
    with open_package(address) as package:
        spatial = [
            one for one in package.catalogue.layers if one.data_type == "features" and not one.is_housekeeping
        ]
        if layer is None and not spatial:
            raise InputError(f"{address} has no layer with geometry")
        found = package.choose_layer(
            layer, [one for one in spatial if not one.is_view] or spatial, f"{argument}="
        )
        if found.geometry is None:
            raise UsageError(f"{address}: {found.name} has no geometry column")
        try:
            yield Source(address, package, found, found.geometry)
        except (sqlite3.Error, shapely.errors.GEOSException, ChildProcessError, RuntimeError) as error:
            raise InputError(f"{address}: {found.name} cannot be processed: {error}") from error

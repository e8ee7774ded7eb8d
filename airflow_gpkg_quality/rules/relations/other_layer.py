"""Read the layer that a rule compares with, from the delivery or from another file."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.contract.relations import OtherLayer
from airflow_gpkg_quality.geopackage.batches import Selection, read_batches
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.package import Package, open_package
from airflow_gpkg_quality.rules.base import CannotJudge, Target
from airflow_gpkg_quality.rules.relations.base import once_a_check, spelt_as_in
from airflow_gpkg_quality.rules.sql.functions import add_functions
from airflow_gpkg_quality.workers import run_isolated


@dataclass(frozen=True)
class OtherRows:
    layer: Layer
    fids: list[int]
    # By the names that were asked for.
    cells: dict[str, list[Any]]
    blobs: list[Any]


def read_other(
    target: Target,
    other: OtherLayer,
    columns: Sequence[str] = (),
    *,
    optional: Sequence[str] = (),
    geometry: bool = False,
) -> OtherRows:
    """All rows that `other` chooses, also in a sampled run. Raises `CannotJudge` with the cause."""
    file = other.address("file") if other.file else None

    def read() -> OtherRows:
        try:
            with open_package(file) if file else nullcontext(target.package) as package:
                if file and other.where:
                    add_functions(package, target.contract)
                layer = package.choose_layer(other.layer, argument="the key `layer`")
                if geometry and layer.geometry is None:
                    raise CannotJudge("it has no geometry column")
                names = {name: spelt_as_in(layer, name) for name in columns}
                names |= {name: found.name for name in optional if (found := layer.column(name))}
                seconds = limits.job_seconds(package.snapshot.bytes)
                rows = run_isolated(lambda: _rows(package, layer, names, other.where, geometry), seconds)
        except Exception as error:
            raise CannotJudge(f"{other} cannot be used: {error}") from None
        # An empty layer of the delivery is data. Anywhere else it is a broken export or a wrong condition.
        if other.file and not rows.fids:
            raise CannotJudge(f"{other} cannot be used: it has no rows")
        return rows

    return once_a_check(target, (file, other.layer, other.where, *columns, None, *optional, geometry), read)


def _rows(
    package: Package, layer: Layer, names: dict[str, str], where: str | None, geometry: bool
) -> OtherRows:
    rows = OtherRows(layer, [], {name: [] for name in names}, [])
    chosen = Selection(where=(where,) if where else ())
    for batch in read_batches(package.connection, layer, names.values(), chosen, geometry=geometry):
        rows.fids.extend(batch.fids.tolist())
        for name, stored in names.items():
            rows.cells[name].extend(batch.stored(stored))
        if geometry and layer.geometry:
            rows.blobs.extend(batch.stored(layer.geometry.name))
    return rows

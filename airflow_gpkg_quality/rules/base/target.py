"""The file or layer that a rule judges."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from airflow_gpkg_quality.contract.model import Contract, LayerContract
from airflow_gpkg_quality.errors import CannotJudge as CannotJudge
from airflow_gpkg_quality.geopackage.batches import Batch, Selection, read_batches
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.manifest import Manifest, Scope
from airflow_gpkg_quality.storage import Address

_FIDS_PER_QUERY = 100_000


@dataclass(frozen=True, eq=False)
class Target:
    """The file, or one layer of it, with what the contract says of it."""

    package: Package
    contract: Contract
    # Where the delivery lies, for rules about the files that come with it.
    source: Address
    now: datetime
    # Which rows the scan reads. Always "full" for a layer that the sample covers whole.
    scope: Scope
    workers: int
    # For the file as a whole these are blank. A missing layer is a blank one with its name.
    layer: Layer
    layer_contract: LayerContract
    # What the drift rules will compare with.
    baseline: Manifest | None = None
    # False in a plain check, which has no drift rules. True also on a first run.
    compares: bool = False

    def column(self, name: str) -> str:
        """Spell a contract's column as the file does. A column that the file lacks keeps its name."""
        found = self.layer.column(name)
        return found.name if found else name

    @property
    def id_columns(self) -> tuple[str, ...]:
        """The columns that make up a business id. Empty unless the contract names some and all exist."""
        names = self.layer_contract.id_columns
        return tuple(map(self.column, names)) if all(map(self.layer.column, names)) else ()

    @property
    def attributes(self) -> list[str]:
        """The layer's columns without the fid, in an order that an export does not change."""
        names = (one.name for one in self.layer.columns if one.name != self.layer.fid_column)
        return sorted(names, key=str.casefold)

    def batches(
        self,
        columns: Iterable[str] = (),
        *,
        fids: Sequence[int] | Ints | None = None,
        where: Iterable[str | None] = (),
        geometry: bool = True,
    ) -> Iterator[Batch]:
        """Read the layer outside the scan: the rows with `fids`, or else all, even in a sampled check.

        The rows also meet each SQL condition in `where`. Their business ids always come too.
        """
        columns, conditions = tuple(columns), tuple(filter(None, where))
        chunks: Iterable[Any] = [fids]
        # A view may have no index to find fids by, so it is read only once.
        if fids is not None and not (self.layer.is_view and len(fids)):
            chunks = (fids[start : start + _FIDS_PER_QUERY] for start in range(0, len(fids), _FIDS_PER_QUERY))
        for chunk in chunks:
            chosen = Selection(
                fids=chunk.tolist() if isinstance(chunk, np.ndarray) else chunk, where=conditions
            )
            yield from read_batches(
                self.package.connection,
                self.layer,
                columns,
                chosen,
                id_columns=self.id_columns,
                geometry=geometry,
            )

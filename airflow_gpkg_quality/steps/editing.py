"""The frame that all steps share: copy the file, patch one layer, put the copy in place, and account."""

from __future__ import annotations

import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from airflow_gpkg_quality.errors import StorageError, UsageError
from airflow_gpkg_quality.geopackage.batches import Batch, Selection, read_batches
from airflow_gpkg_quality.geopackage.connection import decode_text
from airflow_gpkg_quality.geopackage.replacing import replacing
from airflow_gpkg_quality.publication.outputs import require_apart
from airflow_gpkg_quality.steps.patch import Patch
from airflow_gpkg_quality.steps.result import LISTED, Features, StepResult
from airflow_gpkg_quality.steps.source import Source, open_source
from airflow_gpkg_quality.steps.table import Table
from airflow_gpkg_quality.storage import Address, Location, locate


class Edit:
    def __init__(
        self,
        source: Source,
        db: sqlite3.Connection,
        target: Address,
        id_column: str | None,
        ledger: Address | None,
    ) -> None:
        self.source, self.table = source, Table(db, source)
        self.srs_id = source.geometry.srs_id if isinstance(source.geometry.srs_id, int) else 0
        self.changed: set[int] = set()
        self.noted: dict[str, list[int]] = {}
        self.counts: Counter[str] = Counter()
        self.notes: list[str] = []
        self.new_types: set[str] = set()
        self._target, self._ledger = target, ledger
        self._id_column = source.column(id_column).name if id_column else None
        self._orphans = self.table.orphans()
        self._removed: list[int] = []
        self._fids = [np.empty(0, np.int64)]
        self._bounds = [np.empty((0, 4))]

    def patch(self, batch: Batch) -> Patch:
        return Patch(batch.fids, batch.geometries, self.srs_id)

    def apply(self, patches: Iterable[Patch]) -> None:
        """Writes the patches, which together must hold each row of the layer once."""
        refused: dict[str, dict[int, str]] = {}
        for patch in patches:
            for what, reasons in patch.refused.items():
                refused.setdefault(what, {}).update(reasons)
            if refused:
                continue
            self.table.delete(patch.fids[patch.removed])
            self.table.update(self.source.geometry.name, patch.blobs.items())
            self.changed.update(patch.blobs)
            self._removed += patch.fids[patch.removed].tolist()
            self._fids.append(patch.fids[~patch.removed])
            self._bounds.append(patch.bounds[~patch.removed])
            self.new_types |= patch.new_types
            self.counts.update(patch.counts)
            for name, fids in patch.noted.items():
                self.noted.setdefault(name, []).extend(fids)
        for what, reasons in refused.items():
            raise self.source.refusal(reasons, what)

    def commit(self, step: str, settings: dict[str, JsonValue]) -> StepResult:
        table, fids = self.table, np.concatenate(self._fids)
        if wider := table.admit(self.new_types):
            self.notes.append(f"the layer's type went from {table.declared_type} to {wider}, in every row")
        table.finish(fids, np.concatenate(self._bounds), changed=bool(self.changed or self._removed))
        for child, count in (table.orphans() - self._orphans).items():
            self.counts["orphaned_rows"] += count
            self.notes.append(f"{count:,} rows of {child} refer to rows that were removed")
        result = StepResult(
            step=step,
            source=str(self.source.address),
            target=str(self._target),
            layer=self.source.layer.name,
            settings=settings,
            rows_in=len(fids) + len(self._removed),
            rows_out=len(fids),
            changed=self._features(self.changed),
            removed=self._features(self._removed),
            noted={name: self._features(listed) for name, listed in sorted(self.noted.items())},
            counts=dict(self.counts),
            notes=self.notes,
            ledger=str(self._ledger) if self._ledger else None,
        )
        table.db.commit()
        with replacing(self._target) as staged:
            # A fresh file: it is compact, and no free page holds what was cut away.
            table.db.execute("VACUUM INTO ?", (str(staged),))
            self.source.require_unchanged()
            if self._ledger:
                self._ledger.write_bytes(result.in_full().model_dump_json().encode())
        return result

    def _features(self, listed: Iterable[int]) -> Features:
        fids, ids = sorted(listed), []
        if self._id_column and fids:
            connection, layer = self.source.package.connection, self.source.layer
            chosen = Selection(fids=fids)
            for batch in read_batches(
                connection, layer, (), chosen, id_columns=[self._id_column], geometry=False
            ):
                ids += batch.ids(range(len(batch)))
        return Features.model_construct(
            count=len(fids), fids=fids[:LISTED], ids=ids[:LISTED], all_fids=fids, all_ids=ids
        )


@contextmanager
def editing(
    source: Location, target: Location, layer: str | None, id_column: str | None, ledger: Location | None
) -> Iterator[Edit]:
    """Opens a scratch copy of `source` for a step. Nothing is written unless `Edit.commit` is reached."""
    require_apart({"source": source}, {"target": target, "ledger": ledger})
    with open_source(source, layer) as opened, tempfile.TemporaryDirectory(prefix="gpkg-quality-") as folder:
        if opened.layer.is_view or opened.layer.fid_sql is None:
            kind = "a view; name the table behind it" if opened.layer.is_view else "a table without fids"
            raise UsageError(f"{opened.address}: {opened.layer.name} cannot be edited, because it is {kind}")
        scratch = Path(folder, "scratch.gpkg")
        try:
            shutil.copyfile(opened.package.snapshot.path, scratch)
        except OSError as error:
            raise StorageError(
                f"cannot make a working copy of {opened.address} in {folder}: {error}"
            ) from error
        with closing(sqlite3.connect(scratch)) as db:
            db.text_factory = decode_text
            db.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF;"
                "PRAGMA foreign_keys = OFF; BEGIN"
            )
            yield Edit(opened, db, locate(target), id_column, locate(ledger) if ledger else None)

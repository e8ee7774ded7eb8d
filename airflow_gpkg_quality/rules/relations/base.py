"""What the rules that look beyond their layer have in common."""

from __future__ import annotations

import weakref
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable
from typing import Any, ClassVar, Generic, TypeVar, cast

from airflow_gpkg_quality.contract.setting import Options
from airflow_gpkg_quality.errors import suggest
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.rules.base import (
    Aggregator,
    CannotJudge,
    Partial,
    Rule,
    Sample,
    Scan,
    Tally,
    Target,
)

T = TypeVar("T")
_SHARED: dict[int, dict[Hashable, Any]] = {}


def once_a_check(target: Target, key: Hashable, make: Callable[[], T]) -> T:
    """What `make` returns, kept for the other rules of this check. It must not refer to `target`."""
    if id(target.package) not in _SHARED:
        _SHARED[id(target.package)] = {}
        weakref.finalize(target.package, _SHARED.pop, id(target.package))
    shared = _SHARED[id(target.package)]
    if key not in shared:
        shared[key] = make()
    return cast(T, shared[key])


def spelt_as_in(layer: Layer, column: str) -> str:
    if found := layer.column(column):
        return found.name
    if layer.is_geometry_column(column):
        raise CannotJudge(f"{column!r} is the geometry column of {layer.name}, and no attribute")
    advice = suggest(column, (one.name for one in layer.columns))
    raise CannotJudge(f"{layer.name} has no column {column!r}; {advice}")


class CrossLayerRule(Rule, Aggregator[Partial, Tally], Generic[T, Partial]):
    """Judges rows against something else, which is fetched while the rule is planned.

    Planning runs in the main process. So it is fetched once for all workers, and with the caller's storage
    connections, which do not survive a fork.
    """

    needs_all_rows: ClassVar[bool] = False

    def __init__(
        self, target: Target, options: Options, columns: Iterable[str], column: str | None = None
    ) -> None:
        super().__init__(target, options, column)
        self.where = options.where
        self.needs_columns = self.columns = tuple(map(target.column, columns))
        # A row that has not changed still fails when what it points at has gone.
        if target.scope == "incremental" or (self.needs_all_rows and target.scope != "full"):
            self.shown_by_sample = Sample.IGNORED
        self._fetched: T | CannotJudge = CannotJudge(f"the layer {target.layer.fault}")
        if not (target.layer.fault or options.is_off):
            try:
                for name in self.columns:
                    spelt_as_in(target.layer, name)
                self._fetched = self.fetch()
            except Exception as error:
                self._fetched = CannotJudge(str(error) or repr(error))
        if self.shown_by_sample is not Sample.IGNORED and not isinstance(self._fetched, CannotJudge):
            self.aggregators = (self,)

    @abstractmethod
    def fetch(self) -> T: ...

    def measure(self, batch: Batch) -> Partial:
        """Measure one batch of our rows. Only a rule with an `evaluate` of its own can do without."""
        raise NotImplementedError

    @property
    def fetched(self) -> T:
        if isinstance(self._fetched, CannotJudge):
            raise self._fetched
        return self._fetched

    def evaluate(self, scan: Scan) -> Tally:
        if self.aggregators:
            return scan.merged(self)
        if isinstance(self._fetched, CannotJudge):
            raise self._fetched
        batches = self.target.batches(self.columns, where=[self.where])
        return self.merge(list(map(self.measure, batches)), scan)

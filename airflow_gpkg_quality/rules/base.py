"""What a rule is.

An aggregator measures batches into partial results and totals them. A rule turns totals, or its own reading
of the file, into a tally. The engine judges the tally against the contract.
"""

from __future__ import annotations

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np
from pydantic import JsonValue

from airflow_gpkg_quality.contract.model import Contract, LayerContract
from airflow_gpkg_quality.contract.setting import Options
from airflow_gpkg_quality.errors import CannotJudge as CannotJudge
from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.findings import Finding, Findings, Severity
from airflow_gpkg_quality.geopackage.batches import Batch, Selection, read_batches
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.manifest import Manifest, Scope
from airflow_gpkg_quality.results import LEVELS, Record, level_of, record_key
from airflow_gpkg_quality.storage import Address

Partial = TypeVar("Partial")
Total = TypeVar("Total")
_FIDS_PER_QUERY = 100_000


class NotApplicable(GpkgQualityError):
    """Raised by a rule that has nothing to judge here. It is recorded as skipped, and does not block."""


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
        """A contract's column as the file spells it, if the file has it."""
        found = self.layer.column(name)
        return found.name if found else name

    @property
    def id_column(self) -> str | None:
        found = self.layer.column(self.layer_contract.id_column or "")
        return found.name if found else None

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
                id_column=self.id_column,
                geometry=geometry,
            )


class Tally:
    """What a rule counted. `message` replaces the usual "3 of 1,000 rows ..."; `details` go into the record.

    `absolute` marks a fault that neither `mostly` nor `max_count` may let pass.
    """

    def __init__(
        self,
        checked: int,
        findings: Iterable[Finding] = (),
        *,
        message: str | None = None,
        details: dict[str, JsonValue] | None = None,
        absolute: bool = False,
    ) -> None:
        self.absolute = absolute
        self.checked = checked
        self.findings = Findings(findings)
        self.message = message
        self.details = details or {}

    @classmethod
    def merged(cls, tallies: Iterable[Tally]) -> Tally:
        """Adds the counts and findings. Integer details add up too; of others, the last is kept."""
        total = cls(0)
        for tally in tallies:
            total.checked += tally.checked
            total.findings.extend(tally.findings)
            for name, value in tally.details.items():
                earlier = total.details.get(name)
                total.details[name] = (
                    earlier + value if type(earlier) is int and type(value) is int else value
                )
        return total


class Aggregator(ABC, Generic[Partial, Total]):
    """A measurement over a layer's rows. Rules that share one instance share its work."""

    # As the file spells them. The fid, the business id and the geometry always come too.
    columns: tuple[str, ...] = ()
    # An SQL condition that chooses the rows.
    where: str | None = None

    @abstractmethod
    def measure(self, batch: Batch) -> Partial:
        """Runs in a worker. The result is pickled and kept until the end, so keep it small."""

    @abstractmethod
    def merge(self, partials: list[Partial], scan: Scan) -> Total:
        """Runs once, in a worker. It must not depend on where the batches were cut; there may be none."""


@dataclass(frozen=True)
class Comparison:
    """What drift rules work from."""

    manifest: Manifest
    baseline: Manifest | None
    # Recent published manifests, newest first, starting with the baseline.
    earlier: tuple[Manifest, ...]
    records: tuple[Record, ...]
    # Set when a file is published but cannot be measured. There is then no baseline, and no first run either.
    baseline_fault: str | None = None


@dataclass(eq=False)
class Scan:
    """What a rule can draw on. Asking for something that could not be read raises the reason."""

    target: Target
    # The rows that this run looks at: all, a sample, or those above the watermark.
    selection: Selection = field(default_factory=Selection)
    rows: int | Exception = 0
    partials: dict[Aggregator[Any, Any], list[Any] | Exception] = field(default_factory=dict)
    comparison: Comparison | None = None
    _totals: dict[Aggregator[Any, Any], Any] = field(default_factory=dict)

    @property
    def connection(self) -> sqlite3.Connection:
        return self.target.package.connection

    @property
    def row_count(self) -> int:
        """Of the whole layer, also in a sample. Known from `Phase.AFTER_SCAN` on."""
        if isinstance(self.rows, Exception):
            raise self.rows
        return self.rows

    def merged(self, aggregator: Aggregator[Any, Total]) -> Total:
        if aggregator not in self._totals:
            partials = self.partials[aggregator]
            if isinstance(partials, Exception):
                raise partials
            self._totals[aggregator] = aggregator.merge(partials, self)
        return cast(Total, self._totals[aggregator])

    def batches(self, columns: Iterable[str] = ()) -> Iterator[Batch]:
        """Read again the rows that this run looks at. `Target.batches` reads any others."""
        return self.target.batches(columns, fids=self.selection.fids, where=self.selection.where)


class Phase(Enum):
    """When `Rule.evaluate` runs."""

    CATALOGUE = auto()  # First, in the main process. It may use the catalogue but not the connection.
    BESIDE_SCAN = auto()  # In a job of its own, without aggregators or the row count.
    AFTER_SCAN = auto()  # In one job with the rules that share its aggregators.
    AFTER_LAYER = auto()  # In a job of its own, and only if the file and its layer passed their levels.
    DRIFT = auto()  # Last, in the main process, from `Scan.comparison` alone.


class Sample(Enum):
    """What a check of some of the rows, a sample or the changed ones, shows about a rule."""

    ESTIMATES = True  # The rate among those rows estimates the layer's, as when each row is judged alone.
    ONLY_REFUTES = False  # A finding counts, but none proves nothing, as with uniqueness.
    IGNORED = None  # The rule judges the whole layer or file all the same.


class WaivedBy(Enum):
    """What must stay the same, besides its feature or position, for a finding to stay waived.

    Contracts store these facts, so to change a rule's choice is to end its users' waivers.
    """

    FEATURE = auto()  # Nothing more: the fault cannot get worse.
    VALUE = auto()  # The value in the rule's column or, if it has no column, the message.
    VALUE_AND_MESSAGE = auto()  # For a value that can stay as it is while its fault grows.
    VALUE_AND_SHAPE = auto()  # As `VALUE`, and the feature's geometry too.
    SHAPE = auto()  # The geometry alone, for a message that names only the first of its faults.
    SIZE = auto()  # The size and outline of the fault, which may shrink.
    HOLE = auto()  # As `SIZE`, for a hole between features. It must not open to the outside.


class Rule(ABC):
    """One rule on one layer and column. The first line of a subclass's docstring goes into the manual.

    A subclass sets `id` and writes `plan`, `expectation` and `evaluate`. The engine knows no more of a rule
    than it says here. To judge each row alone, subclass `RowRule`.

    :param target: The layer, or the file, to judge.
    :param options: What the contract says of the rule: `severity`, `where`, `mostly` and so on. None if the
        rule runs by default.
    :param column: The column to judge, as the file spells it, if the rule is about one.
    """

    #: Such as `column.range`. A family of rules ends in a placeholder, as `sql.NAME` does, and sets `name`.
    id: ClassVar[str]
    #: One of `results.LEVELS`. By default the level that `id` starts with, or else the inherited one.
    level: ClassVar[str] = "column"
    #: When `evaluate` runs.
    phase: ClassVar[Phase] = Phase.AFTER_SCAN
    #: Planned once for the file, and not for each layer.
    about_file: ClassVar[bool] = False
    #: Other rules are skipped when this one fails, so it runs whatever levels were asked for.
    prerequisite: ClassVar[bool] = False
    #: Skipped when a wrong CRS blocks the file.
    needs_crs: ClassVar[bool] = False
    #: The number of rows is what the rule judges, so a `where` that chooses none does not skip it.
    counts_rows: bool = False
    #: What a sampled or incremental check shows.
    shown_by_sample: Sample = Sample.ESTIMATES
    #: Applies unless the contract or a finding gives a severity.
    default_severity: Severity = Severity.ERROR
    #: These two make the sentence "3 of 1,000 rows break this rule".
    unit: str = "rows"
    offence: str = "break this rule"

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "id" in vars(cls) and "level" not in vars(cls):
            cls.level = level_of(cls.id, cls.level)
        if cls.level not in LEVELS:
            raise TypeError(f"{cls.__name__}.level is {cls.level!r}, and must be one of {', '.join(LEVELS)}")

    def __init__(self, target: Target, options: Options | None = None, column: str | None = None) -> None:
        self.target = target
        #: Whether the contract mentions the rule, as opposed to its running by default.
        self.stated = options is not None
        self.options = options or _DEFAULT_OPTIONS
        self.column = column
        #: The id in the record and in waivers.
        self.name = self.id
        #: The rule is skipped if the layer lacks one of these. Its aggregators' columns count too.
        self.needs_columns: tuple[str, ...] = ()
        #: What the scan measures for this rule. `evaluate` gets their totals from `Scan.merged`.
        self.aggregators: tuple[Aggregator[Any, Any], ...] = ()
        #: A CPU time limit, if not the usual one for a file of this size.
        self.seconds: float | None = None
        #: Rules of `Phase.AFTER_LAYER` with the same group run in one job, and can share what they load.
        self.group: Hashable = None

    @classmethod
    @abstractmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        """Find the rule's settings in the contract, and make an instance for each. Reads no rows."""

    @property
    @abstractmethod
    def expectation(self) -> str:
        """What it asks for, as a sentence without a full stop: "area_m2 is between 1 and 50"."""

    @abstractmethod
    def evaluate(self, scan: Scan) -> Tally:
        """What was checked and found. May raise `NotApplicable` or `CannotJudge`."""

    @property
    def needs_geometry(self) -> bool:
        """Skipped when the layer should have a geometry column and has none."""
        return self.needs_crs or self.level in ("geometry", "topology")

    @property
    def waived_by(self) -> WaivedBy:
        """What a waiver holds on to. By default, that includes the geometry if the rule needs one."""
        return WaivedBy.VALUE_AND_SHAPE if self.needs_geometry else WaivedBy.VALUE

    def waived_columns(self, message: str) -> list[str]:
        """The columns whose values a waiver holds on to, given what a finding's `message` shows already."""
        found = self.target.layer.column(self.column) if self.column else None
        return [found.name] if found else []

    def weigh(self, fids: Sequence[int]) -> Iterable[tuple[int, tuple[float, bytes | None]]]:
        """Fids with the size and WKB of their faults, where that is too slow to put in every finding."""
        return ()

    def headline(self, count: int, checked: int) -> str:
        """The start of the record's message."""
        return f"{count:,} of {checked:,} {self.unit} {self.offence}"

    @property
    def layer_name(self) -> str | None:
        return None if self.about_file else self.target.layer.name

    @property
    def key(self) -> str:
        return record_key(self.name, self.layer_name, self.column)


class RowRule(Rule, Aggregator[Tally, Tally]):
    """A rule that judges each row alone. Subclasses write `measure`, and set `columns` if they read any."""

    def __init__(self, target: Target, options: Options | None = None, column: str | None = None) -> None:
        super().__init__(target, options, column)
        self.where = self.options.where
        self.columns = () if column is None else (column,)
        self.aggregators = (self,)

    def merge(self, partials: list[Tally], scan: Scan) -> Tally:
        return Tally.merged(partials)

    def evaluate(self, scan: Scan) -> Tally:
        return scan.merged(self)


_DEFAULT_OPTIONS = Options.model_construct()
Progress = Callable[[str, int, int], None]

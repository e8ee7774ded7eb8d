"""The base classes of all rules."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from enum import Enum, auto
from operator import attrgetter
from typing import Any, ClassVar, Self

from airflow_gpkg_quality.contract.setting import Options
from airflow_gpkg_quality.errors import CannotJudge as CannotJudge
from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.results import LEVELS, level_of, record_key
from airflow_gpkg_quality.rules.base.scan import Aggregator, Partial, Scan
from airflow_gpkg_quality.rules.base.tally import Tally
from airflow_gpkg_quality.rules.base.target import Target

_DEFAULT_OPTIONS = Options.model_construct()


class NotApplicable(GpkgQualityError):
    """Raised by a rule that has nothing to judge here. It is recorded as skipped, and does not block."""


class Phase(Enum):
    """When `Rule.evaluate` runs."""

    CATALOGUE = auto()  # First, in the main process. It may use the catalogue but not the connection.
    BESIDE_SCAN = auto()  # In a job of its own, without aggregators or the row count.
    AFTER_SCAN = auto()  # In one job with the rules that share its aggregators.
    AFTER_LAYER = auto()  # In a job of its own, and only if the file and its layer passed their levels.
    DRIFT = auto()  # In one job with the other drift rules, from `Scan.comparison`.
    LAST = auto()  # In the main process, from the records in `Scan.comparison`. It may not read the file.


class Sample(Enum):
    """What a check of some of the rows, a sample or the changed ones, shows about a rule."""

    ESTIMATES = auto()  # The rate among those rows estimates the layer's, as when each row is judged alone.
    ONLY_REFUTES = auto()  # A finding counts, but none proves nothing, as with uniqueness.
    IGNORED = auto()  # The rule judges the whole layer or file all the same.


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

    A subclass sets `id` and `expectation`, and writes `evaluate`. The other attributes have defaults, and the
    engine knows nothing of a rule but what they say. It applies `severity`, `mostly`, `max_count` and waivers
    itself. To read rows, subclass `RowRule` or `AggregatingRule`, which also apply `where`::

        class Named(RowRule):
            '''Every row has a name.'''

            id = "column.named"
            expectation = "Every row has a name"

            def __init__(self, target, options=None):
                super().__init__(target, options, column="name")

            def measure(self, batch):
                rows = [row for row, name in enumerate(batch.stored("name")) if not name]
                return Tally(len(batch), batch.findings(rows, "it has no name"))

    :param target: The layer, or the file, to judge.
    :param options: What the contract says of the rule: `severity`, `where`, `mostly` and so on. None if the
        rule runs by default.
    :param column: The column to judge, as the file spells it, if the rule is about one.
    """

    #: Such as `column.range`. A family of rules ends in a placeholder, as `sql.NAME` does, and sets `name`.
    id: ClassVar[str]
    #: One of `results.LEVELS`. By default the level that `id` starts with, or else the inherited one.
    level: ClassVar[str] = "column"
    #: Where its settings are in a layer's contract, such as `geometry.precision`, or else in the file's.
    contract_key: ClassVar[str | None] = None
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
    #: Makes `default_severity` an error once the contract mentions the rule. For what readers cope with.
    error_if_stated: ClassVar[bool] = False
    #: Its failure usually follows from another rule's, so the report lists it last in its level.
    is_symptom: ClassVar[bool] = False
    #: It is about how the file stores its data, so a contract can be drafted without it.
    about_storage: ClassVar[bool] = False
    #: It judges each geometry alone, so the same geometry has the same fault in any file.
    about_one_geometry: ClassVar[bool] = False
    #: Its findings are where published features have gone, which the map draws in a tone of their own.
    finds_losses: ClassVar[bool] = False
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
        #: The setting's `value`, such as the 3 of `precision: 3`. None if the contract gives none.
        self.value: Any = getattr(options, "value", None)
        self.column = column
        if self.stated and self.error_if_stated:
            self.default_severity = Severity.ERROR
        #: The id in the record and in waivers.
        self.name = self.id
        #: The rule is skipped if the layer lacks one of these. Its aggregators' columns count too.
        self.needs_columns: tuple[str, ...] = ()
        #: What the scan measures for this rule. `evaluate` gets their totals from `Scan.merged`.
        self.aggregators: tuple[Aggregator[Any, Any], ...] = ()
        #: A CPU time limit, if not the usual one for a file of this size.
        self.seconds: float | None = None
        #: Rules of `Phase.BESIDE_SCAN` or `Phase.AFTER_LAYER` with the same group run in one worker, one
        #: after another, and can share what they load.
        self.group: Hashable = None

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        """Make the instances that judge `target`, without reading rows. Override it to make several."""
        section = target.contract if cls.about_file else target.layer_contract
        options = attrgetter(cls.contract_key)(section) if cls.contract_key else None
        return [cls(target, options)] if options or cls.runs_by_default(target) else []

    @classmethod
    def runs_by_default(cls, target: Target) -> bool:
        """Whether the rule judges `target` when the contract does not mention it."""
        return cls.level not in ("geometry", "topology") or target.layer.geometry is not None

    @property
    @abstractmethod
    def expectation(self) -> str:
        """What the rule asks for, as a sentence without a full stop: "area_m2 is between 1 and 50"."""

    @abstractmethod
    def evaluate(self, scan: Scan) -> Tally:
        """Count what was checked and found. Raise `NotApplicable` to be skipped, `CannotJudge` to block."""

    @property
    def needs_geometry(self) -> bool:
        """Whether the rule is skipped when the layer should have a geometry column and has none."""
        return self.needs_crs or self.level in ("geometry", "topology")

    @property
    def waived_by(self) -> WaivedBy:
        """What a waiver holds on to. By default, that includes the geometry if the rule needs one."""
        return WaivedBy.VALUE_AND_SHAPE if self.needs_geometry else WaivedBy.VALUE

    def waived_columns(self, message: str) -> list[str]:
        """The columns whose values a waiver holds on to, given what a finding's `message` shows already."""
        found = self.target.layer.column(self.column) if self.column else None
        return [found.name] if found else []

    def fault_sizes(self, fids: Sequence[int]) -> Iterable[tuple[int, tuple[float, bytes | None]]]:
        """Give waivers the size and WKB of these fids' faults, if that is too slow for every finding."""
        return ()

    def receive(self, attachment: Any) -> None:  # noqa: B027
        """Take the `attachment` of this rule's tally, if it has one, in the main process."""

    def headline(self, count: int, checked: int) -> str:
        """Word the start of the record's message."""
        return f"{count:,} of {checked:,} {self.unit} {self.offence}"

    @property
    def layer_name(self) -> str | None:
        return None if self.about_file else self.target.layer.name

    @property
    def key(self) -> str:
        return record_key(self.name, self.layer_name, self.column)


class AggregatingRule(Rule, Aggregator[Partial, Tally]):
    """A rule that is its own aggregator, as for comparing rows. Subclasses write `measure` and `merge`.

    It is given the rows that `where` chooses, with its `column`. Set `columns` to read others.
    """

    def __init__(self, target: Target, options: Options | None = None, column: str | None = None) -> None:
        super().__init__(target, options, column)
        self.where = self.options.where
        self.columns = self.columns if column is None else (column,)
        self.aggregators = (self,)

    def evaluate(self, scan: Scan) -> Tally:
        return scan.merged(self)


class RowRule(AggregatingRule[Tally]):
    """A rule that judges each row alone. Subclasses write `measure`, which returns a batch's `Tally`."""

    def merge(self, partials: list[Tally], scan: Scan) -> Tally:
        return Tally.merged(partials)

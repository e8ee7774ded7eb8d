"""What a check found. Logs, reports, XComs, history and lineage all derive from these."""

from __future__ import annotations

from enum import StrEnum
from typing import Any, Literal

from pydantic import Field, JsonValue, computed_field

from airflow_gpkg_quality.findings import BusinessId, Findings, Severity
from airflow_gpkg_quality.manifest import Manifest, Override, Scope, Stored

LEVELS = ("file", "layer", "column", "geometry", "topology", "drift")
# The rule that only a check of a published file has.
VERIFICATION = "file.manifest"


def level_of(rule: str, otherwise: str = "file") -> str:
    """The level that a rule's id starts with, as `column.range` does, or else `otherwise`."""
    family = rule.partition(".")[0]
    return family if family in LEVELS else otherwise


def record_key(rule: str, layer: str | None, column: str | None) -> str:
    """Names one record, such as `column.range parcels.area_m2`."""
    subject = ".".join(name for name in (layer, column) if name is not None)
    return f"{rule} {subject}" if subject else rule


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    ERRORED = "errored"
    INCONCLUSIVE = "inconclusive"


class Example(Stored):
    """One of a record's first findings."""

    message: str
    fid: int | None = None
    id: BusinessId = None
    at: tuple[float, float] | None = None
    other_fids: tuple[int, ...] = ()
    other_ids: tuple[BusinessId, ...] = ()


class Record(Stored):
    """The outcome of one rule on one layer and column."""

    rule: str
    # One of `LEVELS`. A record with no rule behind it, such as a refused publication, is about the file.
    level: str = Field(default_factory=lambda fields: level_of(fields.get("rule", "")))
    layer: str | None = None
    column: str | None = None
    status: Status
    severity: Severity
    # Offenders, not counting waived ones. None when the rule was skipped or errored.
    count: int | None = None
    checked: int | None = None
    fids: tuple[int, ...] = ()
    ids: tuple[BusinessId, ...] = ()
    message: str
    # What the rule asks for, as a sentence.
    expectation: str = ""
    examples: tuple[Example, ...] = ()
    waived: int = 0
    mostly: float | None = None
    max_count: int | None = None
    where: str | None = None
    reason: str | None = None
    # The key of the failed record because of which this one was skipped.
    cause: str | None = None
    # Which rows it saw, and for a sample the 95% upper bound on the whole layer's rate.
    scope: Scope = "full"
    rate_at_most: float | None = None
    # A hash of the rule's settings, which changes when the contract does.
    settings: str | None = None
    details: dict[str, JsonValue] = {}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rate(self) -> float | None:
        return self.count / self.checked if self.count is not None and self.checked else None

    @property
    def key(self) -> str:
        return record_key(self.rule, self.layer, self.column)

    @property
    def blocks(self) -> bool:
        """Whether the rule failed as an error, or could not be checked."""
        failed = self.status is Status.FAILED
        return self.status is Status.ERRORED or (failed and self.severity is Severity.ERROR)

    @property
    def warns(self) -> bool:
        return self.status is Status.FAILED and self.severity is Severity.WARNING


class Outcome(Stored):
    """What became of a delivery that was meant for a destination."""

    # Withheld: a sample passed, and nobody asked for a sampled verdict to publish.
    status: Literal["published", "unchanged", "blocked", "withheld"]
    destination: str
    message: str
    override: Override | None = None
    quarantine: str | None = None
    # An earlier try of the same run had already published it.
    repeated: bool = False
    # The destination held the same data before this run judged them.
    already_published: bool = False


class ChangedFeature(Stored):
    """A feature that came, went or moved. Places are in the layer's CRS."""

    # In the delivery, so None for a feature that went.
    fid: int | None = None
    id: BusinessId = None
    at: tuple[float, float] | None = None
    was_at: tuple[float, float] | None = None


class ChangedValue(Stored):
    """One cell before and after, as messages quote it. `old` is None if the published file was not read."""

    fid: int | None
    id: BusinessId = None
    old: str | None
    new: str


class ChangedColumn(Stored):
    name: str
    # Among the features that both files have.
    changed: int
    share: float
    examples: tuple[ChangedValue, ...] = ()


class ChangeSummary(Stored):
    """How one layer differs from the published one. The counts are exact, and the features a fair sample."""

    # The column by which features were matched, or None for their content and place.
    matched_by: str | None
    before: int
    after: int
    came: int
    went: int
    # In any column or the geometry, in the geometry, and by over `moved_m` in place.
    changed: int
    reshaped: int
    moved: int
    came_at: tuple[ChangedFeature, ...] = ()
    went_at: tuple[ChangedFeature, ...] = ()
    moved_at: tuple[ChangedFeature, ...] = ()
    # Those that changed, the most changed first.
    columns: tuple[ChangedColumn, ...] = ()

    @property
    def in_words(self) -> str:
        parts = [f"{one.name} in {one.changed:,}" for one in self.columns[:3]]
        parts += [f"the geometry in {self.reshaped:,}"] if self.reshaped else []
        where = f" ({', '.join(parts)})" if parts else ""
        return (
            f"features matched by {self.matched_by or 'content and place'}: "
            f"{self.came:,} came, {self.went:,} went and {self.changed:,} changed{where}"
        )


class Report(Stored, arbitrary_types_allowed=True):
    """Everything about one check of one file."""

    format: Literal[1] = 1
    contract: str | None = None
    path: str
    dataset: str | None = None
    steward: str | None = None
    scope: Scope = "full"
    # The size and seed of the sample, and the levels that were asked for. None stands for all.
    sample: tuple[int, int] | None = None
    levels: tuple[str, ...] | None = None
    seconds: float = 0
    results: tuple[Record, ...]
    notes: tuple[str, ...] = ()
    manifest: Manifest
    # What the drift rules compared with.
    baseline: Manifest | None = None
    # By layer, where `drift.values` compared the features.
    changes: dict[str, ChangeSummary] = {}
    publication: Outcome | None = None
    # Every finding, waived ones included, by `Record.key`. Too many for JSON; see `findings.gpkg`.
    findings: dict[str, Findings] = Field(default={}, exclude=True, repr=False)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        """Whether some rule ran and none blocks. An override does not change it."""
        return not self.blocking and any(record.count is not None for record in self.results)

    def __bool__(self) -> bool:
        """Make `assert check(path)` fail for a file that failed, or was kept from its destination."""
        return self.passed and (
            self.publication is None or self.publication.status in ("published", "unchanged")
        )

    def __repr__(self) -> str:
        from airflow_gpkg_quality.reports.notebook import one_line

        return f"<Report: {one_line(self)}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        """Give a notebook a short table."""
        from airflow_gpkg_quality.reports.notebook import html_table

        return html_table(self)

    def to_geodataframe(self, layer: str | None = None) -> Any:
        """Return the findings as a GeoDataFrame with the columns of `findings.gpkg`, the worst rule first.

        The features' geometries are read from the checked file. If that has changed, points stand for them.

        :param layer: The one layer whose findings to give. By default all, in the CRS of the first.
        """
        from airflow_gpkg_quality.reports.findings_frame import findings_frame

        return findings_frame(self, layer)

    @property
    def outcome(self) -> str:
        """The run in one word: published, unchanged, blocked or withheld, or else passed or failed."""
        done = self.publication
        # Published bytes that now fail were not kept from anyone.
        if done and not (done.status == "blocked" and done.already_published):
            return done.status
        return "passed" if self.passed else "failed"

    @property
    def blocking(self) -> list[Record]:
        """The records that shut the gate, in level order, so the first is the likeliest cause."""
        return sorted((r for r in self.results if r.blocks), key=lambda r: LEVELS.index(r.level))

    @property
    def warnings(self) -> list[Record]:
        return [record for record in self.results if record.warns]

    def record(self, rule: str, layer: str | None = None, column: str | None = None) -> Record:
        """The one record of `rule`. Name the layer and column if there are several."""
        found = [
            record
            for record in self.results
            if record.rule == rule and layer in (None, record.layer) and column in (None, record.column)
        ]
        if len(found) != 1:
            raise KeyError(f"{len(found)} records match {record_key(rule, layer, column)}")
        return found[0]

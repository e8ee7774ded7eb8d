"""What a file was when it was judged: the stored format that later runs compare against."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, JsonValue, ValidationError

from airflow_gpkg_quality.errors import StorageError

Extent = tuple[float, float, float, float]
Scope = Literal["full", "sampled", "incremental"]


def utc_now() -> datetime:
    return datetime.now(UTC)


class Stored(BaseModel):
    """Base of everything that is written as JSON. Unknown keys are ignored, so formats can grow."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def from_json(cls, text: str | bytes, source: str) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "the document"
            raise StorageError(
                f"{source} is not a {cls.__name__.lower()} that this version reads: {place}: {problem['msg']}"
            ) from error


class Run(Stored):
    """Who asked for the check. Retries of one run share its `id`."""

    id: str
    # When the run was first asked for. A run never publishes over one that is later by this clock.
    at: AwareDatetime = Field(default_factory=utc_now)
    dag_id: str | None = None


class ContractStamp(Stored):
    name: str
    version: int | str
    sha256: str


class Override(Stored):
    """Someone's decision to publish in spite of failed rules."""

    reason: str
    # As asked: the rules that it may pass, or none for any. In a manifest: the rules that it did pass.
    rules: tuple[str, ...] = ()
    sha256: str | None = None
    by: str | None = None


class Publication(Stored):
    at: AwareDatetime = Field(default_factory=utc_now)
    # The hash of the file that this one replaced.
    replaced: str | None = None
    override: Override | None = None
    rollback: bool = False
    rollback_reason: str | None = None
    rollback_by: str | None = None


class LayerManifest(Stored):
    count: int
    crs: str | None = None
    crs_wkt: str | None = None
    geometry_type: str | None = None
    extent: Extent | None = None
    # The schema: each column's declared type.
    columns: dict[str, str] = {}
    # The change column's highest value, from which the next incremental run starts.
    watermark: int | float | str | None = None
    # Small summaries of the rows, keyed by the name of the aggregator that made each.
    profile: dict[str, JsonValue] = {}


class Content(Stored):
    """Two digests of what a file holds, which are the same for each export of the same data."""

    # Of all that a reader can see, apart from the time of the export.
    visible: str
    # Also without the fids, the order of the rows, and what only tells which program wrote the file.
    data: str


class Manifest(Stored):
    format: Literal[1] = 1
    # None after a sampled check, which does not read the whole file, and for an unreadable input.
    sha256: str | None
    bytes: int
    # Of the GeoPackage inside, if `sha256` and `bytes` are those of a zip.
    unzipped_bytes: int | None = None
    free_bytes: int = 0
    sidecar_bytes: int = 0
    created_at: AwareDatetime = Field(default_factory=utc_now)
    scope: Scope = "full"
    # These two are recorded for a file that is meant for a destination.
    dataset: str | None = None
    content: Content | None = None
    run: Run | None = None
    contract: ContractStamp | None = None
    checkers: dict[str, str] = {}
    layers: dict[str, LayerManifest] = {}
    # (count, checked) for each rule that had offenders or a threshold, by `Record.key`.
    violations: dict[str, tuple[int, int]] = {}
    publication: Publication | None = None

    @property
    def database_bytes(self) -> int:
        """The size of the GeoPackage itself, also if it is in a zip."""
        return self.unzipped_bytes or self.bytes

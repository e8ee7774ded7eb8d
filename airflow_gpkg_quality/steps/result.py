"""What a step did."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, JsonValue

from airflow_gpkg_quality.findings import BusinessId
from airflow_gpkg_quality.manifest import Stored

LISTED = 20


class Features(Stored):
    """The features that one thing happened to. `fids` and `ids` are the first 20."""

    count: int = 0
    fids: list[int] = []
    # Business ids, in the order of the fids; empty without an `id_column`.
    ids: list[BusinessId] = []
    # Left out of every dump, so that the result stays small enough for an XCom.
    all_fids: list[int] = Field(default=[], exclude=True, repr=False)
    all_ids: list[BusinessId] = Field(default=[], exclude=True, repr=False)

    def in_full(self) -> Features:
        return self.model_copy(update={"fids": self.all_fids, "ids": self.all_ids})


class StepResult(Stored):
    format: Literal[1] = 1
    step: str
    source: str
    target: str
    layer: str
    settings: dict[str, JsonValue] = {}
    rows_in: int
    rows_out: int
    # Rows that are still there, with another geometry or other values.
    changed: Features
    # Rows that are gone: outside the boundary, or merged into another.
    removed: Features
    # Whatever else the step met, by name, as docs/reference/steps.md lists them.
    noted: dict[str, Features] = {}
    # Things other than features, zeros included: stray parts, vertices, a repair's counts before and after.
    counts: dict[str, int] = {}
    notes: list[str] = []
    # Where this result is stored with every fid and id.
    ledger: str | None = None

    def in_full(self) -> StepResult:
        """The same result with every fid and id listed."""
        noted = {name: features.in_full() for name, features in self.noted.items()}
        return self.model_copy(
            update={"changed": self.changed.in_full(), "removed": self.removed.in_full(), "noted": noted}
        )

    def summary(self) -> str:
        lines = [f"{self.step} {self.layer}: {self.rows_in:,} rows in, {self.rows_out:,} out"]
        for name, features in {"changed": self.changed, "removed": self.removed, **self.noted}.items():
            if features.count:
                label, listed = ("ids", features.ids) if features.ids else ("fids", features.fids)
                more = ", ..." if features.count > len(listed) else ""
                lines.append(f"  {name}: {features.count:,} ({label} {', '.join(map(repr, listed))}{more})")
        lines += [f"  {name}: {count:,}" for name, count in self.counts.items()]
        return "\n".join([*lines, *(f"  {note}" for note in self.notes)])

"""The stored format: one row for each rule of a run, with the run's own facts repeated in each."""

from __future__ import annotations

import hashlib
import io
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.json

from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.manifest import Manifest, Run
from airflow_gpkg_quality.results import Record, Report, Status, record_key

FORMAT = 1
_TEXT, _WHOLE, _REAL, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_LONGEST_MESSAGE = 500
# The step, the point and the one rule of a rollback's row, and its outcome.
ROLLBACK, ROLLED_BACK = "rollback", "rolled back"
# Files that were written before these columns existed read as if they held NULL.
ADDED_COLUMNS = ("rollback_reason", "rollback_by", "sample", "levels")
# Version 0.1.0 stored this fixed message for a rule that was switched off, and no `switched_off` detail.
_SWITCHED_OFF_IN_0_1 = "not run: the contract switches it off"


# These two are not frozen, which would triple the time that it takes to make years of them.
@dataclass(slots=True)
class LoggedRun:
    """One measurement: a run of the gate, or one side of a bracket. A rollback is logged as one too."""

    dataset: str
    run_id: str
    dag_id: str | None
    step: str
    point: str
    # Tells the tries of one run apart. The one that sorts last counts.
    attempt: str
    checked_at: datetime
    # published, unchanged, blocked or withheld; without a destination, passed or failed; or rolled back.
    outcome: str
    contract: str | None
    contract_version: str | None
    contract_sha256: str | None
    checkers: str
    run_scope: str
    override: str | None
    override_by: str | None
    sha256: str | None
    bytes: int
    free_bytes: int
    sidecar_bytes: int
    features: int
    steward: str | None
    # The address of its HTML report, if it has one.
    page: str | None
    rules: int
    # Equal for runs that had the same rules, with the same settings and verdicts.
    fingerprint: str
    rollback_reason: str | None = None
    rollback_by: str | None = None
    # Such as "1000 rows, seed 0" and "file, layer". None stands for all.
    sample: str | None = None
    levels: str | None = None

    @property
    def stage(self) -> tuple[str, str]:
        """Where in the pipeline the run was measured. Only runs of one stage make a series."""
        return self.step, self.point

    @property
    def was_checked(self) -> bool:
        """False for a run that ended before any rule ran, as when the delivery is missing."""
        return bool(self.checkers)

    @property
    def has_failed(self) -> bool:
        return self.outcome in ("blocked", "failed")

    @property
    def is_partial(self) -> bool:
        """Whether it left out some of the rows or some levels of rules."""
        return self.run_scope != "full" or self.levels is not None

    @property
    def is_rollback(self) -> bool:
        return self.outcome == ROLLED_BACK

    @property
    def identity(self) -> tuple[str | None, str, str, str]:
        """The same for all the tries of one measurement."""
        return self.dag_id, self.run_id, self.step, self.point

    @property
    def dag_run(self) -> tuple[str | None, str]:
        """The same for all the measurements that one run of a pipeline made."""
        return self.dag_id, self.run_id

    def is_beside(self, other: LoggedRun) -> bool:
        """Return whether both are of one stage in one run, whose mapped gate may judge several releases."""
        own, theirs = (re.sub(r"\[\d+\]$", "", one.run_id) for one in (self, other))
        return (self.dag_id, own, self.stage) == (other.dag_id, theirs, other.stage)


@dataclass(slots=True)
class Result:
    """One rule in one run."""

    rule: str
    layer: str | None
    column_name: str | None
    status: str
    severity: str
    count: int | None
    checked: int | None
    # The rows of its whole layer.
    layer_features: int | None
    waived: int
    mostly: float | None
    max_count: int | None
    tolerance_m: float | None
    scope: str
    overridden: bool
    settings: str | None
    expectation: str
    message: str
    # JSON.
    details: str | None

    @property
    def key(self) -> str:
        return record_key(self.rule, self.layer, self.column_name)

    @property
    def facts(self) -> dict[str, Any]:
        """The record's `details`, decoded."""
        return dict(json.loads(self.details or "{}"))

    @property
    def is_switched_off(self) -> bool:
        return "switched_off" in self.facts or self.message == _SWITCHED_OFF_IN_0_1

    @property
    def ran(self) -> bool:
        return self.count is not None

    @property
    def is_failing(self) -> bool:
        return self.status in (Status.FAILED, Status.ERRORED)

    @property
    def blocks(self) -> bool:
        return self.status == Status.ERRORED or (self.is_failing and self.severity == Severity.ERROR)

    @property
    def rate(self) -> float | None:
        return rate_of(self.count, self.checked)

    @property
    def threshold(self) -> float:
        return threshold_of(self.mostly, self.max_count, self.checked)


def rate_of(count: int | None, checked: int | None) -> float | None:
    """Return the share of offenders, or None if the rule did not run or looked at nothing."""
    return count / checked if count is not None and checked else None


@lru_cache
def threshold_of(mostly: float | None, max_count: int | None, checked: int | None) -> float:
    """Return the highest rate that passes."""
    if mostly is not None:
        return round(1 - mostly, 12)
    return max_count / checked if max_count and checked else 0.0


RUN_COLUMNS = tuple(name for name in LoggedRun.__slots__ if name != "dataset")
RESULT_COLUMNS = tuple(Result.__slots__)
_TYPES = {
    **dict.fromkeys(("format", "bytes", "free_bytes", "sidecar_bytes", "features", "rules"), _WHOLE),
    **dict.fromkeys(("count", "checked", "layer_features", "waived", "max_count"), _WHOLE),
    **dict.fromkeys(("mostly", "tolerance_m"), _REAL),
    **dict.fromkeys(("is_first", "overridden"), _FLAG),
    "checked_at": pa.timestamp("us", "UTC"),
}
SCHEMA = pa.schema(
    (name, _TYPES.get(name, _TEXT)) for name in ("format", *RUN_COLUMNS, "is_first", *RESULT_COLUMNS)
)


def table_of(report: Report, **given: str | None) -> pa.Table:
    """Return the rows of a report. `given` holds the run's columns that a report does not know."""
    run = _run_facts(report) | given
    override = report.publication.override if report.publication else None
    lines = (
        json.dumps(
            run
            | _result_facts(record, report)
            | {"is_first": not at, "overridden": bool(override) and record.blocks},
            ensure_ascii=False,
        )
        for at, record in enumerate(report.results)
    )
    text = "\n".join(lines).encode(errors="replace")
    # Arrow imports pandas to take Python objects, and not to read JSON.
    return pyarrow.json.read_json(
        io.BytesIO(text),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
        pyarrow.json.ParseOptions(explicit_schema=SCHEMA),
    )


def rollback_report(dataset: str, restored: Manifest) -> Report:
    """Describe a rollback as a run that checked nothing. `restored` is the manifest that it published."""
    done = restored.publication
    assert done
    who = f" by {done.rollback_by}" if done.rollback_by else ""
    why = f": {done.rollback_reason}" if done.rollback_reason else ""
    message = f"from {(done.replaced or 'no file')[:12]} to {str(restored.sha256)[:12]}{who}{why}"
    run = restored.run or Run(id=f"{done.at:%Y%m%dT%H%M%S%fZ}-rollback")
    facts = {"created_at": done.at, "run": run, "checkers": {}, "contract": None}
    return Report(
        path=dataset,
        dataset=dataset,
        results=(Record(rule=ROLLBACK, status=Status.SKIPPED, severity=Severity.WARNING, message=message),),
        manifest=restored.model_copy(update=facts),
    )


def _run_facts(report: Report) -> dict[str, Any]:
    manifest, publication = report.manifest, report.publication
    contract, override = manifest.contract, publication.override if publication else None
    verdicts = sorted((one.key, one.status, one.severity, one.settings or "") for one in report.results)
    return {
        "format": FORMAT,
        "checked_at": manifest.created_at.astimezone(UTC).isoformat(),
        "outcome": report.outcome,
        "contract": contract and contract.name,
        "contract_version": contract and str(contract.version),
        "contract_sha256": contract and contract.sha256,
        "checkers": ", ".join(f"{name} {version}" for name, version in sorted(manifest.checkers.items())),
        "run_scope": report.scope,
        "sample": report.sample and "{} rows, seed {}".format(*report.sample),
        "levels": report.levels and ", ".join(report.levels),
        "steward": report.steward,
        "override": override and override.reason,
        "override_by": override and override.by,
        **manifest.model_dump(include={"sha256", "free_bytes", "sidecar_bytes"}),
        "bytes": manifest.database_bytes,
        "features": sum(layer.count for layer in manifest.layers.values()),
        "rules": len(report.results),
        "fingerprint": hashlib.sha256(json.dumps(verdicts).encode()).hexdigest()[:16],
    }


def _result_facts(record: Record, report: Report) -> dict[str, Any]:
    layer = report.manifest.layers.get(record.layer or "")
    return {
        **record.model_dump(include=set(RESULT_COLUMNS)),
        "column_name": record.column,
        "layer_features": layer and layer.count,
        "tolerance_m": record.details.get("tolerance_m"),
        "expectation": record.expectation + (f", where {record.where}" if record.where else ""),
        "message": record.message[:_LONGEST_MESSAGE],
        "details": json.dumps(record.details) if record.details else None,
    }

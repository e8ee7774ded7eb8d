"""What an override may pass."""

from __future__ import annotations

from fnmatch import fnmatchcase

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.manifest import Override
from airflow_gpkg_quality.results import Report, Status

_SHORTEST_HASH = 8
_MOST_KEYS = 5
# What an override calls the block on a file that a rollback took away.
ROLLBACK = "rollback"


def require_sound(override: Override | None) -> None:
    if override and not override.reason.strip():
        raise UsageError("an override needs a reason")
    if override and override.sha256 is not None and len(override.sha256.strip()) < _SHORTEST_HASH:
        raise UsageError(f"give at least {_SHORTEST_HASH} characters of the hash that the override is for")


def beyond_override(report: Report) -> str | None:
    """Why no override can publish this report, or None if one could."""
    blocking = {record.key: record for record in report.blocking}
    for record in blocking.values():
        if record.status is Status.ERRORED:
            return f"{record.key} could not be checked"
        if record.level == "file":
            return f"{record.key} failed, and a fault of the file itself is never passed"
    for record in report.results:
        if record.status is Status.SKIPPED and record.cause in blocking:
            return f"{record.key} was never checked, because {record.cause} failed{_what_to_edit(report)}"
    return None if blocking or report.passed else "nothing was checked"


def _what_to_edit(report: Report) -> str:
    """Say how the contract accepts the loss of the columns that it names and the delivery lacks."""
    gone = [one for one in report.blocking if one.rule == "column.present" and one.column]
    if not gone:
        return ""
    keys = ", ".join(f"layers.{one.layer}.columns.{one.column}" for one in gone[:_MOST_KEYS])
    more = f" and {len(gone) - _MOST_KEYS:,} more" if len(gone) > _MOST_KEYS else ""
    return (
        f". If a column was dropped on purpose, edit the contract: remove {keys}{more} "
        "(or set present: false there) and any other key that names it, such as id_column; then retry"
    )


def refusal(report: Report, override: Override, *, rolled_back: bool = False) -> str | None:
    """Why this override does not publish this report, or None if it does."""
    if reason := beyond_override(report):
        return reason
    sha256 = report.manifest.sha256 or ""
    if override.sha256 and not sha256.startswith(override.sha256.strip().lower()):
        return f"it is for the file with hash {override.sha256}, and this one has {sha256}"
    blocks = [(record.rule, record.key) for record in report.blocking]
    blocks += [(ROLLBACK, ROLLBACK)] if rolled_back else []
    if unnamed := [key for rule, key in blocks if not _covers(override, rule, key)]:
        return f"it does not name {', '.join(unnamed)}"
    return None


def _covers(override: Override, rule: str, key: str) -> bool:
    """A name is a rule id, a pattern such as `drift.*`, or a record's key."""
    return not override.rules or any(name == key or fnmatchcase(rule, name) for name in override.rules)

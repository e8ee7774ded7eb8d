"""The verdict on a run, in the same words and colour whether it comes from a report or from the history."""

from __future__ import annotations

from typing import NamedTuple

from airflow_gpkg_quality.reports.wording import Standing, old_warnings, used_override
from airflow_gpkg_quality.results import Report

_SCOPES = {"sampled": " on a sample", "incremental": " on the changed rows"}


class RunSummary(NamedTuple):
    # `Report.outcome`, or "rolled back".
    outcome: str
    scope: str
    overridden: bool
    # The levels that were asked for, if not all.
    levels: str | None = None
    was_checked: bool = True
    warned: bool = False
    # The history does not store this.
    already_published: bool = False

    @classmethod
    def of(cls, report: Report) -> RunSummary:
        again = bool(report.publication and report.publication.already_published)
        levels, was_checked = ", ".join(report.levels or ()) or None, bool(report.manifest.checkers)
        overridden, warned = bool(used_override(report)), len(report.warnings) > len(old_warnings(report))
        return cls(report.outcome, report.scope, overridden, levels, was_checked, warned, again)

    @property
    def has_failed(self) -> bool:
        return self.outcome in ("blocked", "failed")

    @property
    def standing(self) -> Standing:
        if self.has_failed:
            return Standing.FAILED
        if self.overridden:
            return Standing.OVERRIDDEN
        if self.warned or self.outcome in ("withheld", "rolled back"):
            return Standing.WARNING
        return Standing.PASSED if self.scope == "full" and not self.levels else Standing.SAMPLED

    @property
    def verdict(self) -> str:
        if self.already_published and self.outcome not in ("published", "unchanged"):
            return "Already published, and now fails" if self.has_failed else "Already published"
        if self.outcome in ("blocked", "withheld"):
            return "Not published"
        if self.has_failed and not self.was_checked:
            return "Not checked"
        how = _SCOPES.get(self.scope, "") + (f" at level {self.levels}" if self.levels else "")
        how += " with warnings" * (self.warned and self.outcome != "unchanged")
        return self.outcome.capitalize() + (
            " by override" if self.overridden else "" if self.has_failed else how
        )

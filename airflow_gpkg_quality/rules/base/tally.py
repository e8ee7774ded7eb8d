"""What a rule hands to the engine."""

from __future__ import annotations

from collections.abc import Iterable

from pydantic import JsonValue

from airflow_gpkg_quality.errors import CannotJudge as CannotJudge
from airflow_gpkg_quality.findings import Finding, Findings


class Tally:
    """What a rule checked and found.

    :param checked: How many rows, values or other units it looked at. `mostly` is a share of this.
    :param findings: One for each offence. `Batch.findings` makes them for rows.
    :param message: Replaces the usual "3 of 1,000 rows ...".
    :param details: Facts for the record's `details`.
    :param absolute: Whether the fault is one that neither `mostly`, `max_count` nor a waiver may let pass.
    :param attachment: What is too large for a record. `Rule.receive` gets it in the main process.
    """

    def __init__(
        self,
        checked: int,
        findings: Iterable[Finding] = (),
        *,
        message: str | None = None,
        details: dict[str, JsonValue] | None = None,
        absolute: bool = False,
        attachment: object = None,
    ) -> None:
        self.absolute = absolute
        self.attachment = attachment
        self.checked = checked
        self.findings = Findings(findings)
        self.message = message
        self.details = details or {}

    @classmethod
    def merged(cls, tallies: Iterable[Tally]) -> Tally:
        """Add up the counts and findings. Integer details add up too; of others, the last is kept."""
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

"""What a conformance check reports."""

from typing import NamedTuple

from airflow_gpkg_quality.findings import Severity

# In place of a requirement's number, for what the standard leaves open and GDAL cannot read.
FOR_GDAL = 0


class Violation(NamedTuple):
    """One way in which a file differs from a numbered requirement of the standard."""

    requirement: int
    severity: Severity
    message: str
    table: str | None = None
    fid: int | None = None

    @property
    def source(self) -> str:
        return "For GDAL" if self.requirement == FOR_GDAL else f"Requirement {self.requirement}"

    @property
    def cited(self) -> str:
        return f"{self.source}: {self.message}"


def error(requirement: int, message: str, table: object = None, fid: object = None) -> Violation:
    """A consumer would get wrong or missing data. `table` and `fid` may be junk from a cell."""
    return warning(requirement, message, table, fid)._replace(severity=Severity.ERROR)


def warning(requirement: int, message: str, table: object = None, fid: object = None) -> Violation:
    """Readers cope. `table` and `fid` may be junk from a cell."""
    return Violation(
        requirement,
        Severity.WARNING,
        message,
        table if isinstance(table, str) else None,
        fid if isinstance(fid, int) else None,
    )

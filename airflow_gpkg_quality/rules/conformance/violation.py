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
    fid: int | None = None

    @property
    def source(self) -> str:
        return "For GDAL" if self.requirement == FOR_GDAL else f"Requirement {self.requirement}"

    @property
    def cited(self) -> str:
        return f"{self.source}: {self.message}"


def error(requirement: int, message: str, fid: object = None) -> Violation:
    """A violation that gives a reader wrong or missing data. A `fid` that is no integer is dropped."""
    return warning(requirement, message, fid)._replace(severity=Severity.ERROR)


def warning(requirement: int, message: str, fid: object = None) -> Violation:
    """A violation that readers cope with. A `fid` that is no integer is dropped."""
    return Violation(requirement, Severity.WARNING, message, fid if isinstance(fid, int) else None)
